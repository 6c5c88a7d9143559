"""Fitting one layer: a tree from a sample, and its regressors from sums over all patches."""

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

LAYERS = 5

_SAMPLE_PER_LEAF, _LEAST_SAMPLE = 60, 20_000
# The tree's sample favours patches by this power of their error, so leaves go where they help.
_FAVOUR = 0.7
_BORROWED = 100  # how many patches its branch's regressor is worth to a leaf
_RIDGE = 0.1  # in patches of the leaf's own contrast
_LONGEST_STEP = 2.0


class Design(NamedTuple):
    """Distances are in small pixels from a patch's middle."""

    small_radius: float  # of the small pixels that a regressor sees
    large_radius: float  # of the large ones, of which it sees every other
    focus: float  # of the Gaussian under which the tree sees them
    width: int  # of the tree's features
    whitening: float
    contrast_weight: float
    leafiness: float  # leaves, over the square root of the number of patches
    most_leaves: int  # more would gain little, and leave the processor's cache

    def tree_shape(self, patches: int) -> tuple[int, int]:
        """Branches, and leaves on each, for so many distinct patches."""
        doublings = int(np.log2(np.clip(self.leafiness * patches**0.5, 1, self.most_leaves)))
        return 1 << (doublings + 1) // 2, 1 << doublings // 2


def design_of(depth: int) -> Design:
    """Chosen on images held out of T91. The first layer has only the small image to go by."""
    if depth == 0:
        return Design(3.2, 0, 0.9, 18, 0.6, 0, 1.5, 4096)
    return Design(2.3, 2.05, 1.0, 30, 0.4, 2, 0.75, 1024)


class TrainingBatch(NamedTuple):
    """Training images as the earlier layers leave them."""

    canvas: Canvas
    misses: Array  # what the canvas's cells lack of the truth
    starts: Array


def taps_of(design: Design, scale: int) -> tuple[Array, Array]:
    """The taps, the middle small pixel first, and each one's distance from that."""
    side = 2 * TAP_REACH + 1
    rows, columns, channels = np.indices((side, side, scale**2 + 1)).reshape(3, -1)
    taps = np.column_stack([rows - TAP_REACH, columns - TAP_REACH, channels])
    is_small = channels == scale**2
    within = np.column_stack(np.divmod(channels, scale))
    shifts = np.where(is_small[:, None], 0, (within + 0.5) / scale - 0.5)
    distances = np.hypot(*(taps[:, :2] + shifts).T)
    on_lattice = ((taps[:, :2] * scale + within).sum(axis=1) % 2 == 1) | (distances < 2.3 / scale)
    is_seen = np.where(
        is_small, distances < design.small_radius, on_lattice & (distances < design.large_radius)
    )
    kept = np.flatnonzero(is_seen)
    kept = kept[np.argsort(~is_small[kept] | (distances[kept] > 0), kind="stable")]
    return taps[kept], distances[kept]


def sample_size(shape: tuple[int, int]) -> int:
    return max(shape[0] * shape[1] * _SAMPLE_PER_LEAF, _LEAST_SAMPLE)


def fit_router(
    training_batches: Iterable[TrainingBatch],
    share: float,
    design: Design,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Router:
    """From that `share` of the lessons' patches."""
    samples = []
    for canvas, misses, starts in training_batches:
        taps, distances = taps_of(design, canvas.scale)
        errors = ndimage.uniform_filter(np.einsum("yxc,yxc->yx", misses, misses), PATCH)
        odds = np.abs(errors.ravel()[starts // misses.shape[2]], dtype=float) ** _FAVOUR + 1e-30
        drawn = rng.choice(starts, int(np.ceil(share * len(starts))), p=odds / odds.sum())
        samples.append(canvas.cells.ravel()[drawn[:, None] + canvas.offsets(*taps.T)])
    patches = np.concatenate(samples)
    patches = patches[np.ptp(patches, axis=1) > 1e-6 * np.abs(patches[:, 0])]
    if not len(patches):
        raise InputError("the training images are blank. Give --train images with some detail.")
    emphasis = np.exp(-((distances / design.focus) ** 2) / 2)
    projection = fit_projection(patches, emphasis, design.width, design.whitening)
    return Router(taps, fit_tree(patches, projection, design.contrast_weight, shape, rng))


def sums_shape(router: Router, scale: int) -> tuple[int, int]:
    """Of a leaf's normal equations. The last column holds the number of its patches."""
    inputs = len(router.taps) - 1
    return inputs, inputs + block_size(scale) + 1


def normal_equations(
    training_batches: Iterable[TrainingBatch], router: Router, scale: int
) -> Array:
    inputs, width = sums_shape(router, scale)
    sums = aligned_zeros((len(router.tree), inputs, padded(width)))
    counts = np.zeros(len(sums))
    for canvas, misses, starts in training_batches:
        ordered, bounds, taps = router.sort(canvas, starts)
        block = canvas.block()
        loops.add_normal_equations(canvas.cells, misses, ordered, bounds, taps, *block, sums)
        counts += np.diff(bounds)
    sums[:, :, width - 1] = counts[:, None]
    return sums[:, :, :width]


def solve_branch(sums: Array) -> Array:
    """Its leaves' weights, each drawn towards the regressor of the whole branch."""
    inputs = sums.shape[1]
    counts, whole = sums[:, 0, -1], sums[:, :, :-1].sum(axis=0)
    weights = np.zeros((len(sums), inputs + 1, padded(whole.shape[1] - inputs)), np.float32)
    if not (energy := np.trace(whole)):
        return weights
    # The squared length of the weights, counting the middle tap's, which is minus their sum.
    ridge = (np.eye(inputs) + 1) / inputs

    def solve(own: Array, count: float, prior: Array, firmness: Array | float) -> Array:
        # The constant covers the rounding of float32 sums.
        firmness = firmness + ridge * np.trace(own) * (_RIDGE / count + 1e-6)
        factor = linalg.cho_factor(own[:, :inputs] + firmness)
        return np.asarray(linalg.cho_solve(factor, own[:, inputs:] + firmness @ prior))

    common = solve(whole, counts.sum(), np.zeros_like(whole[:, inputs:]), 0)
    for leaf, own, count in zip(weights, sums[:, :, :-1], counts, strict=True):
        found = common
        if np.trace(own):
            borrowed = whole[:, :inputs] * (_BORROWED * np.trace(own) / count / energy)
            found = solve(own, count, common, borrowed)
        leaf[:, : found.shape[1]] = np.vstack([-found.sum(axis=0), found]) / PATCH**2
    return weights


def best_step(training_batches: Iterable[TrainingBatch], layer: Layer) -> float:
    """Overlapping blocks disagree, so their mean falls short. This factor makes up for it."""
    gain = energy = 0.0
    for canvas, misses, _ in training_batches:
        change = (layer.improve(canvas).cells - canvas.cells).astype(np.float64).ravel()
        gain, energy = gain + float(change @ misses.ravel()), energy + float(change @ change)
    return float(np.clip(gain / energy, 0, _LONGEST_STEP)) if energy else 1.0
