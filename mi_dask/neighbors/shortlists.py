"""Candidate shortlists for the `cells` backend, scored in int16 and kept by a running threshold.

A dot product leaves the registers only if its row is near. A shortlist is not sorted: candidates
are appended while they beat its bound, and when it is full a bisection finds a tighter bound. That
costs far less than keeping a heap.

The products are of int16 (scalar quantisation). Each row is scaled to the largest norm that cannot
overflow them, so they are good to about five digits. Its *quantum* is the value of one integer
step.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from mi_dask import simd
from mi_dask.neighbors.lists import MISSING
from mi_dask.numeric import Array, compiled, inlined, packed
from mi_dask.simd import (
    LANES,
    PADDING,
    element,
    load,
    multiply_add,
    multiply_add_shorts,
    splat,
    store,
)

_QUERIES = 6  # in a tile of registers
_SPAN = 512  # rows between two looks at the bounds
_CACHED = 1 << 17  # values of those rows, so that they stay in the second-level cache
_FAR = np.float32(1e30)


class Cells(NamedTuple):
    """Cells are inverted lists of quantised residuals: each row less its cell's centre.

    They are transposed in panels of 32 rows, for the product's inner loop.
    """

    panels: Array  # (panels, lines, 32): pairs of int16, their quantum, and half the squared norm
    numbers: Array  # (panels * 32,) each row's index, or MISSING
    bounds: Array  # each cell's first panel
    centres: Array  # as `_terms` gives them

    @classmethod
    def of(cls, rows: Array, extras: Array, order: Array, bounds: Array, centres: Array) -> Self:
        """Quantise and pack the rows, cell by cell.

        Parameters
        ----------
        rows : ndarray of shape (n, width)
        extras : ndarray of shape (n,)
            What each row adds to its squared distances.
        order : ndarray of shape (n,)
        bounds : ndarray of shape (cells + 1,)
            Cell c holds the rows ``order[bounds[c]:bounds[c + 1]]``.
        centres : ndarray of shape (cells, width)
        """
        starts = np.concatenate([[0], np.cumsum(-(-np.diff(bounds) // PADDING))])
        panels = simd.aligned_zeros((int(starts[-1]), (rows.shape[1] + 1) // 2 + 2, PADDING))
        panels[:, -1] = _FAR
        numbers = np.full(len(panels) * PADDING, MISSING, np.int32)
        _pack(
            rows, extras, order, bounds, panels, numbers, starts, packed(centres, rows.dtype.type)
        )
        return cls(panels, numbers, starts, _terms(centres, rows.itemsize // 4))

    def shortlists(self, queries: Array, probes: Array, length: int) -> Array:
        """Return the indices of the nearest rows in each query's cells, in any order.

        Parameters
        ----------
        queries : ndarray of shape (n, width)
        probes : ndarray of shape (n, most probes)
            MISSING ends a query's cells. It is faster if the nearest cell comes first.

        Returns
        -------
        ndarray of shape (n, length)
            Padded with MISSING.
        """
        return _shortlists(_terms(queries, self.centres.shape[1]), probes, length, *self)


def _terms(rows: Array, count: int) -> Array:
    """Return (rows, count, padded width) in float32: the rows, and then what that rounds off."""
    terms = simd.pad_columns(np.broadcast_to(rows[:, None], (len(rows), count, rows.shape[1])))
    if count == 2:
        terms[:, 1, : rows.shape[1]] = rows - terms[:, 0, : rows.shape[1]]
    return terms


@compiled
def _pack(
    rows: Array,
    extras: Array,
    order: Array,
    bounds: Array,
    panels: Array,
    numbers: Array,
    starts: Array,
    centres: Array,
) -> None:
    shorts = panels.view(np.int16)
    for cell in range(len(centres)):
        for place, row in enumerate(order[bounds[cell] : bounds[cell + 1]]):
            panel, lane = divmod(starts[cell] * PADDING + place, PADDING)
            squared = np.float32(0)
            for axis in range(rows.shape[1]):
                squared += np.float32(rows[row, axis] - centres[cell, axis]) ** 2
            quantum = _quantum(squared)
            for axis in range(rows.shape[1]):
                residual = centres[cell, axis] - rows[row, axis]
                shorts[panel, axis // 2, 2 * lane + axis % 2] = np.rint(residual / quantum)
            panels[panel, -2, lane], panels[panel, -1, lane] = quantum, (squared + extras[row]) / 2
            numbers[panel * PADDING + lane] = row


@inlined
def _quantum(squared: np.float32) -> np.float32:
    return np.float32(max(np.sqrt(squared), np.float32(1e-15)) / simd.SHORT_LENGTH)


@compiled
def _shortlists(
    queries: Array,
    probes: Array,
    length: int,
    panels: Array,
    numbers: Array,
    starts: Array,
    centres: Array,
) -> Array:
    capacity = 2 * length + -2 * length % PADDING
    scores = simd.scratch(len(queries), capacity)
    places = np.empty((len(queries), capacity), np.int32)
    counts, limits = np.zeros(len(queries), np.int64), np.full(len(queries), _FAR / 2, np.float32)
    shorts = np.zeros((_QUERIES, queries.shape[2]), np.int16)
    shifted, (quanta, halves, margins) = shorts.view(np.float32), np.ones((3, _QUERIES), np.float32)
    products, hits = simd.scratch(_QUERIES, _SPAN), np.empty(_QUERIES * _SPAN, np.int64)

    step = min(_SPAN, max(_CACHED // panels[0].size, 1) * PADDING)
    # Near cells go first, to tighten the bounds for the others. The busiest are the nearest.
    for by_cell, offsets in _by_cell(probes[:, :1], starts), _by_cell(probes[:, 1:], starts):
        for cell in np.argsort(offsets[:-1] - offsets[1:], kind="mergesort"):
            end = starts[cell + 1] * PADDING
            for start in range(starts[cell] * PADDING, end, step):
                span = min(step, end - start)
                for first in range(offsets[cell], offsets[cell + 1], _QUERIES):
                    batch = by_cell[first : min(first + _QUERIES, offsets[cell + 1])]
                    _shift(queries, batch, centres, cell, shorts, quanta, halves)
                    for i in range(_QUERIES):
                        margins[i] = limits[batch[i]] - halves[i] if i < len(batch) else -_FAR
                    found = _score(shifted, quanta, margins, panels, start, span, products, hits)
                    if margins[0] > _FAR / 4 and span >= 2 * length:
                        found = _first_bounds(products, span, halves, batch, length, limits, hits)
                    _append(hits[:found], products, halves, batch, start, length,
                            scores, places, counts, limits)  # fmt: skip

    lists = np.full((len(queries), length), MISSING, np.int32)
    for query in range(len(queries)):
        if counts[query] > length:
            _tighten(scores, places, counts, limits, query, length, 0)
        for place in range(counts[query]):
            lists[query, place] = numbers[places[query, place]]
    return lists


@compiled
def _by_cell(probes: Array, starts: Array) -> tuple[Array, Array]:
    """Return the queries that probe each cell, cell after cell, and each cell's offset in them."""
    offsets = np.zeros(len(starts), np.int64)
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell == MISSING:
                break
            offsets[cell + 1] += 1
    offsets = np.cumsum(offsets)
    free, by_cell = offsets.copy(), np.empty(offsets[-1], np.int64)
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell == MISSING:
                break
            by_cell[free[cell]] = query
            free[cell] += 1
    return by_cell, offsets


@inlined
def _shift(
    queries: Array,
    batch: Array,
    centres: Array,
    cell: int,
    shorts: Array,
    quanta: Array,
    halves: Array,
) -> None:
    """Quantise the queries' residuals from a cell's centre, where products lose fewer digits."""
    width = queries.shape[2]
    for i, query in enumerate(batch):
        squares = splat(0)
        for lane in range(0, width, LANES):
            residual = _residual(queries, query, centres, cell, lane)
            squares = multiply_add(residual, residual, squares)
        squared = simd.total(squares)
        quanta[i], halves[i] = _quantum(squared), squared * np.float32(0.5)
        factor = splat(np.float32(1) / quanta[i])
        for lane in range(0, width, LANES):
            residual = _residual(queries, query, centres, cell, lane)
            simd.store_shorts(shorts, i * width + lane, residual * factor)


@inlined
def _residual(queries: Array, query: int, centres: Array, cell: int, lane: int) -> Any:
    _, terms, width = queries.shape
    own, other = query * terms * width + lane, cell * terms * width + lane
    residual = load(queries, own) - load(centres, other)
    if terms == 2:
        residual = residual - (load(centres, other + width) - load(queries, own + width))
    return residual


@inlined
def _score(
    shifted: Array,
    quanta: Array,
    margins: Array,
    panels: Array,
    start: int,
    span: int,
    out: Array,
    hits: Array,
) -> int:
    """Score a span of rows into `out`, and return the number of `hits`.

    A hit is a vector of `out` that has a lane within its query's margin.
    """
    pairs, stride, count = panels.shape[1] - 2, shifted.shape[1], 0
    for offset in range(0, span, LANES):
        panel, lane = (start + offset) // PADDING, offset % PADDING
        at = panel * (pairs + 2) * PADDING + lane
        a0 = a1 = a2 = a3 = a4 = a5 = splat(0)
        for axis in range(pairs):
            rows = load(panels, at + axis * PADDING)
            a0 = multiply_add_shorts(splat(element(shifted, axis)), rows, a0)
            a1 = multiply_add_shorts(splat(element(shifted, stride + axis)), rows, a1)
            a2 = multiply_add_shorts(splat(element(shifted, 2 * stride + axis)), rows, a2)
            a3 = multiply_add_shorts(splat(element(shifted, 3 * stride + axis)), rows, a3)
            a4 = multiply_add_shorts(splat(element(shifted, 4 * stride + axis)), rows, a4)
            a5 = multiply_add_shorts(splat(element(shifted, 5 * stride + axis)), rows, a5)
        own, halves = load(panels, at + pairs * PADDING), load(panels, at + (pairs + 1) * PADDING)
        count = _record(a0, own, halves, quanta[0], margins[0], offset, out, hits, count)
        count = _record(a1, own, halves, quanta[1], margins[1], _SPAN + offset, out, hits, count)
        count = _record(
            a2, own, halves, quanta[2], margins[2], 2 * _SPAN + offset, out, hits, count
        )
        count = _record(
            a3, own, halves, quanta[3], margins[3], 3 * _SPAN + offset, out, hits, count
        )
        count = _record(
            a4, own, halves, quanta[4], margins[4], 4 * _SPAN + offset, out, hits, count
        )
        count = _record(
            a5, own, halves, quanta[5], margins[5], 5 * _SPAN + offset, out, hits, count
        )
    return count


@inlined
def _record(
    sums: Any,
    own: Any,
    halves: Any,
    quantum: float,
    margin: float,
    at: int,
    out: Array,
    hits: Array,
    count: int,
) -> int:
    """Store one vector of scores and count it if it is a hit, without an unpredictable branch."""
    vector = multiply_add(simd.as_floats(sums) * own, splat(quantum), halves)
    lanes = simd.at_least(splat(margin), vector)
    store(out, at, vector)
    hits[np.uint64(count)] = at << 32 | lanes
    return int(count + (lanes != 0))


@inlined
def _first_bounds(
    products: Array, span: int, halves: Array, batch: Array, length: int, limits: Array, hits: Array
) -> int:
    """Bound the lists by one span's products, before any is appended, and list the hits anew."""
    found = 0
    for i, query in enumerate(batch):
        high = _bisect(products, i * _SPAN, span, length, length // 8)[1]
        rounding = np.float32(1e-6) * (abs(high) + halves[i]) + np.float32(1e-30)
        limits[query] = min(limits[query], high + halves[i] + rounding)
        for at in range(i * _SPAN, i * _SPAN + span, LANES):
            lanes = simd.at_least(splat(high), load(products, at))
            hits[np.uint64(found)] = at << 32 | lanes
            found += lanes != 0
    return found


@inlined
def _append(
    hits: Array,
    products: Array,
    halves: Array,
    batch: Array,
    start: int,
    length: int,
    scores: Array,
    places: Array,
    counts: Array,
    limits: Array,
) -> None:
    for hit in hits:
        at, lanes = hit >> 32, hit & 0xFFFFFFFF
        i = np.uint64(at // _SPAN)
        query = np.uint64(batch[i])
        count, limit = counts[query], limits[query]
        while lanes:
            own = at + simd.lowest_bit(lanes)
            lanes &= lanes - 1
            score = element(products, own) + halves[i]
            scores[query, np.uint64(count)] = score
            places[query, np.uint64(count)] = start + own % _SPAN
            count += score < limit
            if count == scores.shape[1]:
                counts[query] = count
                _tighten(scores, places, counts, limits, batch[i], length, length // 8)
                count, limit = counts[query], limits[query]
        counts[query] = count


@inlined
def _tighten(
    scores: Array, places: Array, counts: Array, limits: Array, query: int, length: int, slack: int
) -> None:
    """Keep the best `length` candidates, or up to `slack` more."""
    capacity, count = scores.shape[1], counts[query]
    for place in range(count, capacity):
        scores[query, place] = _FAR
    low, high = _bisect(scores, query * capacity, capacity, length, slack)
    below = _count_up_to(scores, query * capacity, capacity, low)
    if below >= length:  # so many tie for the first place
        high, low, below = low, -_FAR, 0
    kept, spare = 0, length + slack - below
    for place in range(count):
        score = scores[query, place]
        is_edge = (low < score) & (score <= high) & (spare > 0)
        spare -= is_edge
        scores[query, np.uint64(kept)], places[query, np.uint64(kept)] = score, places[query, place]
        kept += (score <= low) | is_edge
    counts[query], limits[query] = kept, high


@inlined
def _bisect(scores: Array, start: int, span: int, length: int, slack: int) -> tuple[Any, Any]:
    """Return (low, high): fewer than `length` scores lie below low, and enough up to high."""
    lows, highs = splat(_FAR), splat(_FAR)
    for lane in range(start, start + span, LANES):
        vector = load(scores, lane)
        lows = simd.least(lows, vector)
        highs = simd.least(highs, splat(0) - simd.zero_above(vector, splat(_FAR / 2)))
    low, high = -simd.largest(splat(0) - lows), simd.largest(splat(0) - highs)
    if _count_up_to(scores, start, span, high) < length:
        return low, np.float32(_FAR / 2)
    for _ in range(48):
        middle = low + (high - low) * np.float32(0.5)
        if not low < middle < high:
            break
        within = _count_up_to(scores, start, span, middle)
        low, high = (middle, high) if within < length else (low, middle)
        if length <= within <= length + slack:
            break
    return low, high


@inlined
def _count_up_to(scores: Array, start: int, span: int, bound: float) -> int:
    count = 0
    for lane in range(start, start + span, LANES):
        count += simd.bit_count(simd.at_least(splat(bound), load(scores, lane)))
    return count
