import numpy as np
import pytest
from driving import SHIFT
from PIL import Image


@pytest.fixture
def nests(user):
    """Two discs that touch, at 0.5 µm/px."""
    rows, columns = np.indices(user.case.shape)
    inside = [np.hypot(rows - 200, columns - x) < 60 for x in (200, 310)]
    user.case.mpp = 0.5
    user.case.edit(np.where(inside[0] | inside[1], 1, -1))
    user.settle()
    return user


def test_a_drawn_line_gives_a_measure_that_is_drawn_back(nests, tmp_path):
    panel, centre = nests.results, nests.viewer.scene.camera.center
    nests.press(panel.surface)
    assert panel.surface.native.isChecked()
    nests.drag((40, 20), (90, 250), (40, 490), modifiers=SHIFT)
    nests.press(panel.margin)
    nests.drag((300, 20), (300, 250), (300, 490))
    measured = nests.image.scoreboard.measurements
    assert (measured.depth.length, measured.clearance.length) == pytest.approx((110, 20), abs=1)
    assert (nests.viewer.scene.camera.center, panel.margin.native.isChecked()) == (centre, False)
    drawn = nests.layer("measures")
    assert f"depth {measured.depth}" in drawn.text.values
    assert any(np.allclose(path[0, ::-1] + 0.5, measured.depth.start) for path in drawn.data)
    assert str(measured.clearance) in panel.summary.text()
    assert "clearance" in panel.table.rows.columns
    nests.drag((200, 200))
    assert any(words.startswith("diameter 11") for words in drawn.text.values)
    nests.export("A figure…", tmp_path / "figure.png")
    with Image.open(tmp_path / "figure.png") as figure:
        assert figure.width > 1800
    nests.press(panel.clear_lines)
    assert nests.image.scoreboard.measurements.depth is None


def test_the_count_follows_splitting_and_undo(nests):
    def count():
        return nests.image.scoreboard.measurements.image["regions"]

    panel = nests.results
    nests.press(panel.split)
    assert count() == 2
    nests.press(panel.cut)
    nests.drag((200, 100), (200, 250), (200, 400))
    assert count() == 4
    nests.undo()
    nests.undo()
    assert count() == 1
    nests.press(nests.outline.paint)
    nests.tab("Results")
    assert not panel.cut.native.isChecked()
