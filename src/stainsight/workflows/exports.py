"""Writing one image's results as a set of files."""

from pathlib import Path
from typing import Any

from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid
from stainsight.core.image import ArrayImage
from stainsight.evaluation.measurements import REGION_COLUMNS, measure
from stainsight.io.atomic import staging
from stainsight.io.geojson import write_geojson
from stainsight.io.qupath_stains import write_stains
from stainsight.io.tables import write_table
from stainsight.io.tiff_export import write_pyramid, write_tiff
from stainsight.io.versioned import software
from stainsight.recognition.model import Model
from stainsight.stains.result import Stains

_LARGEST_CROP = 8192


def export_rois(
    found: Found,
    stem: str | Path,
    labels: Array | None = None,
    *,
    crops: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `stem` + `.labels.tif`, `.geojson` and `.regions.csv`, all or none.

    `labels` are corrected RoIs to write in place of those found. `crops` adds an image of each
    region, in `stem.crops/`. Returns the image's areas.
    """
    labels = found.labels if labels is None else labels
    grid, measured = found.grid, measure(found, labels)
    record = describe_run(found.params, grid.image_mpp, found.model)
    record["downsample"] = grid.downsample
    mpp = None if grid.mpp_assumed else grid.mpp
    with staging(stem, overwrite=overwrite) as draft:
        write_tiff(f"{draft}.labels.tif", labels, mpp, record, overwrite=True)
        write_geojson(f"{draft}.geojson", labels, grid, record=record)
        write_table(f"{draft}.regions.csv", REGION_COLUMNS, measured.rows(), record, overwrite=True)
        for row in measured.rows() if crops else ():
            rgb, place = _crop(found, row)
            where = {"origin": place.origin, "downsample": place.downsample}
            mpp = None if place.mpp_assumed else place.mpp
            write_tiff(
                f"{draft}.crops/{row['label']}.tif", rgb, mpp, record | where, overwrite=True
            )
    return measured.image


def export_stains(
    stains: Stains, stem: str | Path, *, mpp: float | None = None, overwrite: bool = False
) -> None:
    """Write each stain's concentrations, and the vectors for QuPath, all or none.

    A field gives `stem.<stain>.tif`, and a slide tiled pyramidal `stem.<stain>.ome.tif`.
    """
    record = {"software": software(), "stains": stains.params.model_dump(mode="json")}
    with staging(stem, overwrite=overwrite) as draft:
        for index, name in enumerate(stains.names):
            if not isinstance(stains.source, ArrayImage):
                levels, scale = stains.stain_pyramid(index), mpp or stains.source.mpp
                write_pyramid(
                    f"{draft}.{name}.ome.tif", levels, name, scale, record, overwrite=True
                )
            else:
                plane = stains.concentrations[index]
                write_tiff(f"{draft}.{name}.tif", plane, mpp, record, overwrite=True)
        write_stains(f"{draft}.stains.json", stains)


def describe_run(params: RoiParams, mpp: float | None, model: Model | None) -> dict[str, Any]:
    """The version and settings that every output carries."""
    record = {"software": software(), "params": params.model_dump(mode="json"), "mpp": mpp}
    if model is None:
        return record | {"model": None}
    return record | {"model": {"method": model.method, "sha256": model.digest}}


def _crop(found: Found, row: dict[str, Any]) -> tuple[Array, Grid]:
    """A region's bounding box; on a slide, at a resolution that keeps it a normal picture."""
    box = (
        slice(round(row["top"]), round(row["bottom"])),
        slice(round(row["left"]), round(row["right"])),
    )
    place = found.grid.resized(found.image.shape).window(*box).at_most(_LARGEST_CROP)
    return found.image.read(place), place
