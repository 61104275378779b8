"""Exporting over a case of a project, which makes the export that case's reviewed result."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from stainsight.analysis.found import Found
from stainsight.cohorts.records import RECORD, read_record
from stainsight.core.arrays import Array
from stainsight.core.grid import resample_labels
from stainsight.evaluation.distances import as_line
from stainsight.evaluation.measurements import measure
from stainsight.project.changing import admit_classes, update_case, with_outlines
from stainsight.project.folder import Folder
from stainsight.project.reading import StoredCase, open_image
from stainsight.project.run import Run
from stainsight.project.writing import Update
from stainsight.regions.classes import translate
from stainsight.workflows import exports


@functools.wraps(exports.export_rois, assigned=["__doc__"])
def export_rois(
    found: Found, stem: str | Path, labels: Array | None = None, **options: Any
) -> dict[str, Any]:
    record, path = read_record(f"{stem}{RECORD}"), Path(stem).absolute()
    if record is None or not options.get("overwrite"):
        return exports.export_rois(found, stem, labels, **options)
    folder = Folder(path.parents[min(record.image.count("/"), len(path.parents) - 1)])
    source = folder.source(path.resolve().relative_to(folder.path.resolve()).as_posix(), record)
    if not source.image.exists():  # the project takes the files in once it has its image again
        return exports.export_rois(found, stem, labels, **options)
    lines = {name: options.get(name) for name in ("surface", "margin")}
    measured, image = measure(found, labels, **lines), open_image(source, record)
    image.check(found.image.fingerprint)
    regions = exports.measured_regions(found, labels, measured)
    _, ids = admit_classes(folder, regions.legend, lone=True)
    numbers = {number: ids[class_id] for number, class_id in enumerate(regions.legend.ids, 1)}
    marks = translate(regions.class_map(), numbers).view(np.int8)

    def change(stored: StoredCase) -> Update:
        assert stored.state is not None
        state = Run(stored.state, image).settle()
        if (mpp := found.grid.image_mpp) not in (None, state.mpp):
            state = state.at_scale(mpp).update(mpp_is_typed=True)
        drawn = {n: None if line is None else as_line(line, n) for n, line in lines.items()}
        state = with_outlines(state, resample_labels(marks, state.shape))
        state = state.update(**drawn, status="reviewed", saves=state.saves + 1)
        extras = exports.extra_endings(options.get("extras", ()))
        return Update(state, stored.given_mpp, options.get("crops", False), extras)

    update_case(folder, source, image, change, overwrite=True)
    folder.write_summary()
    return measured.image
