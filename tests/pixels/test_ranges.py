"""The unit of the samples changes nothing."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support import psnr, scene

from mi_dask import InputError, Upscaler
from mi_dask.inputs.images.viewing import lumas_of, picture_of
from mi_dask.pixels.ranges import Extremes
from mi_dask.settings.fields import read_data_range
from mi_dask.superres.methods.resize import shrink

# Each one's sample type, and the values of black and white.
USUAL = [("u2", 0, 1023), ("u2", 0, 4095), ("i2", 0, 10_000), ("u2", 0, 65535), ("f4", 0, 255)]
USUAL += [("f2", 0, 1), ("f8", 0, 4095), ("i4", 0, 16383), ("u2", 0, 2047), ("f4", 0, 100)]
ODD = [("u2", 0, 1500), ("i2", -1024, 3071), ("u2", 29_000, 31_000), ("f4", 273, 300)]
ODD += [("f4", 0, 300), ("u2", 0, 5000), ("u2", 2000, 2600)]
ODD += [("f4", 0, 2e6), ("f4", 0, 1e-20), ("f8", 1e9, 1e9 + 1), ("u4", 0, 2**32 - 1)]


def in_unit(values, dtype, black, white):
    scaled = black + np.asarray(values, float) / 255 * (white - black)
    return (scaled if dtype[0] == "f" else scaled.round()).astype(dtype)


@pytest.mark.parametrize("unit", USUAL + ODD)
def test_enlarging_is_as_good_in_any_unit(cascade, unit):
    upscaler, small = Upscaler(cascade.report.folder), shrink(scene(9), 3).clip(0, 255)
    expected = psnr(255 * upscaler.enlarge(small / 255, data_range=1), scene(9))
    large, (dtype, black, white) = upscaler.enlarge(in_unit(small, *unit)), unit
    assert large.dtype == dtype
    found = psnr((large.astype(float) - black) * (255 / (white - black)), scene(9))
    assert found == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("unit", USUAL + ODD)
def test_pictures_and_luma_are_alike_in_any_unit(tmp_path, unit):
    values = scene(0).copy()
    if unit in ODD:  # nothing but the samples can tell such a range
        values[0:4, 0:4], values[4:8, 0:4] = 0, 255
    tifffile.imwrite(tmp_path / "a.tif", in_unit(values, *unit))
    viewed, (luma,) = picture_of((tmp_path / "a.tif").read_bytes()), lumas_of(tmp_path / "a.tif")
    if unit == ("u2", 0, 1500):  # it passes for a rather dark picture in 11 bits
        values = values * (1500 / 2047)
    np.testing.assert_allclose(viewed.pixels[..., 0], values / 255, atol=1e-3)
    np.testing.assert_allclose(luma.read(slice(0, 84)), values / 255, atol=1e-3)
    assert viewed.found == luma.found


def test_hot_pixels_and_holes_set_no_range(tmp_path):
    values = in_unit(scene(0), "f4", 0, 4095)
    values[3, 3:6], values[10:20], values[30:40, :9] = 65535, np.nan, -9999
    tifffile.imwrite(tmp_path / "a.tif", values)
    viewed, (luma,) = picture_of((tmp_path / "a.tif").read_bytes()), lumas_of(tmp_path / "a.tif")
    assert viewed.found == luma.found == "0 to 4095"
    assert not viewed.pixels[10:20].any()
    np.testing.assert_array_equal(*luma.read(slice(0, 84))[9:11])


def test_the_planes_of_a_stack_share_a_range_and_8_bits_need_none(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", [in_unit(scene(0), "u2", 0, top) for top in (200, 4095)])
    assert [luma.found for luma in lumas_of(tmp_path / "a.tif")] == ["0 to 4095"] * 2
    Image.fromarray(scene(0) // 16).save(tmp_path / "a.png")
    assert picture_of((tmp_path / "a.png").read_bytes()).pixels.max() < 1 / 16


@given(
    arrays("u2", st.tuples(st.integers(2, 30), st.integers(1, 30), st.just(2))), st.integers(0, 29)
)
def test_the_extremes_of_parts_add_up(values, cut):
    whole = Extremes.of(values, None, 30_000)
    first, second = (Extremes.of(part, None, 30_000) for part in np.split(values, [cut]))
    for channel, tails in enumerate((first + second).tails):
        ordered = np.sort(values[..., channel], axis=None)
        expected = ordered if len(ordered) <= 22 else np.r_[ordered[:11], ordered[-11:]]
        np.testing.assert_array_equal(tails, expected)
    assert whole.range_of(slice(2), "tight").span > 0


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("count", [2, 4, 6])
def test_channels_are_data_unless_said_otherwise(cascade, axis, count):
    upscaler = Upscaler(cascade.report.folder, quality="fast")
    planes = [scene(seed, (30, 28)) * np.float32(7.0**seed) for seed in range(count)]
    planes[1][3:9, 5] = np.nan
    expected = np.stack([upscaler.enlarge(plane) for plane in planes], axis)
    found = upscaler.enlarge(np.stack(planes, axis), channel_axis=axis)
    np.testing.assert_array_equal(found, expected, strict=True)
    lazy = upscaler.enlarge(da.from_array(np.stack(planes, axis), 19), channel_axis=axis)
    np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["u2", "f8"])
@pytest.mark.parametrize("chunks", [40, -1])
def test_a_lazy_plane_finds_the_range_of_the_whole(cascade, dtype, chunks):
    upscaler, plane = Upscaler(cascade.report.folder), in_unit(scene(0), dtype, 0, 700)
    lazy = upscaler.enlarge(da.from_array(plane, chunks))
    np.testing.assert_allclose(lazy.compute(), upscaler.enlarge(plane), atol=1)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_masked_array_keeps_its_mask(cascade, dtype):
    hidden = scene(0) > 128
    large = Upscaler(cascade.report.folder).enlarge(
        np.ma.array(np.where(hidden, 0, 90), dtype, mask=hidden)
    )
    np.testing.assert_array_equal(large.mask, hidden.repeat(3, axis=0).repeat(3, axis=1))
    np.testing.assert_allclose(large.compressed(), 90, atol=0.01)
    assert large.dtype == dtype


def test_alpha_is_said(cascade):
    upscaler, edge = Upscaler(cascade.report.folder), np.float32(scene(0) > 128)
    assert upscaler.enlarge(np.dstack([edge, edge]), alpha=True)[..., 1].max() == 1
    assert upscaler.enlarge(np.dstack([edge, edge]))[..., 1].max() > 1


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("4095", (0, 4095)),
        ("-1024:3071", (-1024, 3071)),
        ("0-1e-3", (0, 1e-3)),
        ("-5 to -1", (-5, -1)),
    ],
)
def test_a_range_reads_as_people_type_it(typed, meant):
    assert read_data_range(typed) == meant


@pytest.mark.parametrize("typed", ["0", "5:5", "nan", "1:2:3", "white"])
def test_what_is_no_range_is_refused(typed):
    with pytest.raises(InputError, match="not a data range"):
        read_data_range(typed)
