"""Reading an image whole."""

from pathlib import Path

import tifffile

from stainsight.core.arrays import Array, check_size, to_rgb
from stainsight.io.decoders.pictures import open_picture
from stainsight.io.decoders.profiles import changes_colours
from stainsight.io.decoders.tiffs import is_tiff
from stainsight.io.failures import decoding
from stainsight.io.slide_files import file_mpp, opened_scan


def read_image(path: str | Path, scan: int | None = None) -> Array:
    """Read an image of any bit depth, layout and colour space into memory.

    Parameters
    ----------
    path : str or Path
        Anything that `open_image` takes, of at most 2²⁸ pixels.
    scan : int, optional
        Which scan of a file that holds several, counted from 1.

    Returns
    -------
    (H, W, 3) uint8
        In sRGB, with rows and columns as they are stored.

    Raises
    ------
    StainsightError
        If the file cannot be read, is damaged, unsupported or too large, or is not in colour.
    """
    with opened_scan(path, scan) as chosen:
        check_size(*chosen.shape)
        return to_rgb(chosen.open().levels[0])


def read_mpp(path: str | Path, scan: int | None = None) -> float | None:
    """Read the scale that an image or slide records.

    Parameters
    ----------
    path : str or Path
        Anything that `open_image` takes.
    scan : int, optional
        Which scan of a file that holds several, counted from 1.

    Returns
    -------
    float or None
        µm a pixel; None if there is none, or only a print size such as 72 dpi.

    Raises
    ------
    StainsightError
        If the file cannot be read, or its pixels are not square.
    """
    return file_mpp(path, scan)


def needs_conversion(path: Path) -> bool:
    """Whether a picture's or TIFF's stored channels are not sRGB, as other readers assume."""
    with decoding(path):
        if not is_tiff(path):
            with open_picture(path) as picture:
                return picture.mode == "CMYK" or changes_colours(picture.info.get("icc_profile"))
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            plain = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.MINISBLACK)
            return page.photometric not in plain or changes_colours(page.iccprofile)
