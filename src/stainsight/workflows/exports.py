"""Writing one image's results as a set of files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapely.affinity import translate

from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import ArrayImage
from stainsight.evaluation.distances import as_line
from stainsight.evaluation.figures import plot_rois, plot_stages
from stainsight.evaluation.measurements import PLACE_COLUMNS, Measurements, measure
from stainsight.io.atomic import refuse_existing, staging
from stainsight.io.dialects.asap import write_asap
from stainsight.io.dialects.geojson import write_outlines
from stainsight.io.dialects.imagej import write_roiset
from stainsight.io.qupath_stains import write_stains
from stainsight.io.result_labels import LABELS_ENDING, ResultLabels, read_labels, write_labels
from stainsight.io.tables import write_table
from stainsight.io.tiff_export import write_pyramid, write_tiff
from stainsight.io.versioned import software
from stainsight.recognition.model import Model
from stainsight.regions.annotations import Outline
from stainsight.regions.choice import ClassChoice
from stainsight.regions.classes import RoiClass
from stainsight.stains.result import Stains

EXTRA_ENDINGS = {
    "score": ".score.tif",
    "saliency": ".saliency.tif",
    "disorder": ".disorder.tif",
    "asap": ".asap.xml",
    "imagej": ".RoiSet.zip",
    "figure": ".figure.png",
    "stages": ".stages.png",
}
_OUTLINES, _TABLE, _CROPS = ".geojson", ".regions.csv", ".crops"
_LARGEST_CROP = 8192


def export_rois(
    found: Found,
    stem: str | Path,
    labels: Array | None = None,
    *,
    crops: bool = False,
    extras: Iterable[str] = (),
    surface: Any = None,
    margin: Any = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a result's labels, outlines and table of regions: all of them, or none.

    Parameters
    ----------
    found : Found
        For a corrected result, pass `found.corrected(edits)`.
    stem : str or Path
        The files are `stem` with `.labels.tif`, `.geojson` and `.regions.csv` added.
    labels : (H, W) int, optional
        Regions to write in place of those found, as for `measure`.
    crops : bool
        Whether to add an image of each region, in `stem.crops/`.
    extras : iterable of str
        Further files: the maps "score", "saliency" and "disorder", outlines for "asap" and
        "imagej", a "figure", and a figure of the "stages".
    surface, margin : (n, 2) float, optional
        Lines for depth and clearance, as for `measure`.
    overwrite : bool
        Whether to replace an earlier export. Its crops and extras go too, as they would be stale.

    Returns
    -------
    dict
        The image's areas and other figures, as `measure(found).image`.

    Raises
    ------
    StainsightError
        If a file is in the way or cannot be written, or an extra is unknown.
    """
    wanted, grid = extra_endings(extras), found.grid
    measured = measure(found, labels, surface=surface, margin=margin)
    rows = measured.rows()
    classes = {row["label"]: found.classes.index(row["class"]) + 1 for row in rows}
    result = ResultLabels(found.labels if labels is None else labels, grid, found.legend, classes)
    outlines = [
        replace(outline, measurements=_figures(row))
        for outline, row in zip(result.outlines(), rows, strict=True)
    ]
    if labels is not None:
        found = found.with_class_map(result.class_map())
    record = describe_run(found.params, grid.image_mpp, found.model)
    record |= {"downsample": grid.downsample} | _drawn_lines(surface=surface, margin=margin)
    with staging(stem, overwrite=overwrite, replaces=[_CROPS, *EXTRA_ENDINGS.values()]) as draft:
        write_labels(f"{draft}{LABELS_ENDING}", result, record)
        write_outlines(f"{draft}{_OUTLINES}", _from_scan_origin(outlines, grid), record=record)
        write_table(f"{draft}{_TABLE}", list(measured.regions), rows, record, overwrite=True)
        if crops:
            _write_crops(found, measured, Path(f"{draft}{_CROPS}"), record)
        for name, ending in wanted.items():
            path = Path(f"{draft}{ending}")
            if name in ("figure", "stages"):
                export_figure(found, path, stages=name == "stages", surface=surface, margin=margin)
            elif name in ("asap", "imagej"):
                (write_asap if name == "asap" else write_roiset)(path, outlines)
            else:
                write_tiff(path, getattr(found, name), _known_mpp(grid), record, overwrite=True)
    return measured.image


def export_figure(
    found: Found,
    path: str | Path,
    *,
    stages: bool = False,
    truth: Any = None,
    classes: ClassChoice | None = None,
    surface: Any = None,
    margin: Any = None,
    overwrite: bool = False,
) -> None:
    """Write a figure at 300 dpi: the image with its outlines, a legend and a scale bar.

    Parameters
    ----------
    found : Found
    path : str or Path
        Its ending chooses PNG, TIFF, JPEG, PDF or SVG.
    stages : bool
        Whether to write the panel of `plot_stages` instead.
    truth, classes, surface, margin : optional
        As for `plot_rois`.
    overwrite : bool
        Whether a file of that name may be replaced.

    Raises
    ------
    StainsightError
        If the file exists, cannot be written, or has another ending.
    """
    refuse_existing(Path(path), overwrite=overwrite)
    if stages:
        figure = plot_stages(found)
    else:
        figure = plot_rois(found, truth, classes, surface=surface, margin=margin)
    figure.write(path, overwrite=overwrite)


def export_stains(
    stains: Stains, stem: str | Path, *, mpp: float | None = None, overwrite: bool = False
) -> None:
    """Write each stain's concentrations, and the vectors for QuPath: all of them, or none.

    Parameters
    ----------
    stains : Stains
    stem : str or Path
        An array gives `stem.<stain>.tif`, and a slide tiled pyramidal `stem.<stain>.ome.tif`.
        The vectors go to `stem.stains.json`.
    mpp : float, optional
        µm a pixel, to record in the images. By default, a slide's own.
    overwrite : bool
        Whether files of those names may be replaced.

    Raises
    ------
    StainsightError
        If a file is in the way, or cannot be written.
    """
    record = {"software": software(), "stains": stains.params.model_dump(mode="json")}
    with staging(stem, overwrite=overwrite) as draft:
        for index, name in enumerate(stains.names):
            if isinstance(stains.source, ArrayImage):
                plane = stains.concentrations[index]
                write_tiff(f"{draft}.{name}.tif", plane, mpp, record, overwrite=True)
            else:
                levels, scale = stains.stain_pyramid(index), mpp or stains.source.mpp
                write_pyramid(
                    f"{draft}.{name}.ome.tif", levels, name, scale, record, overwrite=True
                )
        write_stains(f"{draft}.stains.json", stains)


def roi_files(stem: str | Path, extras: Iterable[str] = ()) -> list[Path]:
    """The files that `export_rois` writes, crops apart."""
    endings = (LABELS_ENDING, _OUTLINES, _TABLE, *extra_endings(extras).values())
    return [Path(f"{stem}{ending}") for ending in endings]


def read_rois(stem: str | Path) -> tuple[Array, tuple[RoiClass, ...]]:
    """The class map and classes that `export_rois` wrote, in any release."""
    path = f"{stem}{LABELS_ENDING}"
    if (result := read_labels(path)) is None:
        raise StainsightError(f"{path}: Stainsight did not write these labels.")
    return result.class_map(), result.legend


def extra_endings(extras: Iterable[str]) -> dict[str, str]:
    """The endings of the chosen extras, by name."""
    names = [extras] if isinstance(extras, str) else list(extras)
    for name in names:
        if name not in EXTRA_ENDINGS:
            raise StainsightError(f"There is no output {name!r}. Try: {', '.join(EXTRA_ENDINGS)}.")
    return {name: EXTRA_ENDINGS[name] for name in names}


def describe_run(params: RoiParams, mpp: float | None, model: Model | None) -> dict[str, Any]:
    """The version and settings that every output carries."""
    record = {"software": software(), "params": params.model_dump(mode="json"), "mpp": mpp}
    if model is None:
        return record | {"model": None}
    return record | {"model": {"method": model.method, "sha256": model.digest}}


def _figures(row: dict[str, Any]) -> dict[str, float]:
    """What an outline does not show by itself."""
    return {name: row[name] for name in row if name not in ("label", "class", *PLACE_COLUMNS)}


def _drawn_lines(**lines: Any) -> dict[str, Any]:
    return {
        name: as_line(line, name).round(2).tolist()
        for name, line in lines.items()
        if line is not None
    }


def _from_scan_origin(outlines: list[Outline], grid: Grid) -> list[Outline]:
    top, left = grid.scan_origin
    if not (top or left):
        return outlines
    return [replace(own, geometry=translate(own.geometry, -left, -top)) for own in outlines]


def _write_crops(
    found: Found, measured: Measurements, folder: Path, record: dict[str, Any]
) -> None:
    """Each region's bounding box, at a resolution that keeps it a normal picture."""
    full = found.grid.resized(found.image.shape)
    for row in measured.rows():
        rows = slice(round(row["top"]), round(row["bottom"]))
        columns = slice(round(row["left"]), round(row["right"]))
        place = full.window(rows, columns).at_most(_LARGEST_CROP)
        own = record | {
            "origin": place.origin,
            "downsample": place.downsample,
            "class": row["class"],
        }
        rgb = found.image.read(place)
        write_tiff(folder / f"{row['label']}.tif", rgb, _known_mpp(place), own, overwrite=True)


def _known_mpp(grid: Grid) -> float | None:
    return None if grid.mpp_assumed else grid.mpp
