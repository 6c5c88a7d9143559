"""What becomes of a picture's bands and size, with models simple enough to foresee."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import scene

from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import Range
from mi_dask.superres.methods.enlarging import enlarge_picture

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
