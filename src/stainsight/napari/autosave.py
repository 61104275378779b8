"""Unsaved work, kept where a crash cannot take it."""

import os
import threading
import uuid
from pathlib import Path

from platformdirs import user_state_path

from stainsight.workflows.work import WORK_SUFFIX, Work


def autosave_folder() -> Path:
    """The user's state folder, unless `STAINSIGHT_AUTOSAVE` names another."""
    return Path(os.environ.get("STAINSIGHT_AUTOSAVE") or user_state_path("stainsight") / "autosave")


class Autosave:
    """One open image's file. Its name is new, so work that was left earlier is never replaced."""

    def __init__(self, image: str) -> None:
        folder = autosave_folder()
        self.left_earlier = sorted(folder.glob(f"{image}-*{WORK_SUFFIX}"), key=os.path.getmtime)
        self._path = folder / f"{image}-{uuid.uuid4().hex[:8]}{WORK_SUFFIX}"
        self._lock = threading.Lock()
        self._revision = 0

    def write(self, work: Work | None, revision: int) -> None:
        """Keep `work`, or with None nothing. A late write of an older revision is dropped."""
        with self._lock:
            if revision < self._revision:
                return
            self._revision = revision
            if work is None:
                self._path.unlink(missing_ok=True)
            else:
                work.save(self._path, overwrite=True)
