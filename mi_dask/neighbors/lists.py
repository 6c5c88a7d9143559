"""Sorted neighbour lists, and the compiled loops that fill and merge them.

The loops share one file because numba's cache notices changes only in a function's own file.
"""

from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array, compiled, inlined
from mi_dask.simd import lowest_bit, prefetch

MISSING = -1

# A tile of products stays in the second-level cache.
_QUERY_TILE, _ROW_TILE = 192, 512
_LANES = 32
_FETCHED_AHEAD = 128  # values of a row
_LAST_KEY = np.iinfo(np.int64).max
# Covers the rounding of a float32 product, relative to the rows' squared lengths.
_ROUNDING = np.float32(1e-5)


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first. Equal distances go by the lower index."""

    indices: Array  # (queries, k) int32, MISSING where none is known yet
    squared: Array  # (queries, k) float32 squared distances

    @classmethod
    def empty(cls, queries: int, k: int) -> "Neighbors":
        return cls(
            np.full((queries, k), MISSING, np.int32), np.full((queries, k), np.inf, np.float32)
        )

    def of(self, queries: Array | slice) -> "Neighbors":
        return Neighbors(self.indices[queries], self.squared[queries])

    def gaps(self) -> Array:
        """The queries whose lists are not full."""
        return np.flatnonzero((self.indices[:, -1:] == MISSING).any(axis=1))

    def scan(
        self,
        queries: Array,
        rows: Array,
        first_index: int = 0,
        *,
        among: Array | None = None,
        own_indices: Array | None = None,
        signless: bool = False,
    ) -> None:
        """Offer `rows`, numbered from `first_index`, to the queries. Offer each row once.

        Only the queries listed in `among` take part. None is given its entry of
        `own_indices`. With `signless`, x and -x are one point.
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
            _packed(queries, np.float32),
            _packed(among, np.int64),
            _packed(own_indices, np.int32),
            _packed(rows, np.float32),
            int(first_index),
            signless,
        )

    def merge(self, other: "Neighbors", positions: Array | None = None) -> None:
        """Keep the best of both, with the lists of `other` going to those at `positions`."""
        if not self.indices.size:
            return
        if positions is None:
            positions = np.arange(len(other.indices))
        _merge(
            self.indices,
            self.squared,
            _packed(positions, np.int64),
            _packed(other.indices, np.int32),
            _packed(other.squared, np.float32),
        )

    def offer(self, rows: Array, queries: Array, candidates: Array) -> None:
        """Measure the `candidates` of some of the `rows`, but not itself, repeats and gaps."""
        packed = (
            _packed(rows, np.float32),
            _packed(queries, np.int64),
            _packed(candidates, np.int32),
        )
        _measure(*self, *packed)

    def reciprocate(self, order: Array) -> None:
        """Offer each row to its neighbours. An `order` in which near rows follow is faster."""
        _reciprocate(*self, _packed(order, np.int64))


def _packed(values: Array, dtype: type) -> Array:
    # Any other type, layout or flag would make numba compile the loop once more.
    return np.require(values, dtype, ["C", "W", "E"])


@inlined
def _distance(a: Array, b: Array, sign: np.float32) -> np.float32:
    total = np.float32(0)
    for axis in range(len(a)):
        gap = a[axis] - sign * b[axis]
        total += gap * gap
    return total


@inlined
def _insert(indices: Array, squared: Array, query: int, index: int, distance: np.float32) -> None:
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
def _holds(indices: Array, query: int, index: int) -> bool:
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
            if not _holds(indices, query, index):
                _insert(indices, squared, query, index, distance)


@compiled
def _reciprocate(indices: Array, squared: Array, order: Array) -> None:
    limits = squared[:, -1].copy()
    for row in order:
        for place, other in enumerate(indices[row]):
            distance = squared[row, place]
            if other != MISSING and distance < limits[other] and not _holds(indices, other, row):
                _insert(indices, squared, other, row, distance)
                limits[other] = squared[other, -1]


@compiled
def _measure(
    indices: Array, squared: Array, rows: Array, queries: Array, candidates: Array
) -> None:
    keys, ordered = np.zeros((2, candidates.shape[1] + -candidates.shape[1] % 16), np.int64)
    distances = np.empty(1, np.float32)
    bits, width = distances.view(np.int32), rows.shape[1]
    for number, query in enumerate(queries):
        for index in candidates[min(number + 1, len(queries) - 1)]:
            for axis in range(0, min(width + 15, _FETCHED_AHEAD), 16):
                prefetch(rows, index * width + axis)
        count, is_new = 0, indices[query, 0] == MISSING
        for index in candidates[number]:
            if index >= 0 and index != query and (is_new or not _holds(indices, query, index)):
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
            bits[0], index = key >> 32, np.int32(key)
            if key == _LAST_KEY or filled == indices.shape[1]:
                continue
            if is_new:
                indices[query, filled], squared[query, filled] = index, distances[0]
                filled += 1
            else:
                _insert(indices, squared, query, index, distances[0])


@inlined
def _shift(row: Array, origin: Array, out: Array) -> np.float32:
    """Write ``row - origin`` and return a lower bound of half its squared length."""
    total = np.float32(0)
    for axis in range(len(row)):
        value = row[axis] - origin[axis]
        out[axis] = value
        total += value * value
    return np.float32(0.5) * (np.float32(1) - _ROUNDING) * total


@compiled
def _scan(
    indices: Array,
    squared: Array,
    queries: Array,
    among: Array,
    own_indices: Array,
    rows: Array,
    first_index: int,
    signless: bool,
) -> None:
    """Matrix products rule out most rows, and plain differences measure the rest.

    So the lists depend neither on the BLAS's rounding nor on how queries are batched.
    """
    width = rows.shape[1]
    query_tile = np.empty((_QUERY_TILE, width), np.float32)
    query_halves = np.empty(_QUERY_TILE, np.float32)
    origin = np.zeros(width, np.float32)
    for row_start in range(0, len(rows), _ROW_TILE):
        tile = rows[row_start : row_start + _ROW_TILE]
        padded = -(-len(tile) // _LANES) * _LANES
        row_tile = np.zeros((padded, width), np.float32)
        row_halves = np.full(padded, np.inf, np.float32)
        if not signless:
            origin = tile[0]  # products around a near origin lose fewer digits
        for j in range(len(tile)):
            row_halves[j] = _shift(tile[j], origin, row_tile[j])
        product_tile = np.empty((_QUERY_TILE, padded), np.float32)

        for query_start in range(0, len(among), _QUERY_TILE):
            batch = among[query_start : query_start + _QUERY_TILE]
            for i, query in enumerate(batch):
                query_halves[i] = _shift(queries[query], origin, query_tile[i])
            np.dot(query_tile[: len(batch)], row_tile.T, product_tile[: len(batch)])

            _sift(
                indices, squared, queries, batch, own_indices, query_halves,
                tile, first_index + row_start, row_halves, product_tile, signless,
            )  # fmt: skip


@inlined
def _sift(
    indices: Array,
    squared: Array,
    queries: Array,
    batch: Array,
    own_indices: Array,
    query_halves: Array,
    rows: Array,
    first_index: int,
    row_halves: Array,
    product_tile: Array,
    signless: bool,
) -> None:
    for i, query in enumerate(batch):
        own = own_indices[query] if len(own_indices) else MISSING
        products = product_tile[i]
        bound = np.float32(0.5) * squared[query, -1] - query_halves[i]
        for lane_start in range(0, len(products), _LANES):
            passed = _passing(row_halves, products, lane_start, bound, signless)
            while passed:
                j = lane_start + lowest_bit(passed)
                passed &= passed - 1
                sign = np.float32(-1 if signless and products[j] < 0 else 1)
                near = row_halves[j] - sign * products[j] <= bound
                if near and j < len(rows) and first_index + j != own:
                    distance = _distance(queries[query], rows[j], sign)
                    _insert(indices, squared, query, first_index + j, distance)
                    bound = np.float32(0.5) * squared[query, -1] - query_halves[i]


@inlined
def _passing(halves: Array, products: Array, start: int, bound: np.float32, signless: bool) -> int:
    """A bit for each of the next lanes whose row may be within the bound."""
    bits = np.uint32(0)
    for lane in range(_LANES):
        j = np.uint64(start + lane)  # unsigned, or the check for negative indices stops SIMD
        product = abs(products[j]) if signless else products[j]
        bits = np.uint32(
            bits | np.uint32(np.uint32(halves[j] - product <= bound) << np.uint32(lane))
        )
    return int(bits)
