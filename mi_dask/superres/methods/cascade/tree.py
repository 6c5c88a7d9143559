"""A two-level k-means tree that assigns patches to leaves, treating x and -x as one point."""

from dataclasses import dataclass, replace

import numpy as np

from mi_dask.neighbors.kmeans import kmeans
from mi_dask.numeric import Array, gram, unit_rows
from mi_dask.simd import PADDING, pad_columns, padded
from mi_dask.superres.methods.cascade import loops

_ROWS_PER_BRANCH = 300
_NEVER = -1e30  # the score of a leaf that does not exist


@dataclass(frozen=True)
class Tree:
    """A tree holds a projection to features, and the centres of its branches and their leaves."""

    projection: Array  # (taps, 32) to features; the last two columns are left for `describe`
    contrast: float  # the length of features at which their contrast counts half
    contrast_weight: float
    trunk: Array  # (32, padded branches) each branch's direction
    branches: Array  # (branches, 32, padded leaves) the leaves' centres, above -|centre|² / 2
    leaves_each: int

    def __len__(self) -> int:
        return len(self.branches) * self.leaves_each

    def is_valid(self, taps: int) -> bool:
        """Return whether its arrays have the shapes that the compiled loops rely on."""
        count = len(self.branches)
        shapes = self.projection.shape, self.trunk.shape, self.branches.shape
        wanted = (
            (taps, PADDING),
            (PADDING, padded(count)),
            (count, PADDING, padded(self.leaves_each)),
        )
        return shapes == wanted and min(count, self.leaves_each) > 0

    def aligned(self) -> "Tree":
        """Return a copy whose arrays start on cache lines."""
        projection, trunk, branches = map(pad_columns, (self.projection, self.trunk, self.branches))
        return replace(self, projection=projection, trunk=trunk, branches=branches)

    def sort(self, values: Array, starts: Array, taps: Array) -> tuple[Array, Array]:
        """Return `starts` (n,) sorted by leaf, and the (leaves + 1,) bounds of the leaves in that.

        A patch's values lie at its start plus `taps`, in the flattened `values`.
        """
        contrast, weight = np.float32(self.contrast), np.float32(self.contrast_weight)
        used = int(self.projection[:, :-2].any(axis=0).sum())
        centres = self.trunk, self.branches, self.leaves_each, used
        leaves = loops.route(values, starts, taps, self.projection, contrast, weight, *centres)
        return loops.by_leaf(starts, leaves, len(self))


def fit_projection(patches: Array, emphasis: Array, width: int, whitening: float) -> Array:
    """Return the (taps, 32) PCA of centred and normalised `patches` (n, taps).

    `emphasis` (taps,) weighs each tap, and `width` axes are kept. `whitening` runs from 0, which
    leaves the axes' variances alone, to 1, which evens them out.
    """
    centring = (np.eye(len(emphasis)) - (emphasis**2 / (emphasis**2).sum())[:, None]) * emphasis
    energies, axes = np.linalg.eigh(gram(unit_rows(patches @ centring.astype(np.float32))))
    variances, axes = energies[::-1][:width] / energies[-1], axes[:, ::-1][:, :width]
    projection = np.zeros((len(emphasis), PADDING), np.float32)
    projection[:, :width] = centring @ axes * np.maximum(variances, 1e-6) ** (-whitening / 2)
    return projection


def fit_tree(
    patches: Array,
    projection: Array,
    contrast_weight: float,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Tree:
    """Fit a tree to `patches` (n, taps), under a `projection` (taps, 32).

    It has at most ``shape[0]`` branches, with at most ``shape[1]`` leaves each.
    """
    features = patches @ projection
    contrast = float(np.median(np.linalg.norm(features, axis=1)) / 2)
    loops.describe(features, np.float32(contrast), np.float32(contrast_weight))
    directions = features[:, :-2]
    some = directions[rng.permutation(len(features))[: shape[0] * _ROWS_PER_BRANCH]]
    trunk = unit_rows(kmeans(some, shape[0], rng, rounds=10, sign_invariant=True))

    products = directions @ trunk.T
    assignments = np.abs(products).argmax(axis=1)
    directions *= np.copysign(1, products[np.arange(len(assignments)), assignments])[:, None]
    branches = pad_columns(np.zeros((len(trunk), PADDING, shape[1])))
    branches[:, -1] = _NEVER
    for number, branch in enumerate(branches):
        if len(own := features[assignments == number, :-1]):
            centres = kmeans(own, shape[1], rng)
            branch[:, : len(centres)] = np.vstack([centres.T, -(centres**2).sum(axis=1) / 2])
    trunk = pad_columns(np.pad(trunk.T, [(0, 2), (0, 0)]))
    return Tree(projection, contrast, contrast_weight, trunk, branches, shape[1])
