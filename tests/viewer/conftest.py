import threading

import pytest
from driving import QUICK, User
from napari.utils.notifications import notification_manager

from stainsight.analysis import stages


@pytest.fixture
def notices(monkeypatch):
    """The errors that napari was told to show."""
    seen = []
    monkeypatch.setattr(
        type(notification_manager), "dispatch", lambda _, notice: seen.append(notice)
    )
    return seen


@pytest.fixture
def empty(make_napari_viewer, qtbot, notices, monkeypatch):
    """A user at a real viewer with the dock open. No error may go unread."""
    user = User(make_napari_viewer(show=True), qtbot, notices, monkeypatch)
    user.bench.shared.use_params(QUICK)
    yield user
    user.settle()
    user.bench.close()
    user.settle()
    assert user.errors() == []


@pytest.fixture
def user(empty, field):
    """The same, once the RoIs of a field are found."""
    empty.viewer.add_image(field.rgb, name="field")
    empty.press(empty.tab("RoIs").run)
    return empty


@pytest.fixture
def gate(monkeypatch):
    """Holds a run in the middle until it is opened."""
    entered, opened, original = threading.Event(), threading.Event(), stages.disorder_map

    def held(*arguments):
        entered.set()
        opened.wait(30)
        return original(*arguments)

    monkeypatch.setattr(stages, "disorder_map", held)
    yield entered, opened
    opened.set()
