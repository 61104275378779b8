"""Unsaved work, kept where a crash cannot take it.

Each open case writes a file of its own and holds a lock beside it. The system frees the lock when
the program ends, however it ends, so a file whose lock is free was left behind.
"""

import os
import threading
import time
import uuid
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from stainsight.core.errors import StainsightError
from stainsight.core.image import same_image
from stainsight.io.stored import model_named_in
from stainsight.project.state import CaseState
from stainsight.project.work_file import MODELS, WORK_SUFFIX, keep_model, save_work

if TYPE_CHECKING:
    from filelock import BaseFileLock

DELAY_SECONDS = 0.5
# Another program may have written a model, and not yet the work that names it.
_MODEL_GRACE_SECONDS = 3600


def autosave_folder() -> Path:
    """The user's state folder, unless `STAINSIGHT_AUTOSAVE` names another."""
    return Path(os.environ.get("STAINSIGHT_AUTOSAVE") or user_state_path("stainsight") / "autosave")


class Autosave:
    """Keeps what `pending` returns in one file, or no file while that is None.

    It writes on a thread of its own, and tells `failed` once if that stops working.
    """

    def __init__(
        self, folder: Path, pending: Callable[[], CaseState | None], failed: Callable[[str], None]
    ) -> None:
        self.folder, self._pending, self._failed = folder, pending, failed
        self._path: Path | None = None
        self._claim: BaseFileLock | None = None
        self._timer: threading.Timer | None = None
        self._writing = threading.Lock()
        self._failing = False

    def soon(self) -> None:
        """Write shortly. The timer is never put back, so steady painting is saved too."""
        if self._timer is None:
            self._timer = threading.Timer(DELAY_SECONDS, self.flush)
            self._timer.start()

    def flush(self) -> bool:
        """Write now, and say whether that worked."""
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
        with self._writing:
            try:
                self._write(self._pending())
            except (StainsightError, OSError) as error:
                if not self._failing:
                    self._failed(
                        f"Your edits cannot be autosaved in {self.folder} ({error}). Save your "
                        "work yourself, or name another folder in STAINSIGHT_AUTOSAVE."
                    )
                self._failing = True
            else:
                self._failing = False
        return not self._failing

    def close(self) -> None:
        """Write, and leave the file for whoever opens the image next."""
        self.flush()
        with self._writing:
            self._pending = lambda: None  # for a timer that has already fired
            self._let_go()

    def _write(self, work: CaseState | None) -> None:
        if work is None:
            if self._path is not None:
                self._path.unlink(missing_ok=True)
            self._let_go()
            return
        if self._path is None:
            path = self.folder / f"{work.image}-{uuid.uuid4().hex[:8]}{WORK_SUFFIX}"
            self.folder.mkdir(parents=True, exist_ok=True)
            claim = _lock(path)
            claim.acquire()
            self._path, self._claim = path, claim
            with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
                _drop_unused_models(self.folder)
        keep_model(work.model, self.folder / MODELS)
        save_work(work, self._path, overwrite=True, with_model=False)

    def _let_go(self) -> None:
        if self._claim is not None:
            _release(self._claim)
        self._path = self._claim = None


def left_over(folder: Path, fingerprint: str) -> list[Path]:
    """The autosaves of an image that no open case is writing, oldest first."""
    written = {}
    with suppress(OSError):
        saved = folder.glob(f"*-*{WORK_SUFFIX}")
        for path in (path for path in saved if same_image(path.name.split("-")[0], fingerprint)):
            with suppress(OSError):  # it is in use, or another viewer has just taken it
                claim = _lock(path)
                claim.acquire()
                _release(claim)
                written[path] = path.stat().st_mtime
    return sorted(written, key=written.__getitem__)


def discard(path: Path) -> None:
    """Delete an autosave that was left over."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StainsightError(f"{path}: Cannot delete: {error.strerror}.") from error


def _lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import

    return FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)


def _release(claim: "BaseFileLock") -> None:
    claim.release()
    with suppress(OSError):
        Path(claim.lock_file).unlink()


def _drop_unused_models(folder: Path) -> None:
    models = list((folder / MODELS).glob("*.model"))
    used = {model_named_in(path) for path in folder.glob(f"*{WORK_SUFFIX}") if models}
    for path in models:
        if path.stem not in used and time.time() - path.stat().st_mtime > _MODEL_GRACE_SECONDS:
            path.unlink()
