"""Partial labels: a pixel's label is the set of classes that it may be, one bit a class."""

from dataclasses import dataclass

import numpy as np

# In the order of `stainsight.recognition.network.TISSUE_CLASSES`.
CLASS_COUNT = 8
TUMOUR, GLAND, SQUAMOUS, STROMA, LYMPHOCYTES, DEBRIS, FAT, GLASS = (
    1 << bit for bit in range(CLASS_COUNT)
)
ANY = 255
BENIGN = ANY - TUMOUR
NO_EPITHELIUM = STROMA | LYMPHOCYTES | DEBRIS | FAT | GLASS


@dataclass
class Canvas:
    """An image to cut crops from."""

    rgb: np.ndarray
    labels: np.ndarray  # uint8
    mpp: float
    scale_known: bool = True
    teacher: np.ndarray | None = None  # (rows, columns, features), on a coarser grid
