"""Figures of a result and of its stages. matplotlib is imported on first use."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample
from stainsight.evaluation.colours import MEASURE_CASING, MEASURE_COLOUR
from stainsight.evaluation.comparison import AnyOutlines, Choices, match_outlines
from stainsight.evaluation.distances import Line, as_line
from stainsight.evaluation.measurements import Segment, measure
from stainsight.evaluation.overlay import colour_key, overlay, tissue_picture
from stainsight.evaluation.scores import RocCurve
from stainsight.regions.choice import ClassChoice
from stainsight.stains.density import render
from stainsight.stains.result import Stains, density_cloud

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

    from stainsight.evaluation.canvas import Canvas

# A journal's full page width in inches, and the pixels that fill it, or a panel, at 300 dpi.
_WIDTH = 7.0
_SIDE, _PANEL_SIDE = 2100, 700
_FONT = 9
_LONGEST_NAME = 40


def plot_rois(
    found: Found,
    truth: AnyOutlines | None = None,
    classes: ClassChoice | Choices | None = None,
    *,
    surface: Line | None = None,
    margin: Line | None = None,
) -> "Canvas":
    """Draw the colour image with its outlines, a legend and a scale bar.

    Parameters
    ----------
    found : Found
    truth : (H, W) array, Annotations or Found, optional
        With it, the figure shows hits, false alarms and misses in place of classes.
    classes : ClassChoice, optional
        Which classes of the truth count.
    surface, margin : (n, 2) float, optional
        Lines as for `measure`. Each is drawn, with its depth or clearance.

    Returns
    -------
    matplotlib.figure.Figure
        The axes are in full-resolution pixels. The bar is in pixels if the scale is unknown.
    """
    comparison = None if truth is None else match_outlines(found, truth, classes, found.grid)
    height, width = found.grid.shape
    figure = _canvas(_WIDTH * min(width / height, 1), _WIDTH * min(height / width, 1))
    axes = figure.add_subplot()
    _show(axes, found.grid, overlay(found, comparison, _SIDE))
    _draw_scale_bar(axes, found.grid)
    _draw_legend(axes, colour_key(found, comparison, _SIDE))
    if surface is not None or margin is not None:
        measured = measure(found, surface=surface, margin=margin)
        _draw_line(axes, "surface", surface, "depth", measured.depth)
        _draw_line(axes, "margin", margin, "clearance", measured.clearance)
    return figure


def plot_stages(found: Found) -> "Canvas":
    """Draw the stages side by side: the image, two stains, three maps and the outlines.

    Parameters
    ----------
    found : Found

    Returns
    -------
    matplotlib.figure.Figure
    """
    grid, maps, stains = found.grid, found.maps, found.stains
    shape = grid.at_most(_PANEL_SIDE).shape
    pictures = {"Image": tissue_picture(found.image, _PANEL_SIDE)}
    for name, plane, vector in zip(stains.names, found.stain_planes, stains.vectors, strict=False):
        title = name[0].upper() + name[1:]
        pictures[title] = render(_reduce(plane, shape)[None], vector[None])
    heat = {"Saliency": maps.saliency, "Disorder": maps.shown_disorder, "Attention": maps.attention}
    heat["Score"] = found.working_score
    pictures |= {title: _reduce(plane, shape) for title, plane in heat.items()}
    pictures["Regions"] = overlay(found, None, _PANEL_SIDE)

    panel = _WIDTH / 4 * 1.5  # half as large again as a page, so that tissue can be judged
    figure = _canvas(4 * panel, 2 * panel * min(shape[0] / shape[1], 2) + 0.9)
    panels = figure.subplots(2, 4).ravel()
    for axes, (title, picture) in zip(panels, pictures.items(), strict=True):
        shown = _show(axes, grid, picture)
        axes.set_title(title, fontsize=_FONT + 1)
        if title == "Score":
            bar = figure.colorbar(shown, axes.inset_axes((0, -0.09, 1, 0.05)), location="bottom")
            bar.ax.tick_params(labelsize=_FONT - 1)
    _draw_scale_bar(panels[0], grid)
    _draw_legend(panels[-1], colour_key(found, None, _PANEL_SIDE), columns=2)
    return figure


def plot_roc(curve: RocCurve, axes: "Axes | None" = None) -> "Figure":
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


def plot_density(stains: Stains, axes: "Axes | None" = None) -> "Figure":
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


def _new_axes() -> "Axes":
    axes = _canvas(4, 3.4).add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _canvas(width: float, height: float) -> "Canvas":
    from stainsight.evaluation.canvas import Canvas

    return Canvas(max(width, 2), max(height, 2))


def _reduce(plane: Array, shape: tuple[int, int]) -> Array:
    return resample(np.asarray(plane, np.float32), shape)


def _show(axes: "Axes", grid: Grid, picture: Array) -> "AxesImage":
    (left, top), (right, bottom) = grid.to_image(np.array([(0, 0), grid.shape[::-1]]))
    shown = axes.imshow(picture, "magma", vmin=0, vmax=1, extent=(left, right, bottom, top))
    axes.set(xticks=[], yticks=[], autoscale_on=False)
    axes.spines[:].set(linewidth=0.5, color="#888888")
    return shown


def _draw_legend(axes: "Axes", colours: Mapping[str, str], columns: int = 4) -> None:
    from matplotlib.patches import Patch

    if not colours:
        return
    swatches = [
        Patch(facecolor=colour, edgecolor="#555555", linewidth=0.5) for colour in colours.values()
    ]
    legend = axes.legend(
        swatches,
        [""] * len(swatches),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=columns,
        frameon=False,
        fontsize=_FONT,
    )
    # Set afterwards, since matplotlib hides a name that starts with _, and reads $ as maths.
    for text, name in zip(legend.get_texts(), colours, strict=True):
        shown = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
        text.set(text=shown, parse_math=False)


def _draw_scale_bar(axes: "Axes", grid: Grid) -> None:
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    pixels, words = scale_bar(grid)
    bar = AnchoredSizeBar(
        axes.transData,
        pixels,
        words,
        "lower right",
        pad=0.4,
        borderpad=0.6,
        sep=3,
        fontproperties={"size": _FONT},
    )
    bar.size_bar.get_children()[0].set_linewidth(2.5)
    bar.patch.set(alpha=0.85, linewidth=0)
    axes.add_artist(bar)


def scale_bar(grid: Grid) -> tuple[float, str]:
    """Choose a round length of at most a quarter of the image's width, in pixels and in words."""
    mpp = grid.image_mpp
    longest = grid.shape[1] * grid.downsample[1] * (mpp or 1) / 4
    power = 10.0 ** math.floor(math.log10(longest))
    length = power * max(step for step in (1, 2, 5) if step * power <= longest or step == 1)
    if mpp is None:
        return length, f"{length:g} px"
    return length / mpp, f"{length:g} µm" if length < 1000 else f"{length / 1000:g} mm"


def _draw_line(
    axes: "Axes", name: str, line: Line | None, measure_name: str, segment: Segment | None
) -> None:
    from matplotlib.patheffects import withStroke

    if line is None:
        return
    style = {
        "color": MEASURE_COLOUR,
        "linewidth": 1.2,
        "path_effects": [withStroke(linewidth=3, foreground=MEASURE_CASING)],
    }
    axes.plot(*as_line(line, name).T, linestyle="--", **style)
    if segment is not None:
        axes.plot(*np.transpose([segment.start, segment.end]), marker="o", markersize=3, **style)
        middle = np.mean([segment.start, segment.end], axis=0)
        leftward = middle[0] > np.mean(axes.get_xlim())  # so that the words stay on the image
        axes.annotate(
            f"{measure_name} {segment}",
            middle,
            (-8 if leftward else 8, 0),
            textcoords="offset points",
            ha="right" if leftward else "left",
            va="center",
            fontsize=_FONT,
            bbox={"facecolor": MEASURE_CASING, "alpha": 0.85, "linewidth": 0, "pad": 2},
        )
