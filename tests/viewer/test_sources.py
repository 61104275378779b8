"""Colour is found along any axis or in three layers, and results lie over it."""

import dask.array
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image
from napari.layers.utils.stack_utils import split_rgb
from napari.utils import Colormap

import stainsight as ss
from stainsight.napari.source import Source, colour_images, is_colour, tissue_images

PRIMARIES = ["red", "green", "blue"]
FORMS = {
    "plain": lambda stack: stack,
    "dask": dask.array.from_array,
    "multiscale": lambda stack: [stack, dask.array.from_array(stack[..., ::2, ::2])],
}


@pytest.fixture
def viewer():
    return ViewerModel()


@pytest.fixture
def rgb(field):
    return field.rgb[:96, :128]


def pixels(source):
    loaded = source.load()
    return loaded.read(loaded.grid) if isinstance(loaded, ss.Slide) else loaded


def stack_of(rgb, leading, channel):
    """White but for the last plane."""
    stack = np.full((*leading, *rgb.shape[:2]), 255, np.uint8)
    last = [slice(None) if axis == channel else -1 for axis in range(len(leading))]
    stack[*last] = np.moveaxis(rgb, -1, 0)
    return stack


def go_to_last_plane(viewer):
    for axis in range(viewer.dims.ndim - 2):
        viewer.dims.set_point(axis, viewer.dims.range[axis].stop)


def add_result(viewer, source):
    grid = ss.Grid(source.shape).scaled(2)
    ones = np.ones(grid.shape, np.uint8)[(None,) * len(source.plane)]
    return viewer.add_labels(ones, **source.placement(grid))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("leading", "channel", "labels"),
    [
        ((3,), 0, None),
        ((1, 3, 1), 1, None),
        ((2, 3, 5), 1, None),
        ((3, 5), 0, None),
        ((2, 3), 1, None),
        ((3, 3, 3), 1, "TCZYX"),
        ((3, 3), 0, ("channel", "z", "y", "x")),
    ],
)
def test_a_channel_axis_is_colour_and_results_show_with_each_channel(
    viewer, rgb, form, leading, channel, labels
):
    ndim = len(leading) + 2
    layer = viewer.add_image(
        FORMS[form](stack_of(rgb, leading, channel)),
        scale=[*[2] * len(leading), 0.5, 0.5],
        translate=[4] * ndim,
        units=["µm"] * ndim,
        axis_labels=labels and tuple(labels),
    )
    go_to_last_plane(viewer)
    source, sliders = Source.in_view(layer, viewer), viewer.dims.nsteps[:-2]
    assert colour_images([layer]) == [layer]
    assert (source.shape, source.mpp()[0]) == (rgb.shape[:2], 0.5)
    np.testing.assert_array_equal(pixels(source), rgb)
    result = add_result(viewer, source)
    assert viewer.dims.nsteps[:-2] == sliders
    np.testing.assert_allclose(source.indices((5, 6), ss.Grid(source.shape)), [(2, 4)])
    for step in range(3):
        viewer.dims.set_current_step(channel, step)
        assert Source.in_view(layer, viewer) == source
        assert result.get_value((*viewer.dims.point[:-2], 9, 9), world=True) == 1
    for axis in (axis for axis, length in enumerate(leading) if length > 1 and axis != channel):
        go_to_last_plane(viewer)
        viewer.dims.set_current_step(axis, 0)
        assert Source.in_view(layer, viewer) != source
        assert not result.get_value((*viewer.dims.point[:-2], 9, 9), world=True)


def test_a_pyramid_may_have_fewer_planes_at_a_coarser_level(viewer, rgb):
    stack = stack_of(rgb, (3, 8), 0)
    layer = viewer.add_image([stack, stack[:, 1::2, ::2, ::2]])
    go_to_last_plane(viewer)
    np.testing.assert_array_equal(Source.in_view(layer, viewer).load().stored[1][:], rgb[::2, ::2])


@pytest.mark.parametrize(
    ("leading", "labels"),
    [
        ((40,), None),
        ((1, 1, 40), None),
        ((4, 40), None),
        ((3, 3), None),
        ((3,), "ZYX"),
        ((3, 1, 1), "TCZYX"),
        ((1, 2, 3), "tczyx"),
    ],
)
def test_a_grey_or_doubtful_stack_is_not_colour(leading, labels):
    stack = np.zeros((*leading, 40, 50), np.uint8)
    assert not is_colour(Image(stack, axis_labels=labels and tuple(labels)))


def test_a_split_image_is_one_source(viewer, rgb):
    trio = [viewer.add_layer(layer) for layer in split_rgb(Image(rgb, scale=(2, 2), rotate=30))]
    (source,) = {Source.in_view(layer, viewer) for layer in trio}
    assert (source.layer, source.layers, source.plane) == (trio[0], tuple(trio), ())
    np.testing.assert_array_equal(source.load(), rgb)
    viewer.layers.reverse()
    assert Source.in_view(trio[2], viewer) == source
    assert colour_images(viewer.layers) == tissue_images(viewer.layers) == trio[:1]
    trio[1].translate = (5, 5)
    assert colour_images(viewer.layers) == []
    assert Source.in_view(trio[0], viewer).layers == (trio[0],)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("leading", [(3,), (3, 3), (3, 1, 2)])
def test_the_channels_of_a_stack_are_one_source_at_the_plane_in_view(viewer, rgb, form, leading):
    colormaps = [Colormap([(0, 0, 0), colour], name=str(colour)) for colour in np.eye(3)]
    data = FORMS[form](stack_of(rgb, leading, 0))
    trio = viewer.add_image(data, channel_axis=0, colormap=colormaps)
    go_to_last_plane(viewer)
    source = Source.in_view(trio[1], viewer)
    assert colour_images(viewer.layers) == trio[:1]
    np.testing.assert_array_equal(pixels(source), rgb)
    assert add_result(viewer, source).get_value((*viewer.dims.point[:-2], 9, 9), world=True) == 1


def test_split_images_in_one_place_are_not_mixed(viewer, rgb):
    first, second, mask = (
        viewer.add_image(image, channel_axis=2, colormap=PRIMARIES)
        for image in (rgb, rgb[::-1], rgb & 128)
    )
    whole = viewer.add_image(rgb)
    assert colour_images(viewer.layers) == [first[0], second[0], mask[0], whole]
    assert tissue_images(viewer.layers) == [first[0], second[0], whole]
    viewer.layers.remove(first[0])
    assert Source.in_view(first[1], viewer).layers == (first[1],)
    np.testing.assert_array_equal(Source.in_view(second[2], viewer).load(), rgb[::-1])


@pytest.mark.parametrize("multiscale", [False, True])
def test_interleaved_colour_loads_as_before(viewer, rgb, multiscale):
    stack = np.stack([rgb[::-1], rgb])
    layer = viewer.add_image([stack, stack[:, ::2, ::2]] if multiscale else stack)
    go_to_last_plane(viewer)
    np.testing.assert_array_equal(pixels(Source.in_view(layer, viewer)), rgb)
    np.testing.assert_array_equal(Source(Image(rgb[:20, :24])).load(), rgb[:20, :24])
