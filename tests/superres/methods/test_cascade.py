"""The compiled loops against plain NumPy, and what any cascade must do."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import ndimage
from support import scene

from mi_dask.pixels.bands import Bands
from mi_dask.superres.methods import tiles
from mi_dask.superres.methods.cascade import fitting
from mi_dask.superres.methods.cascade.layers import Cascade, Layer
from mi_dask.superres.methods.enlarging import enlarge_picture
from mi_dask.superres.methods.orientations import orient, unorient
from mi_dask.superres.methods.resize import enlarge_bicubic, shrink
from mi_dask.superres.methods.warps import shear


def batch_of(model, seeds):
    larges = [scene(seed) / np.float32(255) for seed in seeds]
    canvas = model.canvas_of([shrink(large, model.scale) for large in larges])
    return fitting.TrainingBatch(
        canvas, canvas.with_enlargements(larges).cells - canvas.cells, canvas.starts()
    )


def trained(scale, depth, shape=(5, 3)):
    model, rng = Cascade(scale), np.random.default_rng(0)
    for number in range(depth):
        training_batches = [batch_of(model, range(8))]
        router = fitting.fit_router(training_batches, 0.5, fitting.layer_config(number), shape, rng)
        sums = fitting.normal_equations(training_batches, router, scale).astype(float)
        branches = sums.reshape(-1, shape[1], *sums.shape[1:])
        layer = Layer(router, np.concatenate([fitting.solve_branch(b) for b in branches]), 1)
        model = Cascade(scale, [*model.layers, replace(layer, step=1.1)])
    return model


@pytest.fixture(scope="module", params=[2, 3, 4])
def model(request):
    return trained(request.param, 2)


def patches_of(canvas, starts, taps):
    return canvas.cells.ravel()[starts[:, None] + taps].astype(float)


def block_offsets(canvas):
    runs, run = canvas.block()
    return (runs[:, None] + np.arange(run)).ravel()


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (2, 61), (17, 5)])
def test_without_layers_it_is_the_protocols_bicubic(scale, shape):
    small = np.random.default_rng(0).random((*shape, 3), np.float32)
    expected = np.dstack([enlarge_bicubic(small[..., c], scale) for c in range(3)])
    found = enlarge_picture(Cascade(scale), small, Bands(3), slice(0, shape[0]), 1)
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize("shape", [(5, 3), (40, 37)])
def test_patches_go_to_their_nearest_leaf(shape):
    batch = batch_of(Cascade(3), range(8))
    rng = np.random.default_rng(0)
    router = fitting.fit_router([batch], 1, fitting.layer_config(1), shape, rng)
    starts, bounds, taps = router.sort(batch.canvas, batch.starts)
    tree, leaves = router.tree, np.repeat(np.arange(len(router.tree)), np.diff(bounds))

    features = (patches_of(batch.canvas, starts, taps) @ tree.projection)[:, :-2]
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    products = features @ tree.trunk[:-2]
    assignments = np.abs(products).argmax(axis=1)
    aligned = (
        np.sign(products[np.arange(len(assignments)), assignments])[:, None] * features / lengths
    )
    points = np.hstack([aligned, tree.contrast_weight * lengths / (lengths + tree.contrast)])
    distances = ((points[:, :, None] - tree.branches[assignments, :-1]) ** 2).sum(axis=1)
    distances[tree.branches[assignments, -1] < -1e9] = np.inf
    excess = distances[np.arange(len(leaves)), leaves % shape[1]] - distances.min(axis=1)
    agree = (leaves // shape[1] == assignments) & (excess < 1e-3)
    assert np.mean(agree[lengths[:, 0] > 1e-3]) > 0.998
    np.testing.assert_array_equal(np.sort(starts), batch.starts)


def test_sums_and_predictions_equal_plain_products(model):
    canvas, residuals, starts = batch = batch_of(Cascade(model.scale, model.layers[:1]), [9, 10])
    layer, block = model.layers[1], block_offsets(canvas)
    sums = fitting.normal_equations([batch], layer.router, model.scale)
    ordered, bounds, taps = layer.router.sort(canvas, starts)
    for leaf, own in enumerate(np.split(ordered, bounds[1:-1])):
        x = patches_of(canvas, own, taps)
        x = x[:, 1:] - x[:, :1]
        expected = x.T @ np.hstack([x, residuals.ravel()[own[:, None] + block]])
        np.testing.assert_allclose(sums[leaf, :, :-1], expected, rtol=1e-4, atol=1e-4)
        assert sums[leaf, 0, -1] == len(own)

    expected = canvas.cells.astype(float)
    ordered, bounds, taps = layer.router.sort(canvas, canvas.starts(1))
    for weights, own in zip(layer.weights, np.split(ordered, bounds[1:-1]), strict=True):
        change = layer.step * patches_of(canvas, own, taps) @ weights[:, : len(block)]
        np.add.at(expected.ravel(), own[:, None] + block, change)
    inside = starts[:, None] + np.arange(model.scale**2 + 1)
    found = layer.improve(canvas).cells.ravel()[inside]
    np.testing.assert_allclose(found, expected.ravel()[inside], atol=1e-5)


def test_a_leaf_with_ample_patches_gets_their_least_squares():
    rng = np.random.default_rng(0)
    x, true_weights = rng.normal(size=(2, 50_000, 4)), rng.normal(size=(2, 4, 3))
    counts = np.full((4, 1), 50_000)
    sums = [a.T @ np.hstack([a, a @ w]) for a, w in zip(x, true_weights, strict=True)]
    sums = np.stack([*(np.hstack([one, counts]) for one in sums), np.zeros((4, 8))])
    weights = 9 * fitting.solve_branch(sums)[:, :, :3]
    np.testing.assert_allclose(
        weights[:, 1:], [*true_weights, true_weights.mean(axis=0)], atol=0.03
    )
    np.testing.assert_allclose(weights.sum(axis=1), 0, atol=1e-6)


@given(
    st.tuples(st.integers(1, 50), st.integers(1, 50), st.integers(1, 4)),
    st.sampled_from([np.uint8, np.uint16]),
    st.integers(9, 30),
    st.integers(1, 3),
)
def test_tiles_and_threads_change_nothing(model, shape, dtype, side, threads):
    rng = np.random.default_rng(shape)
    picture = rng.integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    if (bands := Bands.usual(shape[2])).has_alpha:
        picture[..., -1] *= rng.random(shape[:2]) < 0.05
    whole = enlarge_picture(model, picture, bands, slice(0, shape[0]), 1)
    rows = slice(shape[0] // 3, shape[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "SIDE", side)
        tiled = enlarge_picture(model, picture, bands, rows, threads)
    assert whole.shape == (shape[0] * model.scale, shape[1] * model.scale, shape[2])
    np.testing.assert_array_equal(tiled, whole[rows.start * model.scale :])


def test_the_ensemble_does_not_care_which_way_is_up(model):
    small, ensemble = scene(3)[:20, :15] / np.float32(255), replace(model, ensemble=True)
    for way in range(8):
        turned = unorient(ensemble.enlarge(orient(small, way)), way)
        np.testing.assert_allclose(turned, ensemble.enlarge(small), atol=1e-5)
    assert np.abs(ensemble.enlarge(small) - model.enlarge(small)).max() > 0.01


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.uint32])
def test_plain_colours_stay_and_extremes_do_not_wrap(model, dtype):
    white = np.iinfo(dtype).max
    plain = np.full((5, 6, 3), [white, 7, white // 3], dtype)
    found = enlarge_picture(model, plain, Bands(3), slice(0, 5), 1)
    assert np.abs(found - plain[0, 0].astype(float)).max() <= 2e-6 * white
    edge = np.repeat(np.array([0, white], dtype), 8)[None, :, None].repeat(8, axis=0)
    found = enlarge_picture(model, edge, Bands(1), slice(0, 8), 1)
    assert found[:, 9 * model.scale :].min() > 0.8 * white
    assert found[:, : 7 * model.scale].max() < 0.2 * white


def test_hidden_colour_leaves_no_halo(model):
    picture = np.random.default_rng(0).integers(256, size=(30, 30, 4), dtype=np.uint8)
    picture[..., 3] = 0
    picture[8:20, 11:25] = 200, 30, 90, 255
    large = enlarge_picture(model, picture, Bands(3, alpha=3), slice(0, 30), 1)
    visible = large[large[..., 3] > 0]
    assert (visible[:, 3] < 255).any()
    assert np.abs(visible[:, :3].astype(int) - [200, 30, 90]).max() <= 1


def test_shearing_shifts_rows():
    image = ndimage.gaussian_filter(scene(0) / np.float32(255), 2)
    expected = [ndimage.shift(row, -0.3 * (y - 42), mode="reflect") for y, row in enumerate(image)]
    np.testing.assert_allclose(shear(image, 0.3), expected, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx2"] if platform.machine() == "x86_64" else [""])
def test_a_processor_without_wide_vectors_computes_the_same(tmp_path, features):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    plain["NUMBA_CACHE_DIR"] = str(tmp_path)
    others = [
        "neighbors/test_shortlists.py",
        "neighbors/test_lists.py",
        "superres/methods/test_jor.py",
    ]
    files = [__file__, *(Path(__file__).parents[2] / name for name in others)]
    chosen = "nearest or plain_products or stable_sort or rmse"
    command = [sys.executable, "-m", "pytest", "-q", *files, "-k", chosen]
    subprocess.run(command, env=os.environ | plain, check=True)
