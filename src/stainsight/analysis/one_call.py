"""The functions that use an `Analysis` once, and keep nothing."""

from collections.abc import Sequence

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array
from stainsight.core.image import Slide
from stainsight.recognition.model import Model
from stainsight.regions.classes import RoiClass
from stainsight.stains.params import StainParams
from stainsight.stains.result import Stains


def separate(rgb: Array | Slide, params: StainParams | None = None) -> Stains:
    """Deconvolve a brightfield image or slide into its stains, with no reference needed.

    Parameters
    ----------
    rgb : (H, W, 3) array or Slide
        RGB or RGBA, of any bit depth.
    params : StainParams, optional
        Whatever these leave out is taken from the image.

    Returns
    -------
    Stains
        Its `concentrations` are (n_stains, H, W), in optical density; for a slide they are lazy.

    Raises
    ------
    StainsightError
        If the image is grey, empty or too large, or holds NaN.

    References
    ----------
    Vega, Mateos, Molina and Katsaggelos, "Variational Bayes color deconvolution with a total
    variation prior" (2019).

    Examples
    --------
    >>> import stainsight as ss
    >>> ss.separate(ss.synthetic_field((96, 128)).rgb).concentrations.shape
    (2, 96, 128)
    """
    stains = Analysis(rgb).separate(params)
    _ = stains.concentrations  # now, since the caller may go on to change the array
    return stains


def find_rois(
    rgb: Array | Slide,
    params: RoiParams | None = None,
    mpp: float | None = None,
    model: Model | None = None,
    hints: Array | None = None,
    *,
    classes: Sequence[str | RoiClass] | None = None,
) -> Found:
    """Outline the regions of interest of an H&E image or slide.

    Parameters
    ----------
    rgb : (H, W, 3) array or Slide
        RGB or RGBA, of any bit depth.
    params : RoiParams, optional
        By default those that the model was trained with.
    mpp : float, optional
        µm a pixel. If it is left out, a slide's own is used, and `grid` of the result says what
        was taken for an image that has none.
    model : Model, optional
        From `train` or `load_model`. Without one, `params.prior` decides what is marked.
    hints : array of int, optional
        Strokes to learn from: 0 unmarked, −1 none of the classes, and k for class k. Marked pixels
        always keep their class. The shape is the image's, or that of a slide's working level.
    classes : sequence of str or RoiClass, optional
        The names of classes 1, 2 and so on. By default they are the model's. The built-in
        knowledge marks the one that is named as a tumour is, or else the first that is no stroma.

    Returns
    -------
    Found

    Raises
    ------
    StainsightError
        If the image or the hints are unusable, or the hints mark a class that the model lacks.

    Examples
    --------
    >>> import stainsight as ss
    >>> field = ss.synthetic_field()
    >>> ss.compare(ss.find_rois(field.rgb, mpp=0.5).labels, field.tumour).dice > 0.8
    True
    """
    return Analysis(rgb, mpp).find(params, model, hints, classes=classes)
