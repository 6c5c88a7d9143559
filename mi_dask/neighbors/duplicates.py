"""Deduplication before a graph search, so that identical rows are searched once.

Masses of identical rows would trap NN-descent, and overfill a k-means cell.
"""

from collections.abc import Callable

import numpy as np

from mi_dask.neighbors.kmeans import group
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array, compiled

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def search_distinct(rows: Array, k: int, search: Callable[[Array], Neighbors]) -> Neighbors:
    """Return the (n, k) graph of `rows` (n, width), by running `search` on the distinct rows.

    `search` must return a graph without missing entries.
    """
    firsts, inverse = _distinct(np.ascontiguousarray(rows))
    if np.bincount(inverse).max() <= max(k // 4, 1):  # so few do no harm, and are not worth a copy
        return search(rows)
    found = Neighbors.empty(len(rows), min(k, len(rows) - 1), rows.dtype)
    _expand(*found, *search(rows[firsts]), inverse, *group(inverse, len(firsts)))
    return found


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Return the index and the inverse that ``np.unique(rows, axis=0)`` would, in hash order."""
    # Unlike np.unique, this makes no copies of the rows.
    hashes = _hashes(rows.view(np.uint32))
    order = np.argsort(hashes, kind="stable")
    is_first = _differs_from_previous(rows, hashes, order)
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse


@compiled
def _hashes(words: Array) -> Array:
    hashes = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for axis in range(words.shape[1]):
            mixed = (words[row, axis] + (np.uint64(axis) << np.uint64(32))) * _HASH_MULTIPLIER
            total += (mixed ^ (mixed >> np.uint64(31))) * _HASH_MULTIPLIER
        hashes[row] = total
    return hashes


@compiled
def _differs_from_previous(rows: Array, hashes: Array, order: Array) -> Array:
    is_first = np.ones(len(rows), np.bool_)
    for place in range(1, len(rows)):
        own, last = order[place], order[place - 1]
        is_first[place] = hashes[own] != hashes[last] or not np.array_equal(rows[own], rows[last])
    return is_first


@compiled
def _expand(
    indices: Array,
    squared: Array,
    near_indices: Array,
    near_squared: Array,
    inverse: Array,
    members: Array,
    bounds: Array,
) -> None:
    """Fill each list with the row's own copies, then with those of the nearest distinct rows."""
    for row, own in enumerate(inverse):
        filled = 0
        for rank in range(-1, near_indices.shape[1]):
            distinct_row = own if rank < 0 else near_indices[own, rank]
            for place in range(bounds[distinct_row], bounds[distinct_row + 1]):
                if filled == indices.shape[1]:
                    break
                if members[place] != row:
                    indices[row, filled] = members[place]
                    squared[row, filled] = 0 if rank < 0 else near_squared[own, rank]
                    filled += 1
