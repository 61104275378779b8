"""A case that lives in a project: it has the project's classes, and saving renews its outputs."""

from collections.abc import Callable
from pathlib import Path

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import Record
from stainsight.core.errors import StainsightError
from stainsight.io.slide_files import file_mpp
from stainsight.project.case import Case, PlannedSave
from stainsight.project.changing import change_legend, update_case
from stainsight.project.folder import REVIEWED_WORK, Folder
from stainsight.project.markup import LegendChange
from stainsight.project.plan import digest_of
from stainsight.project.reading import StoredCase, open_image
from stainsight.project.run import Run
from stainsight.project.state import CaseState, Status
from stainsight.project.work_file import load_work, save_work
from stainsight.project.writing import Update
from stainsight.regions.classes import Legend


class ProjectCase(Case):
    """What `Project.open` returns. `record` is its run record, as it was last read or written."""

    def __init__(self, folder: Folder, source: Input) -> None:
        image, before = open_image(source, folder.record(source.name)), folder.record(source.name)
        pixels = image.pixels
        stored, record = update_case(folder, source, image, lambda _: None)
        if stored.state is None or record is None:
            raise StainsightError(f"{folder.file(source.name)}: Its record is gone. Run it again.")
        if record != before:  # outlines were taken in
            folder.write_summary()
        self._folder, self.record, self.source = folder, record, source
        self.given_mpp = stored.given_mpp  # by the project, in place of its file's
        super().__init__(
            pixels, stored.given_mpp or file_mpp(source.image, source.scan), name=source.name
        )
        state = Run(stored.state, image).settle()
        self._image, self.state, self._saved = image, state, state.without_maps()
        self._reviewed = self._saved if state.status == "reviewed" else None

    def change_legend(self, change: LegendChange) -> None:
        """Make any change to the classes, in the whole project and at once."""
        self.follow(change_legend(self._folder, change))

    def follow(self, legend: Legend) -> None:
        self._saved = self._saved and self._saved.under(legend)
        super().follow(legend)

    @property
    def has_earlier_review(self) -> bool:
        """Whether `restore_review` has anything to bring back."""
        is_changed = self._reviewed is not None and self.status != "reviewed"
        return is_changed or self._folder.file(self.name, REVIEWED_WORK).exists()

    def restore_review(self) -> None:
        """Go back to the version that was last reviewed. `undo` brings back the present marks.

        Raises
        ------
        StainsightError
            If no reviewed version has been replaced.
        """
        if not self.has_earlier_review:
            raise StainsightError(f"{self.name} has no earlier review to go back to.")
        if self._reviewed is not None and self.status != "reviewed":
            review = self._for_file(self._reviewed)
        else:
            path = self._folder.file(self.name, REVIEWED_WORK)
            review = load_work(path, models=self._folder.models)
        with self._changing("restored"):
            self._take_up(self._match(review, is_ours=True))

    def keep_review_at_scale(self) -> None:
        """If only the scale has changed since the review, go back to that at the new scale."""
        review, state = self._reviewed, self.state
        if review is None or state.mpp == review.mpp:
            return
        if (rescaled := review.at_scale(state.mpp)).has_result_of(
            state.update(proposed=rescaled.proposed)
        ):
            self._reviewed = rescaled.update(mpp_is_typed=state.mpp_is_typed, note=state.note)
            self._set(self._reviewed, "restored")

    def plan_save(
        self,
        path: str | Path | None = None,
        *,
        status: Status | None = None,
        overwrite: bool = False,
        crops: bool | None = None,
    ) -> PlannedSave:
        """Plan a `save`. With a path it writes a copy there, and leaves the project as it is."""
        planned, image, folder = self.state, self._image, self._folder
        run = Run(planned.update(status=status or planned.status), image)
        if path is not None:

            def copy() -> Callable[[], None]:
                save_work(self._for_file(run.state), path, overwrite=overwrite)
                return lambda: None

            return copy
        if run.state.status == "new":
            raise StainsightError("A case is saved as proposed, reviewed or flagged.")

        def write() -> Callable[[], None]:
            settled, written = self._for_file(run.settle()), list[CaseState]()

            def change(stored: StoredCase) -> Update:
                if stored.saves != settled.saves and not overwrite:
                    raise StainsightError(
                        f"{self.name} has been saved by someone else since it was opened here. "
                        "Open it again to see their work."
                    )
                state, given = settled.under(stored.legend), self.given_mpp
                if stored.given_mpp not in (None, given) and not state.mpp_is_typed:
                    state, given = state.at_scale(stored.given_mpp), stored.given_mpp
                written.append(state.update(saves=stored.saves + 1))
                return Update(written[-1], given, crops)

            stored, record = update_case(folder, self.source, image, change, overwrite=overwrite)
            assert record is not None
            self.record, show = record, self._note_saved(planned, written[-1])
            if _model_of(stored.record) != _model_of(record):
                folder.prune_models()
            try:
                folder.write_summary()
            except StainsightError as error:
                return _then_raise(show, error)
            return show

        return write

    def is_stored_at(self, stem: Path) -> bool:
        """Whether the files that start with `stem` are this case's own outputs."""
        return stem.resolve() == self._folder.file(self.name).resolve()

    def _is_blank(self) -> bool:
        return False

    def _match(self, work: CaseState, *, is_ours: bool = False) -> CaseState:
        """The project's scale may have been corrected since."""
        if is_ours and not work.mpp_is_typed and self.image_mpp not in (None, work.mpp):
            is_final = work.status == "reviewed"
            work = work.at_scale(self.image_mpp) if is_final else work.update(mpp=self.image_mpp)
        return super()._match(work, is_ours=is_ours)

    def _note_restored(self) -> None:
        """Work from a file is not yet the project's, so it does not pass for its review."""
        if self._saved is not None and self._saved.status == "reviewed":
            self._reviewed = self._saved


def _model_of(record: Record | None) -> str | None:
    return digest_of(record.settings.get("model")) if record else None


def _then_raise(show: Callable[[], None], error: StainsightError) -> Callable[[], None]:
    """The case is saved though the summary is not, so it must show as saved."""

    def finish() -> None:
        show()
        raise error

    return finish
