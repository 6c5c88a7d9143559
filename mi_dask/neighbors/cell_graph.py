"""A graph by matrix products against the nearest k-means cells, in a sketch of few dimensions."""

from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import chain, group, kmeans
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.shortlists import Cells
from mi_dask.numeric import Array, principal_axes, squared_distances

_PILOT_ROWS, _SKETCH_PILOT = 512, 96
_PILOT_DEPTH = 5  # times k
_AXES_ROWS, _AXES_VALUES = 4000, 3_000_000
_WIDTHS = (15, 23, 31, 39, 47, 63, 95, 127, 191, 255, 383, 511, 767)  # the tail adds one
_CELL_ROWS, _ROWS_PER_CENTRE = 600, 24
_BATCH, _SKETCHED = 4096, 1 << 22  # queries, and values
_TAIL_LIKENESS = 0.3  # the correlation assumed between two neighbours outside the sketch
# The shares of true neighbours that the sketch and the probes may lose, at the least effort.
# Offering each row to its own neighbours then finds many of them.
_SKETCH_LOSS, _PROBE_LOSS = 0.015, 0.1
_LENIENCE = 3  # on the first, before wide rows go without a sketch


class Sketch(NamedTuple):
    """Rows on their leading principal axes, and then the length of the rest."""

    points: Array
    extras: Array  # what a row adds to a squared distance, beyond that of the points

    @classmethod
    def of(cls, rows: Array, mean: Array, axes: Array | None) -> "Sketch":
        if axes is None:
            return cls(rows, np.zeros(len(rows), np.float32))
        step = _SKETCHED // len(mean)
        batches = (rows[start : start + step] - mean for start in range(0, len(rows), step))
        pieces = [cls.around(batch @ axes, np.vecdot(batch, batch)) for batch in batches]
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    @classmethod
    def around(cls, leading: Array, energies: Array) -> "Sketch":
        tails = np.maximum(energies - np.vecdot(leading, leading), 0)
        points = np.concatenate([leading, np.sqrt(_TAIL_LIKENESS * tails)[..., None]], axis=-1)
        return cls(points, (1 - _TAIL_LIKENESS) * tails)


class CellPlan(NamedTuple):
    sketch: Sketch
    centres: Array
    homes: Array
    probes: int
    length: int  # of a shortlist


def cells_graph(rows: Array, k: int, effort: float, rng: np.random.Generator) -> Neighbors:
    (points, extras), centres, homes, probes, length = plan_cells(rows, k, effort, rng)
    order, bounds = group(homes, len(centres))
    cells, found = Cells.of(points, extras, order, bounds, centres), Neighbors.empty(len(rows), k)
    router = _Router(centres)
    for start in range(0, len(rows), _BATCH):  # of near rows, which probe much the same cells
        batch = order[start : start + _BATCH]
        queries = points[batch]
        shortlists = cells.shortlists(queries, router.nearest(queries, probes), length)
        found.offer(rows, batch, shortlists)
    found.reciprocate(order)
    return found


def plan_cells(rows: Array, k: int, effort: float, rng: np.random.Generator) -> CellPlan:
    """As few dimensions and probes as a pilot sample turns out to need."""
    pilot = rng.choice(len(rows), min(len(rows), _PILOT_ROWS), replace=False)
    near = nearest(rows[pilot], rows, _PILOT_DEPTH * max(k, 20), own_indices=pilot).indices
    sketch, length = _choose_sketch(rows, pilot, near, k, _SKETCH_LOSS / 4**effort, rng)

    count = max(1, min(len(rows) // _CELL_ROWS, int(3 * np.sqrt(len(rows)))))
    sample = rng.choice(len(rows), min(len(rows), count * _ROWS_PER_CENTRE), replace=False)
    centres = chain(kmeans(sketch.points[sample], count, rng, rounds=4, assigning=_homes))
    homes = _homes(sketch.points, centres)

    ranks = squared_distances(*(p - centres[0] for p in (sketch.points[pilot], centres)))
    ranks = ranks.argsort(axis=1).argsort(axis=1)
    needed = np.take_along_axis(ranks, homes[near[:, :k]], axis=1)
    probes = int(np.quantile(needed, 1 - _PROBE_LOSS / 4**effort, method="higher")) + 1
    return CellPlan(sketch, centres, homes, probes, length)


def _choose_sketch(
    rows: Array, pilot: Array, near: Array, k: int, loss: float, rng: np.random.Generator
) -> tuple[Sketch, int]:
    """The cheapest sketch and length of shortlist that keep the pilot's `k` nearest.

    A narrow sketch is quick to scan, but needs longer shortlists, which are measured in full.
    """

    def nanoseconds(width: int, length: int) -> float:
        return float(width * 0.2 * len(rows) ** 0.5 + length * (130 + 0.15 * rows.shape[1]))

    count = min(_AXES_ROWS, _AXES_VALUES // min(rows.shape[1], 2048))
    sample = rows[rng.choice(len(rows), min(len(rows), count), replace=False)]
    mean = sample.mean(axis=0)
    axes = principal_axes(sample - mean, _WIDTHS[-1]).astype(np.float32)
    centred = rows[np.column_stack([pilot, near])[:_SKETCH_PILOT]] - mean
    leading, energies = centred @ axes, np.vecdot(centred, centred)
    ranks = {}  # of the true neighbours, by the width of the sketch
    for width in (w for w in _WIDTHS if w < axes.shape[1]):
        points, extras = Sketch.around(leading[..., :width], energies)
        gaps = points[:, 1:] - points[:, :1]
        guesses = np.vecdot(gaps, gaps) + extras[:, 1:]
        ranks[width] = guesses.argsort(axis=1).argsort(axis=1)[:, :k]
    for allowed in (loss, _LENIENCE * loss):
        # Two more, for the row itself and for rounding.
        lengths = {w: max(int(np.quantile(own, 1 - allowed)), k) + 2 for w, own in ranks.items()}
        # Longer lists are guesses: rows beyond the `near` ones would intrude.
        known = [option for option in lengths.items() if option[1] < 0.6 * near.shape[1]]
        width, length = min([(rows.shape[1], k + 2), *known], key=lambda one: nanoseconds(*one))
        if width < rows.shape[1]:
            return Sketch.of(rows, mean, axes[:, :width]), length
    return Sketch.of(rows, mean, None), length


def _homes(points: Array, centres: Array) -> Array:
    router, starts = _Router(centres), range(0, len(points), _BATCH)
    return np.concatenate([router.nearest(points[at : at + _BATCH], 1)[:, 0] for at in starts])


class _Router:
    """Finds a query's nearest centres, which it keeps in groups of neighbours."""

    def __init__(self, centres: Array) -> None:
        bounds = np.append(np.arange(0, len(centres), 256), len(centres))
        extras, order = np.zeros(len(centres), np.float32), np.arange(len(centres))
        self._groups = Cells.of(centres, extras, order, bounds, centres[bounds[:-1]])

    def nearest(self, queries: Array, count: int) -> Array:
        groups = np.arange(len(self._groups.centres), dtype=np.int32)
        return self._groups.shortlists(queries, np.tile(groups, (len(queries), 1)), count)
