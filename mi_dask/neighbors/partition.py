"""Overlapping parts: each row is copied to its nearest few, and neighbours must meet in one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import chain, kmeans
from mi_dask.numeric import Array

_USUAL_COPIES = 3
_MOST_COPIES = 12
_SAMPLE_PER_PART = 400
# By effort, the share of true neighbours that must meet. It caps the recall.
_MEETING = (0.955, 0.985, 0.995)


class Partition(NamedTuple):
    centres: Array
    copies: int

    def parts_of(self, rows: Array) -> Array:
        return nearest(rows, self.centres, self.copies).indices


def plan_partition(
    sample: Callable[[int], Array],
    rows: int,
    part_rows: int,
    pilot: Array,
    pilot_neighbors: Array,
    effort: int,
    rng: np.random.Generator,
) -> Partition | None:
    """Parts of about `part_rows` rows, with as few copies as the pilot's neighbours allow.

    `pilot` is (queries, width) and `pilot_neighbors` (queries, k, width). Returns None for
    rows with so little structure that no split keeps their neighbours together.
    """
    if rows <= part_rows:
        return Partition(pilot[:1], 1)
    for planned in (_USUAL_COPIES, 6, _MOST_COPIES):
        count = -(-rows * planned // part_rows)
        centres = chain(kmeans(sample(count * _SAMPLE_PER_PART), count, rng))
        own = nearest(pilot, centres, planned + 1).indices
        theirs = nearest(np.concatenate(pilot_neighbors), centres, planned + 1).indices
        theirs = theirs.reshape(*pilot_neighbors.shape[:2], -1)
        for copies in range(1, own.shape[1] + 1):
            shared = own[:, None, :copies, None] == theirs[:, :, None, :copies]
            if shared.any(axis=(2, 3)).mean() >= _MEETING[effort]:
                return Partition(centres, copies)
    return None
