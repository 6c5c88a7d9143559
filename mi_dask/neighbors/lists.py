"""Sorted k-nearest-neighbour lists, and the compiled loops that fill and merge them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mi_dask import simd
from mi_dask.numeric import Array, compiled, inlined, packed
from mi_dask.simd import LANES, at_least, element, load, multiply_add, prefetch, splat, store

MISSING = -1

_ROWS = 6  # in a tile of registers
_FEW_QUERIES = 4  # queries, which would leave most lanes idle
_ROW_TILE = 170 * _ROWS  # that share an origin
_FETCHED_AHEAD = 128  # values of a row
_LAST_KEY = np.iinfo(np.int64).max
# Covers the rounding of a float32 product, relative to the rows' squared lengths.
_ROUNDING = np.float32(1e-5)
_UNDERFLOW = np.float32(1e-35)  # the same, for products so small that they lose digits


class Neighbors(NamedTuple):
    """Each query's neighbours are listed nearest first, with ties broken by the lower index.

    Distances are computed in the type of `squared`.
    """

    indices: Array  # (queries, k) int32, MISSING where none is known yet
    squared: Array  # (queries, k) squared distances, float32 or float64

    @classmethod
    def empty(cls, queries: int, k: int, dtype: DTypeLike = np.float32) -> "Neighbors":
        """Return (queries, k) lists in which every entry is MISSING."""
        return cls(np.full((queries, k), MISSING, np.int32), np.full((queries, k), np.inf, dtype))

    def of(self, queries: Array | slice) -> "Neighbors":
        """Return the lists of some of the queries."""
        return Neighbors(self.indices[queries], self.squared[queries])

    def unfilled(self) -> Array:
        """Return the indices of the queries whose lists are not full."""
        return np.flatnonzero((self.indices[:, -1:] == MISSING).any(axis=1))

    def scan(
        self,
        queries: Array,
        rows: Array,
        first_index: int = 0,
        *,
        among: Array | None = None,
        own_indices: Array | None = None,
        sign_invariant: bool = False,
    ) -> None:
        """Compare the queries with all `rows` by brute force, and update the lists in place.

        Parameters
        ----------
        queries : ndarray of shape (n, width)
            One for each list.
        rows : ndarray of shape (m, width)
            They are numbered from `first_index`. No list may be given the same row twice.
        among : ndarray of shape (some,), optional
            The indices of the only queries that take part.
        own_indices : ndarray of shape (n,), optional
            The row that each query must not find.
        sign_invariant : bool
            Whether x and -x count as one point.
        """
        if not self.indices.size:
            return
        if among is None:
            among = np.arange(len(queries))
        if own_indices is None:
            own_indices = np.empty(0)
        _scan(
            self.indices,
            self.squared,
            self._packed(queries),
            packed(among, np.int64),
            packed(own_indices, np.int32),
            self._packed(rows),
            int(first_index),
            sign_invariant,
        )

    def merge(self, other: "Neighbors", positions: Array | None = None) -> None:
        """Merge the lists of `other` into those at `positions`, keeping the nearest of both."""
        if not self.indices.size:
            return
        if positions is None:
            positions = np.arange(len(other.indices))
        _merge(
            self.indices,
            self.squared,
            packed(positions, np.int64),
            packed(other.indices, np.int32),
            self._packed(other.squared),
        )

    def offer(self, rows: Array, queries: Array, candidates: Array) -> None:
        """Compute exact distances to candidates, and update the lists in place.

        Parameters
        ----------
        rows : ndarray of shape (n, width)
            One for each list.
        queries : ndarray of shape (some,)
            The indices of the rows whose lists are updated.
        candidates : ndarray of shape (some, length)
            Indices of rows. The query itself, repeats and MISSING are skipped.
        """
        rerank = _rerank if self.squared.dtype == np.float32 else _rerank_float64
        rerank(*self, self._packed(rows), packed(queries, np.int64), packed(candidates, np.int32))

    def reciprocate(self, order: Array) -> None:
        """Add reverse edges: make each row a candidate for the lists of its neighbours.

        It is faster if near rows follow each other in `order`, a permutation of the rows.
        """
        _add_reverse_edges(*self, packed(order, np.int64))

    def _packed(self, values: Array) -> Array:
        return packed(values, self.squared.dtype.type)


@inlined
def _distance(a: Array, b: Array, sign: np.float32) -> Any:
    total = np.float32(0)  # numba widens it for float64 rows
    for axis in range(len(a)):
        difference = a[axis] - sign * b[axis]
        total += difference * difference
    return total


@inlined
def _insert(indices: Array, squared: Array, query: int, index: int, distance: Any) -> None:
    last = indices.shape[1] - 1
    place = last + 1
    while place > 0 and (
        distance < squared[query, place - 1]
        or (distance == squared[query, place - 1] and index < indices[query, place - 1])
    ):
        place -= 1
        if place < last:
            indices[query, place + 1] = indices[query, place]
            squared[query, place + 1] = squared[query, place]
    if place <= last:
        indices[query, place] = index
        squared[query, place] = distance


@inlined
def _contains(indices: Array, query: int, index: int) -> bool:
    hits = 0
    for place in range(indices.shape[1]):
        hits += indices[query, place] == index
    return hits > 0


@compiled
def _merge(
    indices: Array, squared: Array, positions: Array, new_indices: Array, new_squared: Array
) -> None:
    for source, query in enumerate(positions):
        if indices[query, 0] == MISSING:
            for place in range(min(indices.shape[1], new_indices.shape[1])):
                indices[query, place] = new_indices[source, place]
                squared[query, place] = new_squared[source, place]
            continue
        for place in range(new_indices.shape[1]):
            index, distance = new_indices[source, place], new_squared[source, place]
            if index == MISSING or distance > squared[query, -1]:
                continue
            if not _contains(indices, query, index):
                _insert(indices, squared, query, index, distance)


@compiled
def _add_reverse_edges(indices: Array, squared: Array, order: Array) -> None:
    limits = squared[:, -1].copy()
    for row in order:
        for place, other in enumerate(indices[row]):
            distance = squared[row, place]
            if other != MISSING and distance < limits[other] and not _contains(indices, other, row):
                _insert(indices, squared, other, row, distance)
                limits[other] = squared[other, -1]


@compiled
def _rerank(indices: Array, squared: Array, rows: Array, queries: Array, candidates: Array) -> None:
    keys, ordered = np.zeros((2, candidates.shape[1] + -candidates.shape[1] % 16), np.int64)
    distances = np.empty(1, np.float32)
    bits, width = distances.view(np.int32), rows.shape[1]
    for number, query in enumerate(queries):
        for index in candidates[min(number + 1, len(queries) - 1)]:
            for axis in range(0, min(width + 15, _FETCHED_AHEAD), 16):
                prefetch(rows, index * width + axis)
        count, is_new = 0, indices[query, 0] == MISSING
        for index in candidates[number]:
            if index >= 0 and index != query and (is_new or not _contains(indices, query, index)):
                distances[0] = _distance(rows[query], rows[index], np.float32(1))
                keys[count] = np.int64(bits[0]) << 32 | index  # sorts as the pair does
                count += 1
        keys[count:], ordered[:] = _LAST_KEY, _LAST_KEY
        for key in keys[:count]:  # by counting, which has no branches to mispredict
            rank = 0
            for other in range(len(keys)):
                rank += keys[other] < key
            ordered[rank] = key  # repeats share a place
        filled = 0
        for key in ordered[:count]:
            bits[0], index = key >> 32, key & 0xFFFFFFFF
            if key == _LAST_KEY or filled == indices.shape[1]:
                continue
            if is_new:
                indices[query, filled], squared[query, filled] = index, distances[0]
                filled += 1
            else:
                _insert(indices, squared, query, index, distances[0])


@compiled
def _rerank_float64(
    indices: Array, squared: Array, rows: Array, queries: Array, candidates: Array
) -> None:
    """Do as `_rerank` does, without its sort keys, which cannot hold a float64 and an index."""
    for number, query in enumerate(queries):
        for index in candidates[number]:
            if index >= 0 and index != query and not _contains(indices, query, index):
                distance = _distance(rows[query], rows[index], np.float32(1))
                _insert(indices, squared, query, index, distance)


@inlined
def _shift(row: Array, origin: Array, out: Array) -> np.float32:
    """Write ``row - origin`` to `out`, and return a lower bound of half its squared norm."""
    total = np.float32(0)
    for axis in range(len(row)):
        value = np.float32(row[axis] - origin[axis])
        out[axis] = value
        total += value * value
    return np.float32(0.5) * (np.float32(1) - _ROUNDING) * total - _UNDERFLOW


@compiled
def _scan(
    indices: Array,
    squared: Array,
    queries: Array,
    among: Array,
    own_indices: Array,
    rows: Array,
    first_index: int,
    sign_invariant: bool,
) -> None:
    """Rule out most rows by dot products, and measure the rest by exact differences.

    So the lists depend neither on the products' rounding nor on how queries are batched. A SIMD
    lane holds a query, which spares a transposed copy of the rows.
    """
    if len(among) <= _FEW_QUERIES and not sign_invariant:
        for query in among:
            for j in range(len(rows)):
                distance = _distance(queries[query], rows[j], np.float32(1))
                is_own = len(own_indices) > 0 and own_indices[query] == first_index + j
                if distance <= squared[query, -1] and not is_own:
                    _insert(indices, squared, query, first_index + j, distance)
        return
    width, capacity = rows.shape[1], min(len(rows), _ROW_TILE) + _ROWS
    row_tile, row_half_norms = (
        np.zeros((capacity, width), np.float32),
        np.zeros(capacity, np.float32),
    )
    panel, products = simd.scratch(width, LANES).ravel(), simd.scratch(_ROWS, LANES).ravel()
    half_norms, bounds = np.empty(LANES, np.float32), simd.scratch(1, LANES).ravel()
    origin, shifted = np.zeros(width, rows.dtype), np.empty(width, np.float32)
    for row_start in range(0, len(rows), _ROW_TILE):
        tile = rows[row_start : row_start + _ROW_TILE]
        if not sign_invariant:
            origin = tile[0]  # products around a near origin lose fewer digits
        for j in range(len(tile)):
            row_half_norms[j] = _shift(tile[j], origin, row_tile[j])
        for query_start in range(0, len(among), LANES):
            batch = among[query_start : query_start + LANES]
            bounds[len(batch) :] = -np.inf
            for i, query in enumerate(batch):
                half_norms[i] = _shift(queries[query], origin, shifted)
                bounds[i] = np.float32(0.5) * squared[query, -1] - half_norms[i]
                for axis in range(width):
                    panel[np.uint64(axis * LANES + i)] = shifted[axis]
            _scan_tile(
                indices, squared, queries, batch, own_indices, panel, half_norms, bounds,
                tile, first_index + row_start, row_tile, row_half_norms, products, sign_invariant,
            )  # fmt: skip


@inlined
def _scan_tile(
    indices: Array,
    squared: Array,
    queries: Array,
    batch: Array,
    own_indices: Array,
    panel: Array,
    half_norms: Array,
    bounds: Array,
    rows: Array,
    first_index: int,
    row_tile: Array,
    row_half_norms: Array,
    products: Array,
    sign_invariant: bool,
) -> None:
    in_batch = (1 << len(batch)) - 1
    for first in range(0, len(rows), _ROWS):
        near = _multiply(panel, row_tile, row_half_norms, first, bounds, products, sign_invariant)
        while near:
            place = simd.lowest_bit(near)
            near &= near - 1
            j, own = first + place, load(products, place * LANES)
            passed = _passing(own, row_half_norms[j], bounds, sign_invariant)
            passed &= in_batch * (j < len(rows))
            while passed:
                i = simd.lowest_bit(passed)
                passed &= passed - 1
                query = batch[i]
                if not len(own_indices) or own_indices[query] != first_index + j:
                    is_opposite = sign_invariant and products[place * LANES + i] < 0
                    sign = np.float32(-1 if is_opposite else 1)
                    distance = _distance(queries[query], rows[j], sign)
                    _insert(indices, squared, query, first_index + j, distance)
                    bounds[i] = np.float32(0.5) * squared[query, -1] - half_norms[i]


@inlined
def _multiply(
    panel: Array,
    rows: Array,
    half_norms: Array,
    first: int,
    bounds: Array,
    out: Array,
    sign_invariant: bool,
) -> int:
    """Multiply six rows by the queries, and return a bit for each row that may be near any."""
    width = rows.shape[1]
    a0 = a1 = a2 = a3 = a4 = a5 = splat(0)
    for axis in range(width):
        queries, at = load(panel, axis * LANES), first * width + axis
        a0 = multiply_add(splat(element(rows, at)), queries, a0)
        a1 = multiply_add(splat(element(rows, at + width)), queries, a1)
        a2 = multiply_add(splat(element(rows, at + 2 * width)), queries, a2)
        a3 = multiply_add(splat(element(rows, at + 3 * width)), queries, a3)
        a4 = multiply_add(splat(element(rows, at + 4 * width)), queries, a4)
        a5 = multiply_add(splat(element(rows, at + 5 * width)), queries, a5)
    near = 0
    for place, products in enumerate((a0, a1, a2, a3, a4, a5)):
        store(out, place * LANES, products)
        passed = _passing(products, element(half_norms, first + place), bounds, sign_invariant)
        near |= (passed != 0) << place
    return near


@inlined
def _passing(products: Any, half_norm: float, bounds: Array, sign_invariant: bool) -> int:
    """Return a bit for each query whose list the row may enter."""
    similarity = simd.magnitude(products) if sign_invariant else products
    return int(at_least(load(bounds, 0), splat(half_norm) - similarity))
