"""What becomes of a picture's bands and size, with models simple enough to foresee."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from scipy import ndimage
from support import scene

from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import Range
from mi_dask.superres.methods import tiles
from mi_dask.superres.methods.cascade.layers import Cascade
from mi_dask.superres.methods.enlarging import enlarge_picture, enlarge_region
from mi_dask.superres.methods.resample import CUBIC, LANCZOS
from mi_dask.superres.methods.sizes import Size, Stretch
from mi_dask.superres.methods.tiles import whole
from mi_dask.superres.methods.zoom import Zoom

PICTURE = np.dstack([scene(seed, (37, 26)) for seed in range(4)])


@dataclass
class Swapping:
    """Repeats pixels, and swaps red and blue to show which route they took."""

    scale: int
    reach = 2

    def enlarge(self, small):
        return small.repeat(self.scale, 0).repeat(self.scale, 1)

    def enlarge_rgb(self, small):
        assert small.dtype == np.float32
        assert 0 <= small.min() < 0.5 < small.max() <= 1
        return self.enlarge(small[..., ::-1])


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize(("dtype", "black"), [("u1", 0), ("u2", 900), ("i4", -99), ("f4", 5)])
def test_a_model_of_colours_gets_colours_and_no_data(scale, dtype, black):
    picture, model = PICTURE.astype(dtype) + black, Swapping(scale)
    bands = Bands(3, ranges=(Range(black, black + 255),) * 2)
    found = enlarge_picture(model, picture, bands, slice(0, 26), 1)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, model.enlarge(picture[..., [2, 1, 0, 3]]), atol=1e-3)


@dataclass
class Blurring:
    """Gives weight to the very edge of its reach, so that any margin too narrow shows."""

    scale: int
    reach = 3

    def enlarge(self, small):
        blurred = ndimage.convolve(small, np.full((7, 7), 1 / 49), mode="constant")
        return blurred.repeat(self.scale, 0).repeat(self.scale, 1)


def zoom_of(model, shape, scale, offered=(2, 3, 4)):
    size = Size(scale)
    return Zoom(
        tuple(map(model, size.passes(shape, offered))), Stretch.of(shape, size.factor(shape))
    )


def zoomed(picture, bands, scale):
    zoom = zoom_of(Cascade, picture.shape[:2], scale)
    return enlarge_region(zoom, picture, whole(picture.shape), bands, whole(zoom.stretch.large), 1)


@pytest.mark.parametrize(
    ("size", "offered", "passes"),
    [
        (Size(1.5), (2, 3, 4), (2,)),
        (Size(3), (2, 3, 4), (3,)),
        (Size(5), (2, 3, 4), (2, 3)),
        (Size(8), (2, 3, 4), (2, 4)),
        (Size(8), (2,), (2, 2, 2)),
        (Size(8.01), (2,), (2, 2, 2, 2)),
        (Size(1), (1,), (1,)),
        (Size(1.1), (1, 2, 3), (2,)),
        (Size(width=90), (2, 3, 4), (3,)),
        (Size(height=90), (2, 3, 4), (2, 3)),
        (Size(width=30), (2, 3, 4), ()),
        (Size(height=5), (2, 3, 4), ()),
    ],
)
def test_the_fewest_passes_are_taken_that_overshoot_least(size, offered, passes):
    assert size.passes((20, 30), offered) == passes


def test_sides_round_as_the_typed_factor_would():
    assert Stretch.of((10, 50), Size(1.15).factor((10, 50))).large == (12, 58)
    assert Stretch.of((1, 3), Fraction(3, 2)).large == (2, 5)


@pytest.mark.parametrize(
    ("own", "theirs", "shape"), [(LANCZOS, "LANCZOS", (17, 29)), (CUBIC, "BICUBIC", (61, 50))]
)
def test_filters_agree_with_pillow(own, theirs, shape):
    plane = np.float32(PICTURE[..., :1])
    found = own.resample(plane, whole(plane.shape), plane.shape[:2], shape, whole(shape))[..., 0]
    expected = np.array(
        Image.fromarray(plane[..., 0]).resize(shape[::-1], Image.Resampling[theirs])
    )
    np.testing.assert_allclose(found[4:-4, 4:-4], expected[4:-4, 4:-4], atol=1e-3)


@given(
    shape=st.tuples(st.integers(1, 50), st.integers(1, 50)),
    scale=st.sampled_from([1, 1.01, 1.5, 2, 2.7, 4, 5.3, 8]),
    offered=st.sampled_from([(2,), (2, 3, 4)]),
    bands=st.sampled_from([Bands(1), Bands(1, no_data=128), Bands(1, alpha=1)]),
    corner=st.tuples(st.floats(0, 0.99), st.floats(0, 0.99)),
)
def test_a_region_needs_only_its_source_and_has_the_bits_of_the_whole(
    shape, scale, offered, bands, corner
):
    picture = np.float32(np.dstack([scene(0), scene(1) > 128]))[: shape[0], : shape[1]]
    zoom = zoom_of(Blurring, shape, scale, offered)
    expected = enlarge_region(zoom, picture, whole(shape), bands, whole(zoom.stretch.large), 1)
    starts = np.multiply(corner, zoom.stretch.large).astype(int)
    region = tuple(map(slice, starts, np.minimum(starts + 40, zoom.stretch.large)))
    held = zoom.source(region, bands.reach)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "SIDE", 11)
        found = enlarge_region(zoom, picture[held], held, bands, region, 2)
    np.testing.assert_array_equal(found, expected[region], strict=True)


@pytest.mark.parametrize("scale", [1.5, 5.3, 8])
def test_nothing_shifts(scale):
    def ramp(shape):
        rows, columns = ((np.arange(side) + 0.5) / side for side in shape)
        return np.float32(np.add.outer(rows, columns))[..., None]

    found = zoomed(ramp((25, 31)), Bands(1), scale)
    inside = (slice(round(4 * scale), -round(4 * scale)),) * 2
    np.testing.assert_allclose(found[inside], ramp(found.shape[:2])[inside], atol=0.001)


@pytest.mark.parametrize("scale", [1.01, 1.5, 5.3])
def test_hidden_colour_and_holes_never_show(scale):
    disc = np.hypot(*np.mgrid[-20:20, -25:25])[..., None] < 7
    found = zoomed(np.uint8(np.where(disc, [200, 90, 30, 255], [0, 255, 0, 0])), Bands(3, 3), scale)
    np.testing.assert_allclose(found[found[..., 3] > 0, :3] - [200.0, 90, 30], 0, atol=1)
    assert found[..., 3].mean() / 255 == pytest.approx(disc.mean(), rel=0.03)
    found = zoomed(np.uint16(np.where(disc, 900, 7)), Bands(1, no_data=7), scale)
    assert set(np.unique(found)) == {7, 900}
