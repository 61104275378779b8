"""The image that a file of outlines is opened over, or that a drawing is saved for."""

import napari

from stainsight.napari.source import Source, is_colour, own_metadata


def image_underneath() -> Source | None:
    """The viewer's topmost colour image that is no result of ours; a visible one first."""
    viewer = napari.current_viewer()
    images = [
        layer
        for layer in (reversed(viewer.layers) if viewer else ())
        if is_colour(layer) and layer.ndim == 2 and "role" not in own_metadata(layer)
    ]
    return Source(max(images, key=lambda layer: layer.visible)) if images else None


def scan_origin(image: Source) -> tuple[float, float]:
    """The row and column from which QuPath counts."""
    slide = own_metadata(image.layer).get("slide")
    return slide.grid.scan_origin if slide else (0.0, 0.0)
