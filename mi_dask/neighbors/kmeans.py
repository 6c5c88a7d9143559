"""k-means whose result depends on the seed alone, and which can take x and -x as one point."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array, Total, in_memory

ROWS_PER_CENTRE = 48


def assign(rows: Array, centres: Array, *, sign_invariant: bool = False) -> Array:
    """Return the index of each row's nearest centre."""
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
    """Return at most `count` distinct centres of rows in memory, starting from random rows."""
    starts = rows[rng.choice(len(rows), min(count, len(rows)), replace=False)].astype(dtype)
    return lloyd(in_memory(rows), starts, rounds, sign_invariant=sign_invariant)


def lloyd(total: Total, centres: Array, rounds: int, *, sign_invariant: bool) -> Array:
    """Improve `centres`, (cells, width), over rows in memory or in blocks. Empty cells go."""
    for _ in range(rounds):
        sums = total(partial(_cell_sums, centres, sign_invariant))
        filled = sums[sums[:, -1] > 0]
        centres = np.asarray(filled[:, :-1] / filled[:, -1:], centres.dtype)
    return centres


def _cell_sums(centres: Array, sign_invariant: bool, rows: Array) -> Array:
    """Return each cell's sum of rows, and then their number. These add up across blocks."""
    cells, signs = assign(rows, centres, sign_invariant=sign_invariant), np.ones(len(rows))
    if sign_invariant:
        signs[np.einsum("ij,ij->i", rows, centres[cells]) < 0] = -1
    members = sparse.csr_array((signs, (cells, np.arange(len(rows)))), (len(centres), len(rows)))
    return np.column_stack([members @ rows, np.bincount(cells, minlength=len(centres))])


def chain(centres: Array) -> Array:
    """Order centres so that near ones tend to follow each other."""
    from scipy.cluster import hierarchy  # slow to import, and only training needs it

    if len(centres) < 3:
        return centres
    order: Array = hierarchy.leaves_list(hierarchy.linkage(centres, "ward"))
    return centres[order]


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """Return the order that sorts `keys` in 0..count, and the bounds of each key in it."""
    small = keys.astype(np.min_scalar_type(count))  # NumPy radix-sorts 16-bit keys
    bounds = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])
    return np.argsort(small, kind="stable"), bounds
