"""Gathering lessons one image at a time, in memory that does not grow with their number."""

import itertools
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from stainsight.analysis import teaching
from stainsight.analysis.analysis import Analysis
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.tiles import Tiles
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.image import same_image
from stainsight.recognition.examples import balanced, joined, spaced
from stainsight.recognition.lessons import MOST_OUTLINED_BLOCKS, Lesson, LessonRecord, bounded
from stainsight.recognition.model import Method, Model, ModelInfo, check_contrast
from stainsight.recognition.textons import Scene, fit_textons
from stainsight.regions.classes import Legend, translate

# Hints that cover more of an image than this are outlines in all but name.
_DENSE_HINTS = 0.5
_MOST_SCENES = 64


def blank_model(
    legend: Legend,
    params: RoiParams,
    scales: Iterable[float | None],
    method: Method = "learned",
    backbone: str | None = None,
) -> Model:
    """Make a model that knows nothing yet, for images of these scales."""
    known = [scale for scale in scales if scale is not None]
    info = ModelInfo(
        method=method,
        mpp=statistics.median(known) if known else None,
        backbone=backbone if method == "deep" else None,
        network=params.prior == "tumour" and method != "textons",
        seed=0,
        settings={},
        legend=legend.only([legend.built_in]),
        class_ids=(legend.built_in,),
    )
    return Model(info, {})


class Trainer:
    """Adds images to a model whose ids are those of `legend`, and teaches it `class_ids`."""

    def __init__(
        self,
        base: Model,
        legend: Legend,
        class_ids: Sequence[int],
        params: RoiParams,
        seed: int = 0,
    ) -> None:
        start = base.regroup(class_ids, legend)
        info = start.info.model_copy(
            update={"seed": seed, "settings": params.model_dump(mode="json")}
        )
        self._start, self._params = replace(start, info=info), params
        self._rng = np.random.default_rng(seed)
        self._lessons = list(start.lessons)
        self._patients: dict[str, int] = {}
        self._builds_textons = start.method == "textons" and not start.has_prior
        self._scenes: list[tuple[Scene, Array]] = []
        if self._builds_textons and len(info.class_ids) > 1:
            raise StainsightError("The textons method learns one class. Use learned for several.")

    def add(
        self,
        analysis: Analysis,
        marks: Array,
        name: str,
        *,
        is_outlined: bool,
        patient: str | None = None,
        judged: Collection[int] | None = None,
    ) -> bool:
        """Learn from one image's marks of ids, in place of what it taught before.

        `judged` are the classes that were looked for in it; by default, all. Says whether any
        tissue was marked.
        """
        class_ids = self._start.info.class_ids
        labels = {class_id: label for label, class_id in enumerate(class_ids, 1) if class_id}
        roi, other = int(np.count_nonzero(marks > 0)), int(np.count_nonzero(marks < 0))
        dense = is_outlined or self._builds_textons or roi + other > _DENSE_HINTS * marks.size
        record = LessonRecord(
            name=name,
            image=analysis.image.fingerprint,
            kind="outlines" if dense and not self._start.prior_is_fixed else "strokes",
            patient=None if patient is None else self._patient_number(str(patient)),
            shape=analysis.grid.shape,
            mpp=analysis.grid.image_mpp,
            roi_pixels=roi,
            other_pixels=other,
            unjudged=tuple(labels[i] for i in labels if judged is not None and i not in judged),
        )
        with analysis.tiles(self._params, self._start) as tiles:
            lesson = self._lesson(tiles, translate(marks, labels), record)
        if lesson is not None:
            kept = [old for old in self._lessons if not _replaces(lesson, old)]
            self._lessons = bounded([*kept, _named_apart(lesson, kept)])
        return lesson is not None

    def forget(self, name: str, fingerprint: str | None) -> None:
        """Drop the latest lesson of an image; with no fingerprint, the latest of its name."""
        for lesson in reversed(self._lessons):
            image = lesson.record.image
            if same_image(image, fingerprint) if fingerprint else lesson.name == name:
                self._lessons.remove(lesson)
                return

    def finish(self) -> Model | None:
        """Fit all the lessons. There is no model if nothing is left to fit."""
        if not (self._lessons or self._start.prior_is_fixed):
            return None
        return self._with_textons() if self._builds_textons else self._start.refit(self._lessons)

    def _patient_number(self, patient: str) -> int:
        """A model is passed on, so it numbers its patients and holds no id."""
        earlier = [lesson.record.patient or 0 for lesson in self._start.lessons]
        return self._patients.setdefault(patient, max([0, *earlier, *self._patients.values()]) + 1)

    def _lesson(self, tiles: Tiles, marks: Array, record: LessonRecord) -> Lesson | None:
        count = len(self._start.info.class_ids)
        if record.kind == "strokes":
            strokes = teaching.learn_strokes(tiles, marks, count)
            return None if strokes is None else Lesson(record, strokes)
        if self._builds_textons:
            parts, seen = teaching.learn_textons(tiles, marks, self._rng)
            scenes, share = [*self._scenes, *seen], 0.0
            self._scenes = [scenes[i] for i in spaced(np.arange(len(scenes)), _MOST_SCENES)]
        else:
            parts, share = teaching.learn_outlines(tiles, marks, count, self._rng)
        if not any(map(len, parts)):
            return None
        examples = balanced(joined(parts), MOST_OUTLINED_BLOCKS)
        return Lesson(record.model_copy(update={"glass_share": share}), examples)

    def _with_textons(self) -> Model:
        """The database is all that is kept of these lessons, so later ones can only correct it."""
        check_contrast(self._lessons, self._start.classes)
        arrays = fit_textons([lesson.examples for lesson in self._lessons], self._scenes)
        records = [
            lesson.record.model_dump(mode="json", exclude={"image"}) for lesson in self._lessons
        ]
        info = self._start.info.model_copy(update={"trained_on": records})
        return Model(info, {name: read_only(array) for name, array in arrays.items()})


def _replaces(new: Lesson, old: Lesson) -> bool:
    """Strokes on an outlined image correct what its outlines taught, so those stay."""
    correcting = (new.kind, old.kind) == ("strokes", "outlines")
    return same_image(new.record.image, old.record.image) and not correcting


def _named_apart(lesson: Lesson, others: Sequence[Lesson]) -> Lesson:
    taken = {other.name for other in others}
    names = itertools.chain([lesson.name], (f"{lesson.name} ({n})" for n in itertools.count(2)))
    free = next(name for name in names if name not in taken)
    return replace(lesson, record=lesson.record.model_copy(update={"name": free}))
