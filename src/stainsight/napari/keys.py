"""The keys. They are bound on our own layers, and on the viewer only where nobody else has them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from napari import Viewer

from stainsight.napari import hand
from stainsight.napari.jobs import guarded
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.napari.open_images import OpenImages
from stainsight.napari.review import RegionReview
from stainsight.napari.study import Study

TOOL_KEYS = {
    hand.SELECT: "S",
    hand.WAND: "W",
    hand.PAINT: "P",
    hand.ERASE: "E",
    hand.HINT: "T",
    hand.HINT_NO_CLASS: "Shift-T",
}
REVIEWED_KEY, FLAG_KEY = "D", "Q"  # napari's polygon tool has Enter, and its fill has F
CLASS_KEYS = range(1, 10)
_Bindings = dict[str, Callable[..., object]]


class Keys:
    """Keeps the keys on the current image's layers, and on no others."""

    def __init__(self, viewer: Viewer, images: OpenImages, held: hand.Hand, study: Study) -> None:
        self._images, self._hand = images, held
        self._bound: dict[MarkedLabels, _Bindings] = {}
        anywhere: _Bindings = {
            **{key: guarded(partial(self._take, tool)) for tool, key in TOOL_KEYS.items()},
            REVIEWED_KEY: guarded(partial(study.finish_if_seen, "reviewed")),
            FLAG_KEY: guarded(partial(study.finish_if_seen, "flagged")),
            "PageDown": guarded(partial(study.step, 1)),
            "PageUp": guarded(partial(study.step, -1)),
            "H": self._peek,
        }
        for key, action in anywhere.items():
            with suppress(ValueError):  # it is taken
                viewer.bind_key(key, action)
        self._usual = anywhere | {
            "N": guarded(lambda: self._review().step(1)),
            "Shift-N": guarded(lambda: self._review().step(-1)),
            "A": guarded(lambda: self._review().accept()),
            "R": guarded(lambda: self._review().judge(-1)),
            "C": guarded(lambda: self._review().judge(held.number)),
        }
        # With one class, the digits keep napari's meanings.
        self._digits: _Bindings = {
            str(k): guarded(partial(held.choose_class, k)) for k in CLASS_KEYS
        }
        held.changed.connect(self._rebind)

    def _rebind(self) -> None:
        image, tool, wanted = self._images.current, self._hand.tool, {}
        if image is not None:
            keys = self._usual | (self._digits if len(image.case.legend) > 1 else {})
            keys |= {"Space": _pan} if tool and tool.gesture else {}
            wanted = dict.fromkeys(image.marked.values(), keys)
        for layer in {*wanted, *self._bound}:
            old, new = self._bound.get(layer, {}), wanted.get(layer, {})
            for key in old.keys() ^ new.keys():
                layer.bind_key(key, new.get(key), overwrite=True)
        self._bound = wanted

    def _take(self, tool: hand.Tool) -> None:
        """A stray key must not start a run."""
        if (image := self._images.current) is not None and image.rois is not None:
            self._hand.take(tool)

    def _review(self) -> RegionReview:
        """No region is judged unseen."""
        if (image := self._images.require()).rois is None or not image.rois.visible:
            image.show("RoIs")
            image.review.select(0)
        return image.review

    def _peek(self, _: object) -> Iterator[None]:
        """Show the bare tissue for as long as the key is held."""
        image = self._images.current
        layers = image.results.layers.values() if image else ()
        opacities = [(layer, layer.opacity) for layer in layers if layer.visible and layer.opacity]
        for layer, _ in opacities:
            layer.opacity = 0
        yield
        for layer, opacity in opacities:
            layer.opacity = opacity


def _pan(layer: MarkedLabels) -> Iterator[None]:
    """Let a drag pan while Space is held, as it does with napari's own tools."""
    was_panning, layer.mouse_pan = layer.mouse_pan, True
    yield
    layer.mouse_pan = was_panning
