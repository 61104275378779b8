import threading

import pytest
from driving import PLUGIN, User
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
def visitor(make_napari_viewer, npe2pm, qtbot, notices, monkeypatch):
    """A user at a real viewer that has the plugin in its menus. No error may go unread."""
    npe2pm.register("napari")
    npe2pm.register(PLUGIN)
    viewer = make_napari_viewer(show=True)
    user = User(viewer, qtbot, notices, monkeypatch)
    yield user
    user.settle()
    assert user.errors() == []


@pytest.fixture
def empty(visitor):
    """The same, with the workbench open."""
    visitor.open_dock()
    yield visitor
    visitor.settle()
    visitor.session.close()


@pytest.fixture
def user(empty, field):
    """The same, once the RoIs of a field are found."""
    empty.viewer.add_image(field.rgb, name="field")
    empty.find()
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
