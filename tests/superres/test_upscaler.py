"""Arrays of any size and with any axes: stacks, lazy arrays and xarray's."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings, strategies as st
from support import scene

from mi_dask import InputError, Upscaler
from mi_dask.blockwise import lazy

# The planes differ in brightness, so that each has its own data range.
STACK = np.uint16([scene(n, (47, 41)) * (1.0 + 9 * n) for n in range(6)]).reshape(2, 3, 41, 47)


@pytest.fixture
def upscaler(cascade):
    return Upscaler(cascade.report.folder, scale=1.5, quality="fast", threads=1)


def test_each_picture_of_a_stack_is_enlarged_as_it_is_alone(upscaler):
    expected = np.array([[upscaler.enlarge(plane) for plane in planes] for planes in STACK])
    assert expected.shape == (2, 3, 62, 71)
    np.testing.assert_array_equal(upscaler.enlarge(STACK), expected, strict=True)
    np.testing.assert_array_equal(upscaler.enlarge(STACK, channel_axis=1), expected)
    turned = upscaler.enlarge(STACK.transpose(2, 0, 3, 1), axes=(0, 2))
    np.testing.assert_array_equal(turned, expected.transpose(2, 0, 3, 1))
    masked = upscaler.enlarge(np.ma.masked_greater(STACK, 255))
    assert masked.mask[1].all()
    assert not masked.mask[0, 0].any()
    film = np.moveaxis(STACK, 1, -1).astype("u1")
    np.testing.assert_array_equal(upscaler.enlarge(film)[1], upscaler.enlarge(film[1]))


@settings(max_examples=8)
@given(
    chunks=st.tuples(st.integers(1, 2), st.integers(2, 3), st.integers(5, 30), st.integers(5, 30)),
    scale=st.sampled_from([1, 1.1, 2.5, 3, 3.3]),
    dtype=st.sampled_from(["u1", ">u2", "f4"]),
)
def test_a_lazy_stack_in_any_chunks_has_the_same_bits(cascade, chunks, scale, dtype):
    stack = STACK[:, :2].astype(dtype)
    upscaler = Upscaler(cascade.report.folder, scale=scale, quality="fast", threads=1)
    found, expected = upscaler.enlarge(da.from_array(stack, chunks)), upscaler.enlarge(stack)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(found.compute(scheduler="sync"), expected)
    assert found.blocks[-1, -1, -1, -1].compute().shape == tuple(one[-1] for one in found.chunks)


def test_a_huge_lazy_picture_is_measured_on_some_chunks(monkeypatch):
    monkeypatch.setattr(lazy, "_SAMPLED_BYTES", 6 * 200)
    stack = da.ones((3, 100, 100, 1), dtype="u2", chunks=(1, 10, 10, 1))
    assert lazy.sum_by_picture(np.size, stack).compute().ravel().tolist() == [600] * 3


@pytest.mark.parametrize("is_lazy", [False, True])
def test_xarray_keeps_its_labels_and_covers_the_same_ground(upscaler, is_lazy):
    y, x = 900 - 10 * (np.arange(41) + 0.5), 50 + 2 * (np.arange(47) + 0.5)
    coordinates = {"y": ("y", y, {"units": "m"}), "x": x, "band": list("rgb"), "time": [7, 9]}
    coordinates["depth"] = ("x", "y"), np.add.outer(x, y)
    coordinates["spatial_ref"] = (), 0, {"GeoTransform": "50 2 0 900 0 -10"}
    small = xr.DataArray(STACK, coordinates, ("time", "band", "y", "x"), "light", {"gain": 3})
    small = small.transpose("x", "time", "y", "band")
    large = upscaler.enlarge(small.chunk(x=20) if is_lazy else small)
    assert isinstance(large.data, da.Array) == is_lazy
    assert (large.dims, large.name, large.attrs) == (small.dims, "light", {"gain": 3})
    assert (large.y.units, large.time.values.tolist()) == ("m", [7, 9])
    np.testing.assert_array_equal(large.sel(time=9, band="g").T, upscaler.enlarge(STACK[1, 1]))
    np.testing.assert_allclose(large.y, 900 - 410 / 62 * (np.arange(62) + 0.5))
    np.testing.assert_allclose(large.x, 50 + 94 / 71 * (np.arange(71) + 0.5))
    np.testing.assert_allclose(large.depth, large.x + large.y)
    transform = np.array(large.spatial_ref.GeoTransform.split(), float)
    np.testing.assert_allclose(transform, [50, 94 / 71, 0, 900, 0, -410 / 62])


def test_xarray_names_its_axes_and_its_holes(upscaler):
    values = np.where(STACK[0, :2] > 128, 500, -9).astype("i2")
    small = xr.DataArray(values, dims=("a", "b", "c"), attrs={"_FillValue": -9})
    assert set(np.unique(upscaler.enlarge(small, axes=("b", "c")))) == {-9, 500}
    with pytest.raises(InputError, match="no dimension 'y'"):
        upscaler.enlarge(small, axes=("y", "c"))
    with pytest.raises(InputError, match="no rows and columns"):
        upscaler.enlarge(small, axes=(1, -2))


@pytest.mark.parametrize(
    "size",
    [{"scale": 0.9}, {"scale": "2"}, {"width": 2.5}, {"scale": 2, "height": 9}, {"scale": 1}],
)
def test_sizes_that_cannot_work_are_refused(size):
    with pytest.raises(InputError):
        Upscaler(**size)
