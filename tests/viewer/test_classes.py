import numpy as np
import pytest
from making import deepest, dice, save
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

import stainsight as ss
from stainsight.napari import writer


@pytest.fixture
def tissues(field):
    """1 is tumour, and 2 stroma."""
    stroma = ~field.tumour & (field.concentrations.sum(0) > 0.03)
    return (field.tumour + 2 * stroma).astype(np.uint8)


@pytest.fixture
def two(user, tissues):
    """A user who has named two classes, and stroked an example of each."""
    panel = user.outline
    user.choose(panel.classes.menu, "Rename", text="tumour")
    user.choose(panel.classes.menu, "Add a class", text="<b>stroma")
    user.press(panel.hint_in)
    for number in (2, 1):
        user.key(str(number))
        row, column = deepest(tissues == number)
        user.drag((row, column - 12), (row, column + 12))
    return user


def colour_at(user, point):
    layer = user.image.rois
    return QColor.fromRgbF(*layer.get_color(layer.labels[point])[:3]).name()


def test_classes_are_hinted_painted_reviewed_and_exported(two, tissues, tmp_path, monkeypatch):
    user, panel, case = two, two.outline, two.case
    nest, stroma = deepest(tissues == 1), deepest(tissues == 2)
    assert (case.hints[nest], case.hints[stroma], panel.hint_in.text) == (1, 2, "Hint: tumour")
    assert min(dice(case.class_map == k, tissues == k) for k in (1, 2)) > 0.7
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#102030"))
    user.choose(panel.classes.menu, "Colour")
    assert (colour_at(user, nest), colour_at(user, stroma)) == ("#102030", case.legend[1].colour)
    user.press(panel.paint)
    panel.classes.list.setCurrentRow(1)
    for point in (nest, (15, 15)):
        user.drag(point)
        assert (case.class_map[point], colour_at(user, point)) == (2, case.legend[1].colour)
    user.undo()
    user.undo()
    user.key("1")
    user.press(panel.by_class)
    user.key("S")
    user.key("N")
    region = case.labels == user.image.review.region
    assert set(case.class_map[region]) == {1}
    assert ", tumour. " in panel.tip.text()
    user.key("2")
    user.key("C")
    assert set(case.edits[region]) == {2}
    writer.write_labels(str(tmp_path / "a.geojson"), *user.image.rois.as_layer_data_tuple()[:2])
    user.export("Outlines", tmp_path / "b.geojson")
    for name in "ab":
        drawn = ss.read_annotations(tmp_path / f"{name}.geojson").select("<b>stroma")
        np.testing.assert_array_equal(drawn.rasterize(case.shape), case.class_map == 2)


def test_a_model_carries_classes_and_a_deletion_asks_and_is_undone(two, fields):
    user, panel, case = two, two.outline, two.case
    case.add_class("fat")
    user.press(user.cases.learning.learn)
    assert "no example of fat" in user.errors("info")[0]
    case.remove_class("fat")
    user.settle()
    before, hints = case.class_map, case.hints
    user.key("2")
    user.choose(panel.classes.menu, "Delete")
    assert "and from the model" in user.questions[0]
    assert len(case.classes) == 2
    user.choose(panel.classes.menu, "Delete", answer="Yes")
    assert (case.classes, case.model.classes, case.hints.max()) == (("tumour",), ("tumour",), 1)
    user.press(panel.undo)
    np.testing.assert_array_equal(case.hints, hints)
    np.testing.assert_array_equal(case.class_map, before)
    user.viewer.add_image(fields[0].rgb)
    user.find()
    assert user.case.classes == user.case.model.classes == ("tumour", "<b>stroma")
    assert dice(user.case.class_map == 1, fields[0].tumour) > 0.6


def test_a_mask_of_several_classes_trains_and_sweeps_them(user, tissues):
    panel = user.cases.learning
    user.viewer.add_labels(tissues)
    user.press(panel.learn, answer="Yes")
    assert "several classes" in user.errors()[0]
    panel.counted.value = "2=stroma, 1=tumour"
    user.press(panel.learn, answer="Yes")
    assert user.case.classes == ("tumour", "stroma")
    assert dice(user.case.class_map == 1, tissues == 1) > 0.8
    user.press(user.explore.sweep.run)
    np.testing.assert_array_equal(user.layer("sweep").data[4], user.case.class_map)
    user.viewer.dims.set_point(0, 2)
    assert user.viewer.dims.axis_labels[0] == "Threshold"
    assert user.explore.sweep.view.position.text().startswith("Threshold 0.3.")


def test_anyones_outlines_become_the_editable_result(user, tissues, tmp_path):
    panel, before = user.outline, user.mask
    mask = save(tmp_path / "m.png", tissues[::2, ::2])
    user.choose(panel.take_over, "A file", path=mask, text="1=nest", option=1)
    assert user.case.classes == ("nest",)
    user.slide("threshold", 0.9)
    np.testing.assert_array_equal(user.mask[::2, ::2], tissues[::2, ::2] == 1)
    user.undo()
    user.slide("threshold", 0.5)
    np.testing.assert_array_equal(user.mask, before)
    ss.write_geojson(tmp_path / "m.geojson", tissues == 2)
    user.choose(panel.take_over, "A file", path=tmp_path / "m.geojson")
    np.testing.assert_array_equal(user.mask, tissues == 2)


def test_the_list_starts_from_a_file_or_the_built_in_classes(user, tissues, tmp_path):
    classes = user.outline.classes
    user.choose(classes.menu, "Add the built-in")
    assert user.case.classes == ss.TISSUE_CLASSES[:-1]
    user.choose(classes.menu, "Add the classes", path=save(tmp_path / "m.png", tissues))
    assert user.case.classes[-2:] == ("1", "2")
    user.choose(classes.menu, "Add a class", text="Tumour")
    assert "Two classes" in user.errors()[0]
    assert classes.list.count() == len(user.case.classes)
