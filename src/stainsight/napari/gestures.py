"""What a click or a drag on the RoIs does when none of napari's own tools is in hand.

Each gesture is a generator in napari's manner: it yields after the press, and after each move.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import shapely
from napari.utils.events import Event

from stainsight.analysis.wand import Wand
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.evaluation.splitting import stroke_cut
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.jobs import Jobs
from stainsight.napari.marked_labels import MarkedLabels

LineKind = Literal["surface", "margin", "cut"]
# In screen pixels:
_CLICK = 4  # a hand moves this far without meaning to
_TREMOR, _SHORTEST_LINE = 1.0, 5.0
_STEP_OF_GROWTH = 100


def select_region(image: CaseLayers, layer: MarkedLabels, event: Event) -> Iterator[None]:
    """A click puts a region under review, and a drag pans as usual."""
    start, pixel = np.array(event.pos), _pixel(layer, event)
    yield
    while event.type == "mouse_move":
        if np.abs(event.pos - start).max() > _CLICK:
            return
        yield
    image.review.select(0 if pixel is None else int(layer.labels[pixel]))


def use_wand(image: CaseLayers, layer: MarkedLabels, event: Event, jobs: Jobs) -> Iterator[None]:
    """A click adds or removes a nest. Dragging right or up grows it; left or down shrinks it."""
    if (pixel := _pixel(layer, event)) is None:
        return
    case, start, number = image.case, np.array(event.pos), max(layer.brush, 1)
    run, region = case.plan(), layer.drawing.labels[pixel]
    is_removing = layer.drawing.meaning(region) == number
    wand: Wand | None = None
    growth, is_held = 0.0, True

    def show() -> None:
        if wand is None or layer.case is not case or layer.labels.shape != run.state.shape:
            return
        if is_held:
            window, picked = wand.pick(growth)
            inside = layer.drawing.labels[window] == region if is_removing else True
            layer.sketch(window, picked & inside, -1 if is_removing else number)
        else:
            case.use_wand(wand, min(number, len(case.classes)), growth)

    def arrive(made: Wand) -> None:
        nonlocal wand
        wand = made
        show()

    # Each click has a key of its own, so that a quick second one does not cancel the first.
    jobs.start((case, "wand", object()), lambda progress: run.wand(pixel, progress), arrive, "Wand")
    with layer.block_history():  # a result that arrives meanwhile must not wipe the sketch
        yield
        while event.type == "mouse_move":
            across, down = event.pos - start
            growth = (across - down) / _STEP_OF_GROWTH if np.hypot(across, down) > _CLICK else 0
            show()
            yield
        is_held = False
    show()


def draw_line(image: CaseLayers, kind: LineKind, event: Event) -> Iterator[None]:
    """A drag draws the surface, the margin or a cut. With Shift it is straight."""
    case, ruler, grid = image.case, image.ruler, Grid(image.shape)

    def point() -> Array:
        """napari counts from the first pixel's centre."""
        return image.source.indices(event.position, grid)[0, ::-1] + 0.5

    points = [point()]
    yield
    while event.type == "mouse_move":
        points = [*(points[:1] if "Shift" in event.modifiers else points), point()]
        ruler.sketch(np.array(points))
        yield
    stroke = shapely.LineString([*points, point()])
    if stroke.length >= _SHORTEST_LINE * ruler.screen_pixel:
        line = np.array(stroke.simplify(_TREMOR * ruler.screen_pixel).coords)
        if kind == "cut":
            case.edit(stroke_cut(case.class_map, case.grid, line))
        else:
            setattr(case, kind, line)
    ruler.draw(image.scoreboard.measurements, image.review.region)


def _pixel(layer: MarkedLabels, event: Event) -> tuple[int, int] | None:
    """The row and column under the pointer, if it is on the image."""
    *plane, row, column = np.rint(layer.world_to_data(event.position)).astype(int).tolist()
    height, width = layer.labels.shape
    return (row, column) if not any(plane) and 0 <= row < height and 0 <= column < width else None
