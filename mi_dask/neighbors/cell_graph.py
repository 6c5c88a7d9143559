"""The `cells` backend, which builds a k-nearest-neighbour graph by an inverted file (IVF) search.

Rows are clustered into k-means cells. Each row probes an adaptive number of cells, and scores their
rows in int16. Its shortlist is re-ranked by exact distances, and last the reverse edges are added.
"""

from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.kmeans import assign, chain, group, kmeans
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.probing import Probing
from mi_dask.neighbors.shortlists import Cells
from mi_dask.neighbors.sketches import LOSS_ALLOWANCE, choose_sketch
from mi_dask.numeric import Array, spans_of

_PILOT_ROWS = 384
_CELL_ROWS, _ROWS_PER_CENTRE, _ROUNDS = 450, 100, 5
_BATCH, _LONGEST = 4096, 1024  # queries at a time, and candidates
# The fractions of true neighbours that each step may lose, at a thoroughness of 0.
# The reverse edges then recover many of them.
_SKETCH_LOSS, _PROBE_LOSS, _ROUNDING_LOSS = 0.05, 0.11, 0.02


class CellPlan(NamedTuple):
    """A plan holds an IVF index of the rows, and the search settings that a pilot sample chose."""

    points: Array  # the rows, or their sketch
    assignments: Array  # each row's cell
    cells: Cells
    probing: Probing
    length: int  # of a shortlist

    def search(self, found: Neighbors, rows: Array, query_indices: Array) -> None:
        """Shortlist candidates for ``rows[query_indices]``, and re-rank them into `found`."""
        queries = self.points[query_indices]
        shortlists = self.cells.shortlists(queries, self.probing.probes(queries), self.length)
        found.offer(rows, query_indices, shortlists)


def cells_graph(rows: Array, k: int, thoroughness: float, rng: np.random.Generator) -> Neighbors:
    """Return the approximate (n, k) neighbours of `rows` (n, width) among themselves.

    Each 1 more of `thoroughness` divides the loss of recall that is allowed by 4.
    """
    found = Neighbors.empty(len(rows), k, rows.dtype)
    plan = plan_cells(rows, found, thoroughness, rng)
    order, _ = group(plan.assignments, len(plan.probing.centres))
    for span in spans_of(len(rows), _BATCH):  # of near rows, which probe much the same cells
        plan.search(found, rows, order[span])
    found.reciprocate(order)
    return found


def plan_cells(
    rows: Array, found: Neighbors, thoroughness: float, rng: np.random.Generator
) -> CellPlan:
    """Build the index, with as few dimensions, probes and candidates as a pilot sample needs.

    The neighbours that are found for the pilot rows are added to `found`.
    """
    k, leeway = found.indices.shape[1], 4.0**-thoroughness
    (points, extras), length = choose_sketch(rows, k, _SKETCH_LOSS * leeway, rng)
    count = max(1, min(len(rows) // _CELL_ROWS, int(3 * np.sqrt(len(rows)))))
    sample = np.sort(rng.choice(len(rows), min(len(rows), count * _ROWS_PER_CENTRE), replace=False))
    centres = chain(kmeans(points[sample], count, rng, rounds=_ROUNDS, dtype=points.dtype))
    assignments = assign(points, centres)

    pilot = rng.choice(len(rows), min(len(rows), _PILOT_ROWS), replace=False)
    ground_truth = nearest(rows[pilot], rows, k, own_indices=pilot)
    needed, probe_recall = assignments[ground_truth.indices], 1 - _PROBE_LOSS * leeway
    squared_radii = _mean_squared_radii(points[sample], assignments[sample], centres)
    probing = Probing.fit(centres, squared_radii, points[pilot], needed, probe_recall)
    cells = Cells.of(points, extras, *group(assignments, len(centres)), centres)
    plan = CellPlan(points, assignments, cells, probing, length)

    # Near duplicates are too close together for 16 bits to rank, so they need longer shortlists.
    other_losses = _ROUNDING_LOSS + LOSS_ALLOWANCE * _SKETCH_LOSS * (points is not rows)
    aim = probe_recall - leeway * other_losses
    while True:
        plan.search(found, rows, pilot)
        if recall(found.of(pilot), ground_truth) >= aim or 2 * plan.length > _LONGEST:
            return plan
        plan = plan._replace(length=2 * plan.length)


def _mean_squared_radii(points: Array, assignments: Array, centres: Array) -> Array:
    """Return the mean squared distance from each cell's points to its centre."""
    residuals = points - centres[assignments]
    sums = np.bincount(assignments, np.vecdot(residuals, residuals), len(centres))
    return np.asarray(sums / np.maximum(np.bincount(assignments, minlength=len(centres)), 1))
