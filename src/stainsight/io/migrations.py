"""Every change of a stored format. Each step takes a file's content one version on, in place."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.io.result_labels import LABELS_ENDING, read_classes
from stainsight.regions.classes import ONE_CLASS, role_of

Json = dict[str, Any]


@dataclass(frozen=True)
class Stored:
    """A file's content, and its path, since some of it may have lain in files beside it."""

    document: Json
    arrays: dict[str, Array]
    path: Path


# Version 1 knew one class, and no built-in prior but attention.


def _settings_1(file: Stored) -> None:
    file.document["params"]["prior"] = "attention"


def _model_1(file: Stored, prefix: str = "") -> None:
    file.document["settings"]["prior"] = "attention"
    if (weights := f"{prefix}weights") in file.arrays:
        file.arrays[weights] = file.arrays[weights][None]


def _work_1(file: Stored) -> None:
    _settings_1(file)
    if model := file.document["model"]:
        _model_1(Stored(model, file.arrays, file.path), "model/")
    for kind in ("edits", "hints", "tissue_edits"):
        file.arrays[f"{kind}/0"] = file.arrays.pop(kind)


def _run_1(file: Stored) -> None:
    """It knew its outputs by their sizes alone. No command today has its settings."""
    record = file.document
    stem = record["image"].rpartition("/")[2]
    sizes = record.pop("sizes").items()
    record["outputs"] = {name.removeprefix(stem): (size, None) for name, size in sizes}
    record["settings"]["params"]["prior"] = "attention"
    record["renewed"] = True


# Version 2 knew a class by its place in a list, which becomes its id.


def _model_2(file: Stored) -> None:
    """It also held patients' ids, and could give two lessons one name."""
    model = file.document
    model["legend"] = _legend(model.get("legend"))
    model["class_ids"] = [roi_class["id"] for roi_class in model["legend"]["classes"]]
    patients: dict[str, int] = {}
    names: list[str] = []
    for lesson in model.get("trained_on", ()):
        if patient := lesson.pop("patient", None):
            lesson["patient"] = patients.setdefault(patient, len(patients) + 1)
        if "image" in lesson:
            names.append(lesson["name"])
            if (count := names.count(lesson["name"])) > 1:
                lesson["name"] += f" ({count})"


def _work_2(file: Stored) -> None:
    """Its results keep their specks, since someone may have reviewed them so."""
    work, arrays = file.document, file.arrays
    work["legend"] = _legend(work.get("legend"))
    work["mpp_is_typed"] = work["mpp"] is not None
    sought = {1}
    if model := work["model"]:
        _model_2(Stored(model, arrays, file.path))
        taught = {roi_class["name"] for roi_class in model["legend"]["classes"]}
        classes = work["legend"]["classes"]
        sought = {roi_class["id"] for roi_class in classes if roi_class["name"] in taught} or {1}
    for name in (name for name in arrays if name == "proposal" or name.startswith("hints/")):
        sought |= set(np.flatnonzero(np.bincount(arrays[name].clip(0).ravel())).tolist()) - {0}
    proposal = {"sought": sorted(sought), "least_pixels": 0, "stains": work.pop("stains")}
    work["proposal"] = proposal if work.get("proposed", True) else None
    if (first := file.path.with_suffix(".proposed.tif")).is_file():
        with suppress(OSError, ValueError):
            arrays["first"] = tifffile.imread(first).astype(np.uint8)


def _run_2(file: Stored) -> None:
    """It listed no classes, had no columns for a lone one, and gave 0 for an untaught one."""
    record, result = file.document, file.document["result"]
    if "roi_fraction" not in result:  # it is another command's
        return
    listed = None
    with suppress(StainsightError):
        listed = read_classes(str(file.path).removesuffix(".run.json") + LABELS_ENDING)
    names = [key[len("regions[") : -1] for key in result if key.startswith("regions[")]
    legend = _legend(
        [asdict(entry) for entry in listed] if listed else [{"name": n} for n in names]
    )
    record["classes"] = legend["classes"]
    totals = {"area_px": "roi_area_px", "area_um2": "roi_area_um2", "fraction": "roi_fraction"}
    if not names:
        lone = legend["classes"][0]["name"]
        columns = {"regions": "regions"} | totals
        result |= {f"{key}[{lone}]": result[total] for key, total in columns.items()}
    elif not record["settings"].get("model"):
        for name in (name for name in names[1:] if not result[f"regions[{name}]"]):
            result |= {f"{key}[{name}]": None for key in ("regions", *totals)}
            if role_of(name):
                result |= {"tumour_stroma_ratio": None, "stromal_fraction": None}


def _project_1(file: Stored) -> None:
    """It had one scale for all new cases, and knew a lesson by its name alone."""
    plan = file.document
    plan["taught"] = {name: {"saves": saves} for name, saves in plan["taught"].items()}
    for waiting in plan["unfinished"].values():
        waiting["mpp"] = (plan["settings"] or {}).get("mpp")


def _legend(listed: list[Json] | None) -> Json:
    classes = [
        {"colour": ONE_CLASS[0].colour, **given, "role": role_of(given["name"]), "id": place}
        for place, given in enumerate(listed or [asdict(ONE_CLASS[0])], 1)
    ]
    return {"classes": classes}


MIGRATIONS: dict[str, tuple[Callable[[Stored], None], ...]] = {
    "settings": (_settings_1,),
    "model": (_model_1, _model_2),
    "work": (_work_1, _work_2),
    "run": (_run_1, _run_2),
    "project": (_project_1,),
}
