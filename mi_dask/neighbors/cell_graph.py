"""A graph by matrix products against the likeliest k-means cells."""

from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import chain, group, kmeans
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.probing import Probing
from mi_dask.neighbors.shortlists import Cells
from mi_dask.neighbors.sketches import Sketch, choose_sketch
from mi_dask.numeric import Array

_PILOT_ROWS = 384
_CELL_ROWS, _ROWS_PER_CENTRE, _ROUNDS = 450, 100, 5
_BATCH = 4096
# The shares of true neighbours that the sketch and the probes may lose, at the least effort.
# Offering each row to its own neighbours then finds many of them.
_SKETCH_LOSS, _PROBE_LOSS = 0.05, 0.11


class CellPlan(NamedTuple):
    sketch: Sketch
    homes: Array
    probing: Probing
    length: int  # of a shortlist


def cells_graph(rows: Array, k: int, effort: float, rng: np.random.Generator) -> Neighbors:
    (points, extras), homes, probing, length = plan_cells(rows, k, effort, rng)
    order, bounds = group(homes, len(probing.centres))
    cells = Cells.of(points, extras, order, bounds, probing.centres)
    found = Neighbors.empty(len(rows), k)
    for start in range(0, len(rows), _BATCH):  # of near rows, which probe much the same cells
        queries = points[batch := order[start : start + _BATCH]]
        found.offer(rows, batch, cells.shortlists(queries, probing.probes(queries), length))
    found.reciprocate(order)
    return found


def plan_cells(rows: Array, k: int, effort: float, rng: np.random.Generator) -> CellPlan:
    """As few dimensions and probes as a pilot sample turns out to need."""
    sketch, length = choose_sketch(rows, k, _SKETCH_LOSS / 4**effort, rng)
    count = max(1, min(len(rows) // _CELL_ROWS, int(3 * np.sqrt(len(rows)))))
    sample = rng.choice(len(rows), min(len(rows), count * _ROWS_PER_CENTRE), replace=False)
    points = sketch.points[np.sort(sample)]
    centres = chain(kmeans(points, count, rng, rounds=_ROUNDS, assigning=_homes))
    homes = _homes(sketch.points, centres)
    points -= centres[sampled := homes[np.sort(sample)]]
    sums, sizes = (np.bincount(sampled, w, len(centres)) for w in (np.vecdot(points, points), None))

    pilot = rng.choice(len(rows), min(len(rows), _PILOT_ROWS), replace=False)
    needed = homes[nearest(rows[pilot], rows, k, own_indices=pilot).indices]
    spreads, share = sums / np.maximum(sizes, 1), 1 - _PROBE_LOSS / 4**effort
    probing = Probing.fit(centres, spreads, sketch.points[pilot], needed, share)
    return CellPlan(sketch, homes, probing, length)


def _homes(points: Array, centres: Array) -> Array:
    """Each point's nearest centre. Those are taken in groups, as if they were a cell's rows."""
    bounds = np.append(np.arange(0, len(centres), 512), len(centres))
    groups = Cells.of(*Sketch.whole(centres), np.arange(len(centres)), bounds, centres[bounds[:-1]])
    probes = np.tile(np.arange(len(groups.centres), dtype=np.int32), (_BATCH, 1))
    batches = (points[start : start + _BATCH] for start in range(0, len(points), _BATCH))
    return np.concatenate([groups.shortlists(own, probes[: len(own)], 1)[:, 0] for own in batches])
