"""Identical rows are searched once: masses of them trap a descent and overfill a cell."""

from collections.abc import Callable

import numpy as np

from mi_dask.neighbors.kmeans import group
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array, compiled

_ODD = np.uint64(0x9E3779B97F4A7C15)


def search_distinct(rows: Array, k: int, search: Callable[[Array], Neighbors]) -> Neighbors:
    """The graph of `rows`, from the complete graph that `search` makes of the distinct ones."""
    firsts, kinds = _distinct(np.ascontiguousarray(rows))
    if np.bincount(kinds).max() <= max(k // 4, 1):  # so few do no harm, and are not worth a copy
        return search(rows)
    found = Neighbors.empty(len(rows), min(k, len(rows) - 1), rows.dtype)
    _expand(*found, *search(rows[firsts]), kinds, *group(kinds, len(firsts)))
    return found


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The first row of each kind, and each row's kind."""
    # Unlike np.unique, this makes no copies of the rows.
    hashes = _hashes(rows.view(np.uint32))
    order = np.argsort(hashes, kind="stable")
    opens = _opens_run(rows, hashes, order)
    kinds = np.empty(len(rows), np.int64)
    kinds[order] = np.cumsum(opens) - 1
    return order[opens], kinds


@compiled
def _hashes(words: Array) -> Array:
    hashes = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for axis in range(words.shape[1]):
            mixed = (words[row, axis] + (np.uint64(axis) << np.uint64(32))) * _ODD
            total += (mixed ^ (mixed >> np.uint64(31))) * _ODD
        hashes[row] = total
    return hashes


@compiled
def _opens_run(rows: Array, hashes: Array, order: Array) -> Array:
    opens = np.ones(len(rows), np.bool_)
    for place in range(1, len(rows)):
        own, last = order[place], order[place - 1]
        opens[place] = hashes[own] != hashes[last] or not np.array_equal(rows[own], rows[last])
    return opens


@compiled
def _expand(
    indices: Array,
    squared: Array,
    near_kinds: Array,
    near_squared: Array,
    kinds: Array,
    members: Array,
    bounds: Array,
) -> None:
    """Fill each list with the row's own copies, then with those of the nearest kinds."""
    for row, own in enumerate(kinds):
        filled = 0
        for rank in range(-1, near_kinds.shape[1]):
            kind = own if rank < 0 else near_kinds[own, rank]
            for place in range(bounds[kind], bounds[kind + 1]):
                if filled == indices.shape[1]:
                    break
                if members[place] != row:
                    indices[row, filled] = members[place]
                    squared[row, filled] = 0 if rank < 0 else near_squared[own, rank]
                    filled += 1
