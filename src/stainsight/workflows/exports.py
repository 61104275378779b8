"""Writing one image's results as a set of files."""

from collections.abc import Iterable, Mapping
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
from stainsight.evaluation.comparison import AnyOutlines
from stainsight.evaluation.distances import Line, as_line
from stainsight.evaluation.figures import plot_rois, plot_stages
from stainsight.evaluation.measurements import PLACE_COLUMNS, Measurements, measure
from stainsight.io.atomic import refuse_existing, staging
from stainsight.io.dialects.asap import write_asap
from stainsight.io.dialects.geojson import write_outlines
from stainsight.io.dialects.imagej import write_roiset
from stainsight.io.qupath_stains import write_stains
from stainsight.io.result_labels import LABELS_ENDING, Regions, write_labels
from stainsight.io.tables import write_table
from stainsight.io.tiff_export import write_pyramid, write_tiff
from stainsight.io.versioned import software
from stainsight.recognition.model import Model
from stainsight.regions.annotations import Outline
from stainsight.regions.choice import ClassChoice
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
OUTLINES, TABLE, ROW, CROPS = ".geojson", ".regions.csv", ".summary.csv", ".crops"
OPTIONAL_OUTPUTS = (CROPS, *EXTRA_ENDINGS.values())
_LARGEST_CROP = 8192


def export_rois(
    found: Found,
    stem: str | Path,
    labels: Array | None = None,
    *,
    crops: bool = False,
    extras: Iterable[str] = (),
    surface: Line | None = None,
    margin: Line | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a result's labels, outlines and tables: all of them, or none.

    Parameters
    ----------
    found : Found
        For a corrected result, pass `found.corrected(edits)`.
    stem : str or Path
        The files are `stem` with `.labels.tif`, `.geojson`, `.regions.csv` and `.summary.csv`
        added.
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
    extra_endings(extras)
    optional = [Path(f"{stem}{ending}") for ending in OPTIONAL_OUTPUTS]
    with staging(stem, overwrite=overwrite, replaces=optional) as draft:
        measured = write_rois(found, draft, labels, crops, extras, surface=surface, margin=margin)
        row = {"image": draft.name, **measured.image}
        record = describe_run(found.params, found.grid.image_mpp, found.model)
        write_table(f"{draft}{ROW}", list(row), [row], record, overwrite=True)
    return measured.image


def write_rois(
    found: Found, stem: Path, labels: Array | None, crops: bool, extras: Iterable[str], **lines: Any
) -> Measurements:
    """Measure a result, and write the files of `export_rois` but for its row of the summary."""
    grid, measured = found.grid, measure(found, labels, **lines)
    regions = measured_regions(found, labels, measured)
    if labels is not None:
        found = found.with_class_map(regions.class_map(), regions.legend)
    record = describe_run(found.params, grid.image_mpp, found.model)
    write_regions(regions, measured.regions, stem, record, extras, **lines)
    if crops:
        _write_crops(found, measured, Path(f"{stem}{CROPS}"), record)
    for name, ending in extra_endings(extras).items():
        if name in ("figure", "stages"):
            export_figure(found, f"{stem}{ending}", stages=name == "stages", **lines)
        elif ending.endswith(".tif"):
            plane = getattr(found, name)
            write_tiff(f"{stem}{ending}", plane, _known_mpp(grid), record, overwrite=True)
    return measured


def measured_regions(found: Found, labels: Array | None, measured: Measurements) -> Regions:
    """The regions of a table, with those classes that were looked for or painted."""
    table = measured.regions
    painted = (found.legend.get(name).id for name in set(table["class"]))
    legend = found.legend.only({*found.sought, *painted})
    numbers = {name: number for number, name in enumerate(legend.names, 1)}
    classes = dict(
        zip(table["label"].tolist(), map(numbers.__getitem__, table["class"]), strict=True)
    )
    return Regions(found.labels if labels is None else labels, found.grid, legend, classes)


def write_regions(
    regions: Regions,
    table: Mapping[str, Array],
    stem: Path,
    record: Mapping[str, object],
    extras: Iterable[str],
    **lines: Any,
) -> None:
    """Write those files that need only the regions and their table, and not the image."""
    columns = [column.tolist() for column in table.values()]
    rows = [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    outlines = [
        replace(outline, measurements=_figures(row))
        for outline, row in zip(regions.outlines(), rows, strict=True)
    ]
    record = {**record, "downsample": regions.grid.downsample, **_drawn_lines(**lines)}
    write_labels(f"{stem}{LABELS_ENDING}", regions, record)
    write_outlines(f"{stem}{OUTLINES}", _from_scan_origin(outlines, regions.grid), record=record)
    write_table(f"{stem}{TABLE}", list(table), rows, record, overwrite=True)
    for name, write in (("asap", write_asap), ("imagej", write_roiset)):
        if name in extra_endings(extras):
            write(Path(f"{stem}{EXTRA_ENDINGS[name]}"), outlines)


def export_figure(
    found: Found,
    path: str | Path,
    *,
    stages: bool = False,
    truth: AnyOutlines | None = None,
    classes: ClassChoice | None = None,
    surface: Line | None = None,
    margin: Line | None = None,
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
    endings = (LABELS_ENDING, OUTLINES, TABLE, ROW, *extra_endings(extras).values())
    return [Path(f"{stem}{ending}") for ending in endings]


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
    return record | {"model": describe_model(model)}


def describe_model(model: Model | None) -> dict[str, Any] | None:
    """What tells a model from every other: its weights, and the class that each row stands for."""
    if model is None:
        return None
    last_names = {known.id: known.name for known in (*model.legend.retired, *model.legend)}
    names = [last_names.get(class_id) for class_id in model.info.class_ids]
    about = {"method": model.method, "sha256": model.digest}
    return about | {"classes": names, "class_ids": list(model.info.class_ids)}


def _figures(row: dict[str, Any]) -> dict[str, float]:
    """What an outline does not show by itself."""
    return {name: row[name] for name in row if name not in ("label", "class", *PLACE_COLUMNS)}


def _drawn_lines(**lines: Line | None) -> dict[str, Any]:
    return {
        name: as_line(line, name).round(2).tolist()
        for name, line in lines.items()
        if line is not None
    }


def _from_scan_origin(outlines: list[Outline], grid: Grid) -> list[Outline]:
    top, left = grid.scan_origin
    if not (top or left):
        return outlines
    return [
        replace(outline, geometry=translate(outline.geometry, -left, -top)) for outline in outlines
    ]


def _write_crops(
    found: Found, measured: Measurements, folder: Path, record: dict[str, object]
) -> None:
    """Each region's bounding box, at a resolution that keeps it a normal picture."""
    full = found.grid.resized(found.image.shape)
    for row in measured.rows():
        rows = slice(round(row["top"]), round(row["bottom"]))
        columns = slice(round(row["left"]), round(row["right"]))
        place = full.window(rows, columns).at_most(_LARGEST_CROP)
        about = record | {
            "origin": place.origin,
            "downsample": place.downsample,
            "class": row["class"],
        }
        rgb = found.image.read(place)
        write_tiff(folder / f"{row['label']}.tif", rgb, _known_mpp(place), about, overwrite=True)


def _known_mpp(grid: Grid) -> float | None:
    return None if grid.mpp_assumed else grid.mpp
