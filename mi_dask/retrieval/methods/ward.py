"""Ward's clustering (1963), cut at the number of groups with the best silhouette.

The silhouette (Rousseeuw 1987) alone favours a few coarse groups, and finds groups in noise. So, as
for the gap statistic, what counts is its excess over that of a Gaussian with the same covariance.
"""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from mi_dask.numeric import Array, gram, squared_distances

MOST_ROWS = 5000  # all their distances are held

_FEWEST_ROWS = 4
_ROWS_PER_GROUP = 3  # at least, on average
_CUTS = 60  # spaced geometrically, so every number up to 10 is tried
_CLEAR_EXCESS, _CLEAR_IF_MANY = 0.03, 0.15
_MOST_DRAWS, _ENOUGH_DRAWN = 10, 1000  # Gaussian samples, and their rows together


def clearest_groups(points: Array, most_groups: int, seed: int) -> Array:
    """Return the group of each of the `points` (n, width), as (n,).

    There is just one group if the points fall into none more clearly than noise does.
    """
    together = np.zeros(len(points), np.int64)
    if len(points) < _FEWEST_ROWS:
        return together
    most = min(max(len(points) // _ROWS_PER_GROUP, 2), most_groups)
    counts = np.unique(np.geomspace(2, most, _CUTS).round())
    centred = points - points.mean(axis=0, dtype=np.float64)
    cuts, scores = _cuts(centred, counts)
    excess = scores - np.mean([_cuts(one, counts)[1] for one in _gaussians(centred, seed)], axis=0)
    # An image's nearest few always look a little like a group, so many groups must be clearer.
    excess[(counts > 2 * np.sqrt(len(points))) & (excess < _CLEAR_IF_MANY)] = 0
    return cuts[excess.argmax()] if excess.max() >= _CLEAR_EXCESS else together


def silhouette(distances: Array, groups: Array) -> float:
    """Return the mean silhouette, given all (n, n) `distances` and `groups` (n,) numbered from 0.

    It equals scikit-learn's, which is too slow for so many cuts.
    """
    rows, sizes = np.arange(len(groups)), np.bincount(groups)
    if len(sizes) == 1:
        return 0.0
    sums = sparse.csr_array((np.ones(len(groups), distances.dtype), (groups, rows))) @ distances
    others = sizes[groups] - 1
    within = sums[groups, rows] / others.clip(1)
    sums[groups, rows] = np.inf
    between = (sums / sizes[:, None].astype(sums.dtype)).min(axis=0)
    larger = np.maximum(within, between)
    return float(np.mean((others > 0) * (between - within) / np.where(larger > 0, larger, 1)))


def _cuts(points: Array, counts: Array) -> tuple[list[Array], Array]:
    """Return the groups for each of the `counts`, and their silhouettes."""
    distances = np.sqrt(squared_distances(points, points), dtype=np.float32)
    np.fill_diagonal(distances, 0)
    tree = linkage(squareform(distances, checks=False), "ward")
    cuts: list[Array] = [fcluster(tree, count, "maxclust") - 1 for count in counts]
    return cuts, np.array([silhouette(distances, groups) for groups in cuts])


def _gaussians(centred: Array, seed: int) -> Array:
    """Return samples of as many Gaussian rows, with the same variance along each principal axis."""
    products = gram(centred if centred.shape[1] <= len(centred) else centred.T)
    deviations = np.sqrt(np.linalg.eigvalsh(products).clip(0) / len(centred))
    shape = min(-(-_ENOUGH_DRAWN // len(centred)), _MOST_DRAWS), len(centred), len(deviations)
    return np.asarray(np.random.default_rng(seed).normal(size=shape) * deviations)
