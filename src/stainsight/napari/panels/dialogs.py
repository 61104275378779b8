"""The questions that panels ask. Each returns None or False if the user backs out."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEventLoop, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QFileDialog, QInputDialog, QMessageBox, QWidget

from stainsight.io.formats import TRUTH_SUFFIXES
from stainsight.napari.jobs import plain, tell_written
from stainsight.napari.session import Session
from stainsight.recognition.model import Model

OUTLINE_FILES = " ".join(f"*{suffix}" for suffix in TRUTH_SUFFIXES)
_BUTTON = QMessageBox.StandardButton


class Dialogs:
    def __init__(self, parent: QWidget, session: Session) -> None:
        self._parent, self._session = parent, session

    def confirm(self, question: str) -> bool:
        """Yes or no."""
        return bool(self._choose(question, _BUTTON.Yes | _BUTTON.Cancel) == _BUTTON.Yes)

    def text(self, title: str, question: str, start: str = "") -> str | None:
        """One line."""
        text, given = QInputDialog.getText(self._parent, title, plain(question), text=start)
        return text.strip() if given else None

    def option(self, title: str, question: str, options: Sequence[str]) -> int | None:
        """The place of one of some options."""
        numbered = [f"{place}. {text}" for place, text in enumerate(options, 1)]
        text, given = QInputDialog.getItem(self._parent, title, plain(question), numbered, 0, False)
        return numbered.index(text) if given else None

    def colour(self, start: str) -> str | None:
        """As #rrggbb."""
        colour = QColorDialog.getColor(QColor(start), self._parent)
        return colour.name() if colour.isValid() else None

    def file(self, title: str, patterns: str) -> Path | None:
        """An existing file."""
        name, _ = QFileDialog.getOpenFileName(self._parent, title, str(self._folder()), patterns)
        return Path(name) if name else None

    def folder(self, title: str) -> Path | None:
        """An existing folder."""
        name = QFileDialog.getExistingDirectory(self._parent, title, str(self._folder()))
        return Path(name) if name else None

    def new_file(self, title: str, suffix: str) -> Path | None:
        """A file that may be written. If it exists, the user has agreed to replace it."""
        if (path := self._typed_name(title, suffix)) is None or path.suffix:
            return path
        path = Path(f"{path}{suffix}")
        return path if self._may_replace([path]) else None

    def new_files(
        self, title: str, suffix: str, files: Callable[[Path], Iterable[Path]]
    ) -> Path | None:
        """The stem of a set of `files(stem)` that may all be written."""
        if (path := self._typed_name(title, suffix)) is None:
            return None
        stem = path.with_name(path.name.removesuffix(suffix))
        # Whoever replaces the file that names a set has agreed to replace the set.
        return stem if (stem != path and path.exists()) or self._may_replace(files(stem)) else None

    def save_model(self, model: Model) -> bool:
        """Write a model where the user chooses."""
        if path := self.new_file("Save model", ".model"):
            saving = self._session.jobs.keep(lambda: model.save(path, overwrite=True))
            if not self._succeeds(saving):  # the caller may go on to replace the model
                return False
            self._session.note_saved(model)
            tell_written(path)
        return path is not None

    def may_replace_model(self, but: Model | None = None) -> bool:
        """Offer to save each model that would be lost. What `but` learned lives on."""
        for model in self._session.unsaved_models():
            if but is None or model.digest != but.digest:
                answer = self._choose(
                    f"The model that learned from {len(model.info.trained_on)} images has not "
                    "been saved. Save it before it is replaced?",
                    _BUTTON.Save | _BUTTON.Discard | _BUTTON.Cancel,
                )
                saved = answer == _BUTTON.Save and self.save_model(model)
                if not saved and answer != _BUTTON.Discard:
                    return False
        return True

    def _succeeds(self, future: "Future[Any]") -> bool:
        """Wait for some work, while the window is still drawn."""
        loop = QEventLoop()
        future.add_done_callback(lambda _: self._session.jobs.post(loop.quit))
        loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        return future.exception() is None

    def _choose(
        self, question: str, buttons: QMessageBox.StandardButton
    ) -> QMessageBox.StandardButton:
        box = QMessageBox(QMessageBox.Icon.Question, "Stainsight", question, buttons, self._parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDefaultButton(_BUTTON.Cancel)
        answer = _BUTTON(box.exec())
        box.deleteLater()
        return answer

    def _may_replace(self, paths: Iterable[Path]) -> bool:
        names = [path.name for path in paths if path.exists()]
        return not names or self.confirm(f"Replace {', '.join(names)}?")

    def _typed_name(self, title: str, suffix: str) -> Path | None:
        stem = self._session.current.source.name if self._session.current else "stainsight"
        stem = "".join(letter if letter.isalnum() or letter in " -_." else "_" for letter in stem)
        start = (self._session.export_folder or self._folder()) / f"{stem}{suffix}"
        name, _ = QFileDialog.getSaveFileName(self._parent, title, str(start), f"*{suffix}")
        self._session.export_folder = Path(name).parent if name else self._session.export_folder
        return Path(name) if name else None

    def _folder(self) -> Path:
        """In a project, the one above: a picture that is saved among its images becomes a case."""
        if (project := self._session.study.project) is not None:
            return project.folder.parent
        path = self._session.current.case.file if self._session.current else None
        return path.parent if path else Path()
