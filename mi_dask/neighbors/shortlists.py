"""Shortlists of near rows, from products that never leave the registers unless they are near.

A shortlist is not sorted. Candidates are appended while they beat its bound, and when it is full
a bisection finds a tighter bound, which costs far less than keeping a heap.

The products are of int16. Each row is scaled to the longest length that cannot overflow them, so
they are good to about five digits.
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
    """Rows less their cell's centre, transposed in panels of 32, for the product's inner loop."""

    panels: Array  # (panels, lines, 32): pairs of int16, their unit, and half the squared length
    numbers: Array  # (panels * 32,) of the rows
    bounds: Array  # each cell's first panel
    centres: Array  # as `_terms` gives them

    @classmethod
    def of(cls, rows: Array, extras: Array, order: Array, bounds: Array, centres: Array) -> Self:
        """Cell c holds ``order[bounds[c]:bounds[c + 1]]``. `extras` add to squared distances."""
        starts = np.concatenate([[0], np.cumsum(-(-np.diff(bounds) // PADDING))])
        panels = simd.aligned_zeros((int(starts[-1]), (rows.shape[1] + 1) // 2 + 2, PADDING))
        panels[:, -1] = _FAR
        numbers = np.full(len(panels) * PADDING, MISSING, np.int32)
        _pack(
            rows, extras, order, bounds, panels, numbers, starts, packed(centres, rows.dtype.type)
        )
        return cls(panels, numbers, starts, _terms(centres, rows.itemsize // 4))

    def shortlists(self, queries: Array, probes: Array, length: int) -> Array:
        """The numbers of the `length` nearest rows in each query's `probes`, in any order.

        It is faster if the nearest cell comes first. MISSING ends a query's probes.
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
            unit = _unit(squared)
            for axis in range(rows.shape[1]):
                gap = centres[cell, axis] - rows[row, axis]
                shorts[panel, axis // 2, 2 * lane + axis % 2] = np.rint(gap / unit)
            panels[panel, -2, lane], panels[panel, -1, lane] = unit, (squared + extras[row]) / 2
            numbers[panel * PADDING + lane] = row


@inlined
def _unit(squared: np.float32) -> np.float32:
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
    room = 2 * length + -2 * length % PADDING
    scores = simd.scratch(len(queries), room)
    places = np.empty((len(queries), room), np.int32)
    counts, limits = np.zeros(len(queries), np.int64), np.full(len(queries), _FAR / 2, np.float32)
    shorts = np.zeros((_QUERIES, queries.shape[2]), np.int16)
    shifted, (units, halves, margins) = shorts.view(np.float32), np.ones((3, _QUERIES), np.float32)
    products, hits = simd.scratch(_QUERIES, _SPAN), np.empty(_QUERIES * _SPAN, np.int64)

    step = min(_SPAN, max(_CACHED // panels[0].size, 1) * PADDING)
    # Near cells go first, to tighten the bounds for the others. The busiest are the nearest.
    for visitors, runs in _visitors(probes[:, :1], starts), _visitors(probes[:, 1:], starts):
        for cell in np.argsort(runs[:-1] - runs[1:], kind="mergesort"):
            end = starts[cell + 1] * PADDING
            for start in range(starts[cell] * PADDING, end, step):
                span = min(step, end - start)
                for first in range(runs[cell], runs[cell + 1], _QUERIES):
                    some = visitors[first : min(first + _QUERIES, runs[cell + 1])]
                    _shift(queries, some, centres, cell, shorts, units, halves)
                    for i in range(_QUERIES):
                        margins[i] = limits[some[i]] - halves[i] if i < len(some) else -_FAR
                    found = _score(shifted, units, margins, panels, start, span, products, hits)
                    if margins[0] > _FAR / 4 and span >= 2 * length:
                        found = _first_bounds(products, span, halves, some, length, limits, hits)
                    _append(hits[:found], products, halves, some, start, length,
                            scores, places, counts, limits)  # fmt: skip

    lists = np.full((len(queries), length), MISSING, np.int32)
    for query in range(len(queries)):
        if counts[query] > length:
            _tighten(scores, places, counts, limits, query, length, 0)
        for place in range(counts[query]):
            lists[query, place] = numbers[places[query, place]]
    return lists


@compiled
def _visitors(probes: Array, starts: Array) -> tuple[Array, Array]:
    """The queries of one cell after another, and where each cell's begin."""
    runs = np.zeros(len(starts), np.int64)
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell == MISSING:
                break
            runs[cell + 1] += 1
    runs = np.cumsum(runs)
    free, visitors = runs.copy(), np.empty(runs[-1], np.int64)
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell == MISSING:
                break
            visitors[free[cell]] = query
            free[cell] += 1
    return visitors, runs


@inlined
def _shift(
    queries: Array,
    some: Array,
    centres: Array,
    cell: int,
    shorts: Array,
    units: Array,
    halves: Array,
) -> None:
    """Products around a near origin lose fewer digits."""
    width = queries.shape[2]
    for i, query in enumerate(some):
        energy = splat(0)
        for lane in range(0, width, LANES):
            gap = _gap(queries, query, centres, cell, lane)
            energy = multiply_add(gap, gap, energy)
        squared = simd.total(energy)
        units[i], halves[i] = _unit(squared), squared * np.float32(0.5)
        factor = splat(np.float32(1) / units[i])
        for lane in range(0, width, LANES):
            gap = _gap(queries, query, centres, cell, lane)
            simd.store_shorts(shorts, i * width + lane, gap * factor)


@inlined
def _gap(queries: Array, query: int, centres: Array, cell: int, lane: int) -> Any:
    _, terms, width = queries.shape
    own, other = query * terms * width + lane, cell * terms * width + lane
    gap = load(queries, own) - load(centres, other)
    if terms == 2:
        gap = gap - (load(centres, other + width) - load(queries, own + width))
    return gap


@inlined
def _score(
    shifted: Array,
    units: Array,
    margins: Array,
    panels: Array,
    start: int,
    span: int,
    products: Array,
    hits: Array,
) -> int:
    """Lists the vectors of `products` with a lane within its query's margin, and counts them."""
    pairs, stride, found = panels.shape[1] - 2, shifted.shape[1], 0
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
        found = _note(a0, own, halves, units[0], margins[0], offset, products, hits, found)
        found = _note(a1, own, halves, units[1], margins[1], _SPAN + offset, products, hits, found)
        found = _note(
            a2, own, halves, units[2], margins[2], 2 * _SPAN + offset, products, hits, found
        )
        found = _note(
            a3, own, halves, units[3], margins[3], 3 * _SPAN + offset, products, hits, found
        )
        found = _note(
            a4, own, halves, units[4], margins[4], 4 * _SPAN + offset, products, hits, found
        )
        found = _note(
            a5, own, halves, units[5], margins[5], 5 * _SPAN + offset, products, hits, found
        )
    return found


@inlined
def _note(
    sums: Any,
    own: Any,
    halves: Any,
    unit: float,
    margin: float,
    at: int,
    products: Array,
    hits: Array,
    found: int,
) -> int:
    """Without a branch, which the processor could not predict."""
    vector = multiply_add(simd.as_floats(sums) * own, splat(unit), halves)
    lanes = simd.at_least(splat(margin), vector)
    store(products, at, vector)
    hits[np.uint64(found)] = at << 32 | lanes
    return int(found + (lanes != 0))


@inlined
def _first_bounds(
    products: Array, span: int, halves: Array, some: Array, length: int, limits: Array, hits: Array
) -> int:
    """Bound the lists by one span's products, before any is appended, and list the hits anew."""
    found = 0
    for i, query in enumerate(some):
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
    some: Array,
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
        query = np.uint64(some[i])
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
                _tighten(scores, places, counts, limits, some[i], length, length // 8)
                count, limit = counts[query], limits[query]
        counts[query] = count


@inlined
def _tighten(
    scores: Array, places: Array, counts: Array, limits: Array, query: int, length: int, slack: int
) -> None:
    """Keep the best `length` candidates, or up to `slack` more."""
    room, count = scores.shape[1], counts[query]
    for place in range(count, room):
        scores[query, place] = _FAR
    low, high = _bisect(scores, query * room, room, length, slack)
    below = _count_up_to(scores, query * room, room, low)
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
    """Fewer than `length` scores lie below the first bound, and enough of them up to the second."""
    lows, highs = splat(_FAR), splat(_FAR)
    for lane in range(start, start + span, LANES):
        some = load(scores, lane)
        lows = simd.least(lows, some)
        highs = simd.least(highs, splat(0) - simd.zero_above(some, splat(_FAR / 2)))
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
