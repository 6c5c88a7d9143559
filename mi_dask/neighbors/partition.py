"""Overlapping parts: a row near a border is copied across it, so that neighbours meet in a part."""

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
# By effort, the share of true neighbours that must meet. It caps an attempt's recall.
_MEETING = {-1: 0.75, 0: 0.975, 1: 0.99, 2: 0.997}


class Partition(NamedTuple):
    """A row goes to its nearest centres, up to 1 + `margin` times the least squared distance."""

    centres: Array
    most_copies: int
    margin: float

    def parts_of(self, rows: Array) -> Array:
        """(rows, most copies), filled up with MISSING."""
        return self.among(nearest(rows, self.centres, self.most_copies))

    def among(self, ranked: Neighbors) -> Array:
        indices, squared = (column[:, : self.most_copies] for column in ranked)
        return np.where(squared <= squared[:, :1] * (1 + self.margin), indices, MISSING)


def sample_size(rows: int, part_rows: int, copies: int = _PLANNED_COPIES[-1]) -> int:
    """Of the sample that places the centres. By default, the largest that a plan may need."""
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
    """Parts of about `part_rows` rows, with as few copies as the pilot's neighbours allow.

    `pilot` is (queries, width) and `pilot_neighbors` (queries, k, width). Returns None for
    rows with so little structure that no split keeps their neighbours together, or with `settle`
    the split that keeps the most together, for as many copies as the effort allows.
    """
    if rows <= part_rows:
        return Partition(pilot[:1], 1, 0)
    closest, most_met = None, -1.0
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
            homes = partition.among(own)
            copies = np.count_nonzero(homes != MISSING) / len(homes)
            if copies >= fewest:
                continue
            met = _meeting(homes, partition.among(theirs))
            if met >= _MEETING[effort]:
                best, fewest = partition, copies
            elif met > most_met and level <= max(effort, 0):
                closest, most_met = partition, met
        if best:
            return best
    return closest if settle else None


def _meeting(own: Array, theirs: Array) -> float:
    """The share of pairs of a query and its neighbour that have a part in common."""
    theirs = theirs.reshape(len(own), -1, 1, theirs.shape[1])
    return float(((own[:, None, :, None] == theirs) & (theirs != MISSING)).any(axis=(2, 3)).mean())
