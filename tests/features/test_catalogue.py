import numpy as np
import pytest
from scipy import fft
from skimage import data as photographs
from skimage.feature import hog

from mi_dask.features import gist, lbp, sift
from mi_dask.features.catalogue import Recipe
from mi_dask.features.gradients import cell_histograms
from mi_dask.features.picture import Picture
from mi_dask.numeric import unit_rows

WIDTHS = {"gist": 20, "phog": 40, "lbp": 59, "colour": 196, "hog": 8100, "sift-llc": 21_504}
WIDTHS |= {"gist320": 320, "gist512": 512, "phog168": 168, "lbp177": 177, "ltp177": 177}
CODEBOOK = unit_rows(np.random.default_rng(0).random((1024, 128), np.float32))


def picture(pixels):
    return Picture(np.atleast_3d(pixels / 255).astype(np.float32))


def row(name, pixels):
    return Recipe(name, CODEBOOK if name == "sift-llc" else None).extract([picture(pixels)])[0]


@pytest.mark.parametrize(("name", "width"), WIDTHS.items())
@pytest.mark.parametrize("shape", [(1, 1), (2, 300, 3), (40, 40)])
def test_blank_and_tiny_images_give_finite_rows(name, width, shape):
    values = row(name, np.full(shape, 90))
    assert values.shape == (width,) == (Recipe(name).usual_width,)
    assert np.isfinite(values).all()
    assert values.min() >= 0


@pytest.mark.parametrize("name", WIDTHS)
def test_a_smaller_copy_is_nearer_than_another_photograph(name):
    cat, other = photographs.chelsea(), photographs.coffee()
    whole, smaller, far = (row(name, p) for p in (cat, cat[1:, 1:][:-1, :-1], other))
    assert np.linalg.norm(whole - smaller) < 0.8 * np.linalg.norm(whole - far)


def test_hog_is_scikit_images():
    grey = np.random.default_rng(0).uniform(0, 255, (256, 256))
    expected = hog(grey / 255, pixels_per_cell=(16, 16), cells_per_block=(2, 2))
    np.testing.assert_allclose(row("hog", grey), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("down", "across", "orientation"), [(0, 1, 0), (0, -1, 0), (1, 0, 4), (-1, 0, 4)]
)
def test_gradients_along_the_axes_have_one_bin_whatever_their_sign(down, across, orientation):
    y, x = np.mgrid[:20, :20]
    (cell,) = cell_histograms((down * y + across * x).astype(np.float32), 1, 1, 8)[0]
    assert np.flatnonzero(cell).tolist() == [orientation]


def test_lbp_counts_uniform_patterns():
    grey = np.random.default_rng(0).permutation(900).reshape(30, 30).astype(np.float32)
    ring = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    bits = np.array([grey[y : y + 28, x : x + 28] >= grey[1:-1, 1:-1] for y, x in ring])
    changes = (bits != np.roll(bits, 1, axis=0)).sum(axis=0)
    fractions = lbp.histogram(grey, 0)
    assert fractions[[0, 57, 58]] == pytest.approx(
        [(~bits).all(0).mean(), bits.all(0).mean(), (changes > 2).mean()]
    )


def test_gist_equals_filtering_at_full_size():
    cat = picture(photographs.chelsea())
    spectrum = gist._spectrum(cat.grey(112, 112))
    down, across = np.meshgrid(*[fft.fftfreq(128)] * 2, indexing="ij")
    expected = []
    for scale, count in enumerate((8, 8, 4)):
        for angle in np.pi * np.arange(count) / count:
            turn = (np.arctan2(down, across) - angle + np.pi) % (2 * np.pi) - np.pi
            radial = 3.5 * (np.hypot(down, across) / (0.3 / 1.85**scale) - 1) ** 2
            band = np.exp(-radial - 2 * np.pi * (count / 8) ** 2 * turn**2)
            expected.append(np.abs(fft.ifft2(spectrum * band, norm="forward"))[8:-8, 8:-8].mean())
    np.testing.assert_allclose(gist.gist(cat), expected, rtol=0.15)


def test_sift_describes_a_ramp_by_its_direction():
    descriptors, centres = sift.dense_sift(np.tile(np.arange(64, dtype="f4") / 30, (40, 1)), 8)
    assert (descriptors.reshape(len(centres), 16, 8).argmax(axis=2) == 0).all()
    np.testing.assert_allclose(centres.mean(axis=0), 0.5)


def test_the_pyramid_takes_each_regions_maximum():
    pooled = sift.max_pyramid(np.arange(16).reshape(4, 4, 1))
    assert pooled.tolist() == [15, 5, 7, 13, 15, *range(16)]
