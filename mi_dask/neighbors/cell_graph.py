"""A graph by matrix products against the likeliest k-means cells."""

from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.kmeans import assign, chain, group, kmeans
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.probing import Probing
from mi_dask.neighbors.shortlists import Cells
from mi_dask.neighbors.sketches import LENIENCE, choose_sketch
from mi_dask.numeric import Array, spans_of

_PILOT_ROWS = 384
_CELL_ROWS, _ROWS_PER_CENTRE, _ROUNDS = 450, 100, 5
_BATCH, _LONGEST = 4096, 1024  # queries, and a shortlist
# The shares of true neighbours that each step may lose, at the least effort.
# Offering each row to its own neighbours then finds many of them.
_SKETCH_LOSS, _PROBE_LOSS, _ROUNDING_LOSS = 0.05, 0.11, 0.02


class CellPlan(NamedTuple):
    points: Array  # the rows, or their sketch
    homes: Array
    cells: Cells
    probing: Probing
    length: int  # of a shortlist

    def search(self, found: Neighbors, rows: Array, some: Array) -> None:
        queries = self.points[some]
        shortlists = self.cells.shortlists(queries, self.probing.probes(queries), self.length)
        found.offer(rows, some, shortlists)


def cells_graph(rows: Array, k: int, effort: float, rng: np.random.Generator) -> Neighbors:
    found = Neighbors.empty(len(rows), k, rows.dtype)
    plan = plan_cells(rows, found, effort, rng)
    order, _ = group(plan.homes, len(plan.probing.centres))
    for span in spans_of(len(rows), _BATCH):  # of near rows, which probe much the same cells
        plan.search(found, rows, order[span])
    found.reciprocate(order)
    return found


def plan_cells(rows: Array, found: Neighbors, effort: float, rng: np.random.Generator) -> CellPlan:
    """As few dimensions, probes and candidates as a pilot sample needs. Its lists go to `found`."""
    k, ease = found.indices.shape[1], 4.0**-effort
    (points, extras), length = choose_sketch(rows, k, _SKETCH_LOSS * ease, rng)
    count = max(1, min(len(rows) // _CELL_ROWS, int(3 * np.sqrt(len(rows)))))
    sample = np.sort(rng.choice(len(rows), min(len(rows), count * _ROWS_PER_CENTRE), replace=False))
    centres = chain(kmeans(points[sample], count, rng, rounds=_ROUNDS, dtype=points.dtype))
    homes = assign(points, centres)

    pilot = rng.choice(len(rows), min(len(rows), _PILOT_ROWS), replace=False)
    truth, share = nearest(rows[pilot], rows, k, own_indices=pilot), 1 - _PROBE_LOSS * ease
    spreads = _spreads(points[sample], homes[sample], centres)
    probing = Probing.fit(centres, spreads, points[pilot], homes[truth.indices], share)
    cells = Cells.of(points, extras, *group(homes, len(centres)), centres)
    plan = CellPlan(points, homes, cells, probing, length)

    # Near duplicates are too close together for 16 bits to rank, so they need longer shortlists.
    enough = share - ease * (_ROUNDING_LOSS + LENIENCE * _SKETCH_LOSS * (points is not rows))
    while True:
        plan.search(found, rows, pilot)
        if recall(found.of(pilot), truth) >= enough or 2 * plan.length > _LONGEST:
            return plan
        plan = plan._replace(length=2 * plan.length)


def _spreads(points: Array, homes: Array, centres: Array) -> Array:
    """Each cell's mean squared radius."""
    gaps = points - centres[homes]
    sums = np.bincount(homes, np.vecdot(gaps, gaps), len(centres))
    return np.asarray(sums / np.maximum(np.bincount(homes, minlength=len(centres)), 1))
