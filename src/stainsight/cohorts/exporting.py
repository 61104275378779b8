"""Exporting over a case of a results folder, which makes the export that case's result."""

import functools
from pathlib import Path
from typing import Any

from stainsight.analysis.found import Found
from stainsight.cohorts.project_case import ProjectCase
from stainsight.cohorts.records import RECORD, read_record
from stainsight.cohorts.results import ResultsFolder
from stainsight.core.arrays import Array
from stainsight.workflows import exports


@functools.wraps(exports.export_rois, assigned=["__doc__"])
def export_rois(
    found: Found, stem: str | Path, labels: Array | None = None, **options: Any
) -> dict[str, Any]:
    figures = exports.export_rois(found, stem, labels, **options)
    if (record := read_record(f"{stem}{RECORD}")) is None:
        return figures
    path = Path(stem).absolute()
    folder = ResultsFolder(path.parents[min(record.image.count("/"), len(path.parents) - 1)])
    source = folder.source(path.resolve().relative_to(folder.path.resolve()).as_posix(), record)
    if source.image.exists():  # else the next `find` does this
        case = ProjectCase(folder, source, folder.checked_record(source))
        if found.grid.image_mpp != case.mpp:
            case.mpp = found.grid.image_mpp
        case.surface, case.margin = options.get("surface"), options.get("margin")
        case.adopt_corrections()
        folder.write_summary()
    return figures
