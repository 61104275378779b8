"""Sets of files are replaced whole, whatever goes wrong and whoever else is writing."""

import errno
import shutil
import threading
from pathlib import Path

import pytest

import stainsight as ss
from stainsight.io.atomic import finish_staging, staging
from stainsight.io.locks import locked

OLD = {"a.csv": "old", "a.json": "old", "a.crops/1": "old", "a.crops/2": "old", "a.map": "old"}
NEW = {"a.csv": "new", "a.json": "new", "a.crops/1": "new", "a.tif": "new"}


def write(folder, contents):
    stale = [folder / "a.crops", folder / "a.map"]
    with staging(folder / "a", overwrite=True, replaces=stale) as draft:
        for name, text in contents.items():
            (draft.parent / name).parent.mkdir(exist_ok=True)
            (draft.parent / name).write_text(text)


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_no_stale_file_is_left(tmp_path):
    write(tmp_path, OLD)
    write(tmp_path, NEW)
    assert read(tmp_path) == NEW
    write(tmp_path, {"a.csv": "last"})
    assert not (tmp_path / "a.crops").exists()


@pytest.mark.parametrize("in_use", OLD)
def test_a_file_that_is_open_on_windows_keeps_the_whole_old_set(tmp_path, monkeypatch, in_use):
    def replace(source, destination, replace=Path.replace):
        if tmp_path / in_use in (source, destination):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    write(tmp_path, OLD)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(ss.StainsightError, match="open in another program") as caught:
        write(tmp_path, NEW)
    assert str(tmp_path / in_use) in str(caught.value)
    assert read(tmp_path) == OLD


def test_a_move_that_was_killed_at_any_step_is_completed(tmp_path, monkeypatch):
    out, crashes = tmp_path / "out", []

    def replace(source, destination, replace=Path.replace):
        crashes.append(shutil.copytree(out, tmp_path / f"crash{len(crashes)}"))
        return replace(source, destination)

    write(out, OLD)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        write(out, NEW)
    for folder in crashes:
        finish_staging(folder / "a")
        assert read(folder) == NEW or set(read(folder).values()) == {"old"}
    assert read(crashes[0]) == OLD
    assert read(crashes[-1]) == NEW


def test_a_lock_has_one_holder_and_leaves_no_file(tmp_path):
    count = tmp_path / "count"

    def add():
        for _ in range(25):
            with locked(tmp_path / "lock"):
                count.write_text(str(int(count.read_text()) + 1))

    count.write_text("0")
    threads = [threading.Thread(target=add) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert read(tmp_path) == {"count": "100"}
