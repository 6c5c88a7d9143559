"""k-means whose result depends on the seed alone, and which can take x and -x as one point."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array

ROWS_PER_CENTRE = 48


def assign(rows: Array, centres: Array, *, sign_invariant: bool = False) -> Array:
    """The index of each row's nearest centre."""
    return nearest(rows, centres, 1, sign_invariant=sign_invariant).indices[:, 0]


def kmeans(
    rows: Array,
    count: int,
    rng: np.random.Generator,
    *,
    rounds: int = 8,
    sign_invariant: bool = False,
    dtype: DTypeLike = np.float32,
) -> Array:
    """At most `count` distinct centres, by Lloyd's algorithm on all of `rows`."""
    centres = rows[rng.choice(len(rows), min(count, len(rows)), replace=False)].astype(dtype)
    for _ in range(rounds):
        cells = assign(rows, centres, sign_invariant=sign_invariant)
        centres = means_of(cell_sums(rows, centres, cells, sign_invariant=sign_invariant), dtype)
    return centres


def cell_sums(rows: Array, centres: Array, cells: Array, *, sign_invariant: bool) -> Array:
    """Each cell's sum of rows, and then their number. These add up across blocks."""
    signs = np.ones(len(rows))
    if sign_invariant:
        signs[np.einsum("ij,ij->i", rows, centres[cells]) < 0] = -1
    members = sparse.csr_array((signs, (cells, np.arange(len(rows)))), (len(centres), len(rows)))
    return np.column_stack([members @ rows, np.bincount(cells, minlength=len(centres))])


def means_of(sums: Array, dtype: DTypeLike = np.float32) -> Array:
    """Of the cells that are not empty."""
    filled = sums[sums[:, -1] > 0]
    return np.asarray(filled[:, :-1] / filled[:, -1:], dtype)


def chain(centres: Array) -> Array:
    """Order centres so that near ones tend to follow each other."""
    from scipy.cluster import hierarchy  # slow to import, and only training needs it

    if len(centres) < 3:
        return centres
    order: Array = hierarchy.leaves_list(hierarchy.linkage(centres, "ward"))
    return centres[order]


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """The order that sorts `keys` in 0..count, and where each key's run starts and ends in it."""
    small = keys.astype(np.min_scalar_type(count))  # NumPy radix-sorts 16-bit keys
    bounds = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])
    return np.argsort(small, kind="stable"), bounds
