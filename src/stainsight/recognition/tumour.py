"""The log-odds of tumour, from the built-in network, nuclear disorder and attention.

The network and the cues fail in different places, so their votes are added. The weights were
chosen on the benchmark's training fields; see docs/model-card.md.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.filters import blur, tissue_sample
from stainsight.core.grid import resample
from stainsight.core.parameters import Params, setting
from stainsight.recognition.evidence import RULED_OUT
from stainsight.recognition.network import CELLS_LOST_MPP

# In an organ that it has not seen, the network is surer of epithelium than of malignancy.
_TUMOUR_WEIGHT, _EPITHELIUM_WEIGHT = 0.15, 0.3
_SUREST = 0.003  # the least chance that the network is believed to give
_DISORDER_WEIGHT, _ATTENTION_WEIGHT = 6.0, 5.0
NEUTRAL = 0.37  # disorder and attention speak for tumour above this, and against it below
_BENIGN_WEIGHT = 3.5
# Between these µm/px, squamous carcinoma comes to look like epidermis, which then counts less.
_SQUAMOUS_FADES, _LEAST_SQUAMOUS = (1.3, 2.2), 0.2

_SHIFT_RANGE = (-1.2, 1.9)
_SOME_TUMOUR = (-1.5, -0.5)  # the log-odds of the likeliest twentieth: from none to some
_TWO_KINDS = (2.0, 3.5)  # the spread of the votes: from one kind of tissue to two

# Where cells stop being resolved, by µm/px or by their faintness, attention takes over.
_TOO_COARSE = (2.5, CELLS_LOST_MPP)
_CLEAR_NUCLEI = (0.055, 0.08)
_NOISE_BLUR = 4.0  # working pixels; the fine detail of a blurred image is noise


class TumourParams(Params):
    """How much each vote counts when looking for tumour. 0 leaves it out."""

    network: float = setting(
        1.0, "Network vote", "How much the built-in tissue network counts.", ge=0, le=3
    )
    disorder: float = setting(
        1.0, "Disorder vote", "How much crowded, disordered nuclei count.", ge=0, le=3
    )
    attention: float = setting(
        1.0, "Attention vote", "How much attention, and so saliency, counts.", ge=0, le=3
    )
    adaptation: float = setting(
        0.85,
        "Adaptation",
        "How far the dividing line moves to suit an image that shows both tumour and other tissue.",
        ge=0,
        le=1,
    )


class Votes(NamedTuple):
    """Log-odds on the working grid."""

    network: Array
    disorder: Array
    attention: Array
    benign: Array  # never positive: against what the network knows as benign epithelium

    def resemblance(self) -> Array:
        """How like tumour the tissue looks, before benign epithelium is set aside."""
        return self.network + self.disorder + self.attention


@dataclass(frozen=True)
class Calibration:
    """All that the votes take from the rest of the image."""

    shift: float  # of the dividing line, in log-odds
    sharpness: float  # from 0, where blur hides the nuclei, to 1
    resolved: float  # from 0 to 1: how well single cells can be seen, at that sharpness and scale


def cast_votes(
    classes: Array, disorder: Array, attention: Array, mpp: float, params: TumourParams
) -> Votes:
    """Weigh the network's `classes`, on any grid, and the cues. `mpp` is the image's own."""
    tumour, glands, squamous = classes[:3]
    network = _TUMOUR_WEIGHT * _logit(tumour) + _EPITHELIUM_WEIGHT * _logit(classes[:3].sum(0))
    benign = glands + squamous * (1 - (1 - _LEAST_SQUAMOUS) * _ramp(mpp, _SQUAMOUS_FADES))
    return Votes(
        resample(params.network * network, disorder.shape),
        params.disorder * _DISORDER_WEIGHT * (disorder - NEUTRAL),
        params.attention * _ATTENTION_WEIGHT * (attention - NEUTRAL),
        resample(-params.network * _BENIGN_WEIGHT * benign, disorder.shape),
    )


def calibrate(
    votes: Votes, tissue: Array, mpp: float, nuclear_contrast: float, params: TumourParams
) -> Calibration:
    """Move the line towards the middle of the votes, within bounds and only on evidence.

    It moves down only if something already looks like tumour, so benign tissue stays benign,
    and up only if there are two kinds of tissue, so a sheet of tumour stays whole.
    """
    resemblance = tissue_sample(votes.resemblance(), tissue)
    low, high = np.quantile(resemblance, (0.1, 0.9)).tolist()
    wanted = float(np.clip(params.adaptation * (low + high) / 2, *_SHIFT_RANGE))
    if wanted < 0:
        likeliest = np.quantile(resemblance + tissue_sample(votes.benign, tissue), 0.95)
        warrant = _ramp(float(likeliest), _SOME_TUMOUR)
    else:
        warrant = _ramp(high - low, _TWO_KINDS)
    sharpness = _ramp(nuclear_contrast, _CLEAR_NUCLEI)
    return Calibration(wanted * warrant, sharpness, sharpness * (1 - _ramp(mpp, _TOO_COARSE)))


def tumour_evidence(votes: Votes, attention_alone: Array, calibration: Calibration) -> Array:
    """Add the votes up to log-odds of tumour. `attention_alone` are the paper's model's."""
    joined = votes.resemblance() + votes.benign - calibration.shift
    unresolved = attention_alone + np.minimum(votes.disorder, 0)
    unresolved = blur(unresolved, _NOISE_BLUR * (1 - calibration.sharpness))
    evidence = unresolved + calibration.resolved * (joined - unresolved)
    return evidence.clip(RULED_OUT, -RULED_OUT)


def _logit(chance: Array) -> Array:
    return np.log((chance + _SUREST) / (1 + _SUREST - chance))


def _ramp(value: float, limits: tuple[float, float]) -> float:
    """0 up to the first limit, and 1 from the second."""
    return float(np.interp(value, limits, (0, 1)))
