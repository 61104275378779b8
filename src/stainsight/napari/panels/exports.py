"""Everything that the workbench can write, in one menu."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stainsight.analysis.settings import save_params
from stainsight.core.image import ArrayImage
from stainsight.io.qupath_stains import write_stains
from stainsight.napari.jobs import tell_written
from stainsight.napari.panels.controls import Actions, Menu, Note, show
from stainsight.napari.panels.panel import Panel
from stainsight.napari.session import Session
from stainsight.project.case import Case
from stainsight.project.exporting import export_rois
from stainsight.project.project_case import ProjectCase
from stainsight.project.summary import SUMMARY
from stainsight.project.work_file import WORK_SUFFIX
from stainsight.workflows.exports import (
    CROPS,
    EXTRA_ENDINGS,
    ROW,
    export_figure,
    export_stains,
    roi_files,
)


class Exports(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = Note(lines=2)
        self.menu = Menu("Export", "Write this image's results to files.", self._actions)
        self.add(self.line, self.menu)

    def redraw(self) -> None:
        project = self.session.study.project
        show(self.line, project)
        if project is not None:
            self.line.setText(f"Every case's numbers are in {project.folder.name}/{SUMMARY}.")

    def _actions(self) -> list[Actions]:
        model, image = self.session.in_use.model, self.session.current
        of_rois: Actions = {
            "Outlines and tables…": self._rois,
            "The same, with a picture of each region…": partial(self._rois, crops=True),
            "A figure…": self._figure,
            "A figure of the stages…": partial(self._figure, stages=True),
        }
        of_stains = {"Stain images…": self._stains, "Stain colours for QuPath…": self._vectors}
        to_use_again = {"Your work on this image…": self._work, "The settings…": self._settings}
        of_model = {"The model…": partial(self.ask.save_model, model)} if model else {}
        of_sweep = {"The sweep's scores…": self._sweep} if image and image.sweep else {}
        return [of_rois, of_stains | of_sweep, {**to_use_again, **of_model}]

    def _write(self, paths: Sequence[Path], write: Callable[[], object]) -> None:
        self.session.jobs.start(
            ("export", paths[0]), lambda _: write(), lambda _: tell_written(*paths), "Exporting"
        )

    def _rois(self, *, crops: bool = False) -> None:
        case = self.session.require().settled()
        if (stem := self.ask.new_files("Export RoIs", ".geojson", _roi_files)) is None:
            return
        # What an earlier export added is made again, so that nothing is lost or left stale.
        extras = [name for name, end in EXTRA_ENDINGS.items() if Path(f"{stem}{end}").exists()]
        crops |= Path(f"{stem}{CROPS}").exists()
        written = roi_files(stem, extras) + [Path(f"{stem}{CROPS}")] * crops
        if isinstance(case, ProjectCase) and case.is_stored_at(stem):
            written.remove(Path(f"{stem}{ROW}"))  # the project has a summary
            self.session.study.save(crops=crops or None, then=lambda: tell_written(*written))
            return
        result, lines = case.plan().result, _lines(case)
        self._write(
            written,
            lambda: export_rois(
                result(), stem, crops=crops, extras=extras, overwrite=True, **lines
            ),
        )

    def _figure(self, *, stages: bool = False) -> None:
        case = self.session.require().settled()
        if path := self.ask.new_file("Export figure", "-stages.png" if stages else "-figure.png"):
            result, lines = case.plan().result, _lines(case)
            self._write(
                [path],
                lambda: export_figure(result(), path, stages=stages, overwrite=True, **lines),
            )

    def _stains(self) -> None:
        case = self.session.require().case
        run, mpp = case.plan(), case.mpp
        ending = ".tif" if isinstance(case.image, ArrayImage) else ".ome.tif"
        endings = [*(name + ending for name in case.params.stains.names), "stains.json"]

        def files(stem: Path) -> list[Path]:
            return [Path(f"{stem}.{ending}") for ending in endings]

        if stem := self.ask.new_files("Export stains", ".stains.json", files):
            self._write(
                files(stem), lambda: export_stains(run.stains(), stem, mpp=mpp, overwrite=True)
            )

    def _vectors(self) -> None:
        run = self.session.require().case.plan()
        if path := self.ask.new_file("QuPath stains", ".json"):
            self._write([path], lambda: write_stains(path, run.stains(), overwrite=True))

    def _sweep(self) -> None:
        if (sweep := self.session.require().sweep) and (path := self.ask.new_file("Sweep", ".csv")):
            self._write([path], lambda: sweep.write_csv(path, overwrite=True))

    def _work(self) -> None:
        case = self.session.require().corrected()
        if path := self.ask.new_file("Save work", WORK_SUFFIX):
            model = case.model

            def done(show_as_saved: Callable[[], None]) -> None:
                show_as_saved()
                self.session.note_saved(model)
                tell_written(path)

            self.session.jobs.keep(case.plan_save(path, overwrite=True), done)

    def _settings(self) -> None:
        image = self.session.require()
        case = image.case
        if path := self.ask.new_file("Settings", ".json"):
            # The command reads a file's own scale for itself, but knows nothing of layers.
            from_file = not case.state.mpp_is_typed and image.mpp_origin == "from the file"
            save_params(path, case.params, mpp=None if from_file else case.mpp, overwrite=True)
            tell_written(path)


def _roi_files(stem: Path) -> list[Path]:
    """Those that an export may write."""
    return [*roi_files(stem, EXTRA_ENDINGS), Path(f"{stem}{CROPS}")]


def _lines(case: Case) -> dict[str, Any]:
    return {"surface": case.surface, "margin": case.margin}
