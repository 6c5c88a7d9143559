"""Training of one layer: a tree from a sample, and ridge regressors from sums over all patches."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.simd import aligned_zeros, padded
from mi_dask.superres.methods.cascade import loops
from mi_dask.superres.methods.cascade.canvas import TAP_REACH, Canvas, block_size
from mi_dask.superres.methods.cascade.layers import Layer, Router
from mi_dask.superres.methods.cascade.tree import fit_projection, fit_tree
from mi_dask.superres.methods.patches import PATCH

_SAMPLE_PER_LEAF, _LEAST_SAMPLE = 60, 20_000
# The tree's sample favours patches by this power of their error, so leaves go where they help.
_ERROR_EXPONENT = 0.7
_PRIOR_PATCHES = 100  # how many patches its branch's regressor is worth to a leaf
_RIDGE = 0.1  # in patches of the leaf's own contrast
_LONGEST_STEP = 2.0


class LayerConfig(NamedTuple):
    """This holds a layer's hyperparameters. Distances are in small pixels from a patch's middle."""

    small_radius: float  # of the small pixels that a regressor sees
    large_radius: float  # of the large ones, of which it sees every other
    focus: float  # of the Gaussian under which the tree sees them
    width: int  # of the tree's features
    whitening: float
    contrast_weight: float
    leaf_factor: float  # leaves, over the square root of the number of patches
    most_leaves: int  # more would gain little, and leave the processor's cache

    def tree_shape(self, patches: int) -> tuple[int, int]:
        """Return the number of branches, and of leaves on each, for so many distinct patches."""
        doublings = int(np.log2(np.clip(self.leaf_factor * patches**0.5, 1, self.most_leaves)))
        return 1 << (doublings + 1) // 2, 1 << doublings // 2


def layer_config(depth: int) -> LayerConfig:
    """Return the hyperparameters of the layer at `depth`, chosen on images held out of T91.

    The first layer has only the small image to go by.
    """
    if depth == 0:
        return LayerConfig(3.2, 0, 0.9, 18, 0.6, 0, 1.5, 4096)
    return LayerConfig(2.3, 2.05, 1.0, 30, 0.4, 2, 0.75, 1024)


class TrainingBatch(NamedTuple):
    """A batch holds training images as the earlier layers leave them."""

    canvas: Canvas
    residuals: Array  # the ground truth less the canvas's cells, in their shape
    starts: Array  # (patches,) the flat index of each training patch


def taps_of(config: LayerConfig, scale: int) -> tuple[Array, Array]:
    """Return the values that a regressor sees, with the middle small pixel first.

    Returns
    -------
    taps : ndarray of shape (n, 3)
        Each one's row and column from the middle cell, and its channel.
    distances : ndarray of shape (n,)
        From the middle, in small pixels.
    """
    side = 2 * TAP_REACH + 1
    rows, columns, channels = np.indices((side, side, scale**2 + 1)).reshape(3, -1)
    taps = np.column_stack([rows - TAP_REACH, columns - TAP_REACH, channels])
    is_small = channels == scale**2
    within = np.column_stack(np.divmod(channels, scale))
    shifts = np.where(is_small[:, None], 0, (within + 0.5) / scale - 0.5)
    distances = np.hypot(*(taps[:, :2] + shifts).T)
    on_lattice = ((taps[:, :2] * scale + within).sum(axis=1) % 2 == 1) | (distances < 2.3 / scale)
    is_seen = np.where(
        is_small, distances < config.small_radius, on_lattice & (distances < config.large_radius)
    )
    kept = np.flatnonzero(is_seen)
    kept = kept[np.argsort(~is_small[kept] | (distances[kept] > 0), kind="stable")]
    return taps[kept], distances[kept]


def sample_size(shape: tuple[int, int]) -> int:
    """Return how many patches are needed to fit a tree of (branches, leaves on each)."""
    return max(shape[0] * shape[1] * _SAMPLE_PER_LEAF, _LEAST_SAMPLE)


def fit_router(
    batches: Iterable[TrainingBatch],
    fraction: float,
    config: LayerConfig,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Router:
    """Fit the tree of a layer to a `fraction` of the batches' patches, drawn by their error."""
    samples = []
    for canvas, residuals, starts in batches:
        taps, distances = taps_of(config, canvas.scale)
        errors = ndimage.uniform_filter(np.einsum("yxc,yxc->yx", residuals, residuals), PATCH)
        errors = np.abs(errors.ravel()[starts // residuals.shape[2]], dtype=float)
        weights = errors**_ERROR_EXPONENT + 1e-30
        drawn = rng.choice(starts, int(np.ceil(fraction * len(starts))), p=weights / weights.sum())
        samples.append(canvas.cells.ravel()[drawn[:, None] + canvas.offsets(*taps.T)])
    patches = np.concatenate(samples)
    patches = patches[np.ptp(patches, axis=1) > 1e-6 * np.abs(patches[:, 0])]
    if not len(patches):
        raise InputError("the training images are blank. Give --train images with some detail.")
    emphasis = np.exp(-((distances / config.focus) ** 2) / 2)
    projection = fit_projection(patches, emphasis, config.width, config.whitening)
    return Router(taps, fit_tree(patches, projection, config.contrast_weight, shape, rng))


def sums_shape(router: Router, scale: int) -> tuple[int, int]:
    """Return the shape of a leaf's normal equations. The last column counts its patches."""
    inputs = len(router.taps) - 1
    return inputs, inputs + block_size(scale) + 1


def normal_equations(batches: Iterable[TrainingBatch], router: Router, scale: int) -> Array:
    """Return XᵀX, XᵀY and the patch count of every leaf, as (leaves, *sums_shape)."""
    inputs, width = sums_shape(router, scale)
    sums = aligned_zeros((len(router.tree), inputs, padded(width)))
    counts = np.zeros(len(sums))
    for canvas, residuals, starts in batches:
        ordered, bounds, taps = router.sort(canvas, starts)
        block = canvas.block()
        loops.add_normal_equations(canvas.cells, residuals, ordered, bounds, taps, *block, sums)
        counts += np.diff(bounds)
    sums[:, :, width - 1] = counts[:, None]
    return sums[:, :, :width]


def solve_branch(sums: Array) -> Array:
    """Solve the regressors of a branch's leaves, each shrunk towards that of the whole branch.

    `sums` is (leaves, *sums_shape), and the result is (leaves, taps, padded block).
    """
    inputs = sums.shape[1]
    counts, whole = sums[:, 0, -1], sums[:, :, :-1].sum(axis=0)
    weights = np.zeros((len(sums), inputs + 1, padded(whole.shape[1] - inputs)), np.float32)
    if not (energy := np.trace(whole)):
        return weights
    # The squared length of the weights, counting the middle tap's, which is minus their sum.
    ridge = (np.eye(inputs) + 1) / inputs

    def solve(own: Array, count: float, prior: Array, precision: Array | float) -> Array:
        # The constant covers the rounding of float32 sums.
        precision = precision + ridge * np.trace(own) * (_RIDGE / count + 1e-6)
        factor = linalg.cho_factor(own[:, :inputs] + precision)
        return np.asarray(linalg.cho_solve(factor, own[:, inputs:] + precision @ prior))

    common = solve(whole, counts.sum(), np.zeros_like(whole[:, inputs:]), 0)
    for leaf, own, count in zip(weights, sums[:, :, :-1], counts, strict=True):
        found = common
        if np.trace(own):
            prior_precision = whole[:, :inputs] * (_PRIOR_PATCHES * np.trace(own) / count / energy)
            found = solve(own, count, common, prior_precision)
        leaf[:, : found.shape[1]] = np.vstack([-found.sum(axis=0), found]) / PATCH**2
    return weights


def best_step(batches: Iterable[TrainingBatch], layer: Layer) -> float:
    """Return the least-squares factor for a layer's change.

    Overlapping blocks disagree, so their mean falls short, and this factor makes up for it.
    """
    gain = energy = 0.0
    for canvas, residuals, _ in batches:
        change = (layer.improve(canvas).cells - canvas.cells).astype(np.float64).ravel()
        gain, energy = gain + float(change @ residuals.ravel()), energy + float(change @ change)
    return float(np.clip(gain / energy, 0, _LONGEST_STEP)) if energy else 1.0
