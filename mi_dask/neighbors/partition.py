"""A k-means partition into overlapping parts, each of which is searched by itself.

A row near a border is copied across it (multiple assignment), so that most pairs of neighbours have
a part in common.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import ROWS_PER_CENTRE, chain, kmeans
from mi_dask.neighbors.lists import MISSING, Neighbors
from mi_dask.numeric import Array

_PLANNED_COPIES = (3, 6, 12)  # of the average row
_MOST_COPIES = (1, 2, 3, 4, 5, 6, 8, 12, 16)  # of any row
_MARGINS = (*np.geomspace(0.02, 5, 50).tolist(), 1e9)
_OVERFILL = 1.4
_SAMPLE_PER_PART = 1000
# For each effort, the fraction of true neighbours that must have a part in common with their row.
# It caps an attempt's recall.
_COVERAGE = {-1: 0.75, 0: 0.975, 1: 0.99, 2: 0.997}


class Partition(NamedTuple):
    """A partition assigns rows to parts.

    A row goes to its nearest centres, up to 1 + `margin` times the least squared distance.
    """

    centres: Array
    most_copies: int
    margin: float

    def parts_of(self, rows: Array) -> Array:
        """Return the parts of `rows` (n, width) as (n, most_copies), padded with MISSING."""
        return self.among(nearest(rows, self.centres, self.most_copies))

    def among(self, ranked: Neighbors) -> Array:
        """Return the same as `parts_of`, given each row's nearest centres."""
        indices, squared = (column[:, : self.most_copies] for column in ranked)
        return np.where(squared <= squared[:, :1] * (1 + self.margin), indices, MISSING)


def sample_size(rows: int, part_rows: int, copies: int = _PLANNED_COPIES[-1]) -> int:
    """Return how many rows k-means needs. By default it is the most that any plan may need."""
    parts = -(-rows * copies // part_rows)
    return min(parts * _SAMPLE_PER_PART, max(part_rows, parts * ROWS_PER_CENTRE))


def plan_partition(
    sample: Callable[[int], Array],
    rows: int,
    part_rows: int,
    pilot: Array,
    pilot_neighbors: Array,
    effort: int,
    rng: np.random.Generator,
    *,
    settle: bool = False,
) -> Partition | None:
    """Plan parts of about `part_rows` rows, with as few copies as the pilot's neighbours allow.

    Parameters
    ----------
    sample : callable
        Returns a random sample of so many rows.
    rows : int
        The number of rows in all.
    pilot : ndarray of shape (queries, width)
    pilot_neighbors : ndarray of shape (queries, k, width)
        The true neighbours of each pilot row.
    effort : int
        The attempt's effort, from -1 to 2, which sets how many neighbours must stay together.
    settle : bool
        If no split keeps enough together, return the one that keeps the most, for as many copies as
        the effort allows.

    Returns
    -------
    Partition or None
        None, without `settle`, for rows with so little structure that no split will do.
    """
    if rows <= part_rows:
        return Partition(pilot[:1], 1, 0)
    closest, best_coverage = None, -1.0
    for level, planned in enumerate(_PLANNED_COPIES):
        count, size = -(-rows * planned // part_rows), sample_size(rows, part_rows, planned)
        centres = chain(kmeans(sample(size), count, rng, rounds=15, dtype=pilot.dtype))
        own, theirs = (
            nearest(points, centres, _MOST_COPIES[-1])
            for points in (pilot, np.concatenate(pilot_neighbors))
        )
        best, fewest = None, _OVERFILL * planned
        for most, margin in product(_MOST_COPIES, _MARGINS):
            partition = Partition(centres, min(most, len(centres)), margin)
            assignments = partition.among(own)
            copies = np.count_nonzero(assignments != MISSING) / len(assignments)
            if copies >= fewest:
                continue
            coverage = _coverage(assignments, partition.among(theirs))
            if coverage >= _COVERAGE[effort]:
                best, fewest = partition, copies
            elif coverage > best_coverage and level <= max(effort, 0):
                closest, best_coverage = partition, coverage
        if best:
            return best
    return closest if settle else None


def _coverage(own: Array, theirs: Array) -> float:
    """Return the fraction of pairs of a query and its neighbour that have a part in common."""
    theirs = theirs.reshape(len(own), -1, 1, theirs.shape[1])
    return float(((own[:, None, :, None] == theirs) & (theirs != MISSING)).any(axis=(2, 3)).mean())
