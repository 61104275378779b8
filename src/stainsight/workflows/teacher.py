"""Gathering lessons one image at a time, in memory that does not grow with their number."""

from dataclasses import replace

import numpy as np

from stainsight.analysis import teaching
from stainsight.analysis.analysis import Analysis
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.tiles import Tiles
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.recognition.examples import balanced, joined, spaced
from stainsight.recognition.lessons import MOST_OUTLINED_BLOCKS, Lesson, LessonRecord, bounded
from stainsight.recognition.model import Model, check_contrast
from stainsight.recognition.textons import Scene, fit_textons

# Hints that cover more of an image than this are outlines in all but name.
_DENSE_HINTS = 0.5
_MOST_SCENES = 64


class Teacher:
    """`start` is the model to add to, which may be one that knows nothing yet."""

    def __init__(self, start: Model, params: RoiParams) -> None:
        self._start, self._params = start, params
        self._rng = np.random.default_rng(start.info.seed)
        self._lessons = list(start.lessons)
        self._new: list[str] = []
        self._builds_textons = start.method == "textons" and not start.has_prior
        self._scenes: list[tuple[Scene, Array]] = []
        if self._builds_textons and len(start.legend) > 1:
            raise StainsightError("The textons method learns one class. Use learned for several.")

    def add(
        self, analysis: Analysis, marks: Array, has_mask: bool, name: str, patient: str | None
    ) -> None:
        """Learn from one image, in place of what it taught before."""
        roi, other = int(np.count_nonzero(marks > 0)), int(np.count_nonzero(marks < 0))
        outlines = has_mask or self._builds_textons or roi + other > _DENSE_HINTS * marks.size
        record = LessonRecord(
            name=name,
            image=analysis.image.fingerprint,
            kind="outlines" if outlines and not self._start.prior_is_fixed else "strokes",
            patient=None if patient is None else str(patient),
            shape=analysis.grid.shape,
            mpp=analysis.grid.image_mpp,
            roi_pixels=roi,
            other_pixels=other,
        )
        self._new.append(name)
        with analysis.tiles(self._params, self._start) as tiles:
            lesson = self._lesson(tiles, marks, record)
        if lesson is not None:
            kept = [own for own in self._lessons if not _replaces(lesson, own)]
            self._lessons = bounded([*kept, lesson])

    def model(self) -> Model:
        """What all the lessons give."""
        if not any(lesson.name in self._new for lesson in self._lessons):
            raise StainsightError(f"{', '.join(self._new[:5])}: No tissue is marked.")
        model = self._with_textons() if self._builds_textons else self._start.taught(self._lessons)
        self._check_every_class(model)
        return model

    def _lesson(self, tiles: Tiles, marks: Array, record: LessonRecord) -> Lesson | None:
        count = len(self._start.legend)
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
        records = [own.record.model_dump(mode="json", exclude={"image"}) for own in self._lessons]
        info = self._start.info.model_copy(update={"trained_on": records})
        return replace(self._start, info=info, arrays={n: read_only(a) for n, a in arrays.items()})

    def _check_every_class(self, model: Model) -> None:
        taught = {k for own in model.lessons for k in np.unique(own.examples.labels).tolist()}
        if model.prior_is_fixed or not model.has_prior:  # a prior that was given knows class 1
            taught.add(1)
        for number, name in enumerate(model.classes, 1):
            if number not in taught:
                raise StainsightError(
                    f"The class {name!r} has no example in {', '.join(self._new[:5])}. "
                    "Mark some, or leave the class out."
                )


def _replaces(new: Lesson, old: Lesson) -> bool:
    """Strokes on an outlined image correct what its outlines taught, so those stay."""
    return new.record.image == old.record.image and (new.kind, old.kind) != ("strokes", "outlines")
