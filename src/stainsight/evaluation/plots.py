"""The two plots that the dock shows: the ROC curve, and the optical densities."""

from typing import Any

import numpy as np

from stainsight.evaluation.scores import RocCurve
from stainsight.stains.result import Stains, density_cloud


def plot_roc(curve: RocCurve, axes: Any = None) -> Any:
    """Draw a ROC curve, with the threshold in use marked.

    Parameters
    ----------
    curve : RocCurve
        From `roc_curve`.
    axes : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    axes = axes or _new_axes()
    ink = axes.xaxis.label.get_color()
    alarms, hits = curve.false_alarm_rate, curve.sensitivity
    here = int(np.abs(curve.thresholds - curve.threshold).argmin())
    axes.plot([0, 1], [0, 1], color=ink, linewidth=0.5, linestyle=":")
    axes.plot([1, *alarms], [1, *hits], color=ink)
    axes.plot(alarms[here], hits[here], "o", color=ink, clip_on=False)
    words = f"● threshold {curve.threshold:.2f}\narea under the curve {curve.area:.2f}"
    axes.text(0.98, 0.05, words, color=ink, fontsize=8, ha="right")
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="1 − specificity", ylabel="sensitivity")
    return axes.figure


def plot_density(stains: Stains, axes: Any = None) -> Any:
    """Draw an image's optical densities in the plane of its stains.

    In a good fit, the stains' lines hug the edges of the cloud.

    Parameters
    ----------
    stains : Stains
    axes : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    axes = axes or _new_axes()
    points, colours, directions = density_cloud(stains)
    reach = max(float(np.quantile(points[:, 0], 0.995)), 0.3)
    axes.set_facecolor("white")  # the points have their own colours, and some are dark
    axes.scatter(*points.T, c=colours / 255, s=3, linewidths=0)
    for name, direction in zip(stains.names, directions * reach / directions[:, :1], strict=True):
        axes.plot([0, direction[0]], [0, direction[1]], color="black", linewidth=1)
        axes.annotate(name[0].upper(), direction, color="black", fontsize=9)
    axes.set(xlim=(0, 1.1 * reach), xlabel="optical density along both stains", ylabel="and across")
    return axes.figure


def _new_axes() -> Any:
    from stainsight.evaluation.canvas import Canvas  # matplotlib is slow to import

    axes = Canvas(4, 3.4).add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes
