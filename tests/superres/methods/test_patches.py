import numpy as np
import pytest
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import scene

from mi_dask.superres.methods import patches, quality
from mi_dask.superres.methods.jor.sampling import View
from mi_dask.superres.methods.resize import enlarge_bicubic, resize, shrink
from mi_dask.superres.methods.tiles import tiles_of

SCALES = [2, 3, 4]


def matlab_matrix(before, after):
    """imresize's weights along one axis, written out from its definition."""
    stretch = max(before / after, 1)
    taps = np.arange(-20, before + 20)
    x = np.abs((np.arange(after)[:, None] + 0.5) * before / after - 0.5 - taps) / stretch
    near, far = 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
    weights = np.where(x <= 1, near, np.where(x < 2, far, 0))
    mirrored = np.pad(np.eye(before), ((20, 20), (0, 0)), mode="symmetric")
    return weights / weights.sum(axis=1, keepdims=True) @ mirrored


@pytest.mark.parametrize("shape", [(8, 12), (6, 9), (72, 108), (23, 35), (1, 1)])
def test_resizing_is_matlabs_up_to_the_border(shape):
    before = (4, 4) if shape == (1, 1) else (24, 36)
    image = np.random.default_rng(0).random(before)
    expected = matlab_matrix(before[0], shape[0]) @ image @ matlab_matrix(before[1], shape[1]).T
    np.testing.assert_allclose(resize(image, *shape), expected, atol=1e-5)


def test_the_window_map_equals_filtering_the_enlargement():
    small = np.random.default_rng(0).random((12, 12))
    large = enlarge_bicubic(small, 3).astype(float)
    filters = [np.array([-1.0, 0, 0, 1]), np.array([1, 0, 0, -2, 0, 0, 1]) / 2]
    filtered = [
        ndimage.correlate1d(large, taps, axis=axis, origin=-(len(taps) % 2 == 0))
        for taps in filters
        for axis in (1, 0)
    ]
    expected = np.concatenate([patches.blocks_of(image, 3)[4, 5].ravel() for image in filtered])
    window = patches.windows_of(small)[4, 5].ravel()
    np.testing.assert_allclose(window @ patches.window_maps(3).derivatives, expected, atol=1e-5)


@pytest.mark.parametrize("scale", SCALES)
def test_true_residuals_rebuild_the_image(scale):
    large = scene(0) / np.float32(255)
    small = shrink(large, scale)
    windows, blocks = patches.windows_of(small), patches.blocks_of(large, scale)
    residuals = patches.residuals_of(np.concatenate(windows), np.concatenate(blocks), scale)
    detail = patches.average_blocks(residuals.reshape(*windows.shape[:2], -1), scale)
    np.testing.assert_allclose(enlarge_bicubic(small, scale) + detail, large, atol=1e-5)


def test_a_view_yields_each_patch_of_each_orientation_once():
    image = np.random.default_rng(0).random((24, 30)).astype(np.float32)
    view = View(image, shrink(image, 3))
    projection = patches.fit_projection(view.window_gram(), 3)
    drawn = view.draw(10**6, projection, np.random.default_rng(0))
    turned = [np.rot90(flipped, turns) for flipped in (image, image.T) for turns in range(4)]
    expected = [
        patches.describe(patches.windows_of(shrink(one, 3)), projection)[1] for one in turned
    ]
    assert view.capacity == 8 * 6 * 8
    np.testing.assert_allclose(np.sort(drawn.lengths), np.sort(np.concatenate(expected)), rtol=1e-4)


def test_a_blank_image_holds_no_patches():
    assert View(*(np.full((side, side), 0.7, np.float32) for side in (30, 10))).capacity == 0


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("side", [12, 36, 480])
def test_tile_sums_give_scikit_images_scores(scale, side):
    ground_truth = scene(1) / 255
    result = quality.quantise(enlarge_bicubic(shrink(ground_truth, scale), scale), 255)
    sums = sum(
        quality.tile_sums(
            result[tile.outer], ground_truth[tile.outer], tile, ground_truth.shape, scale
        )
        for tile in tiles_of(ground_truth.shape, side, 12)
    )
    a, b = (image[scale:-scale, scale:-scale] for image in (ground_truth, result))
    ssim = structural_similarity(
        a, b, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    expected = {"psnr": peak_signal_noise_ratio(a, b, data_range=1), "ssim": ssim}
    assert quality.scores_of(sums) == pytest.approx(expected)
