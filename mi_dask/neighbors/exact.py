"""Exact search, and the recall of other searches against it."""

import numpy as np

from mi_dask.neighbors.lists import MISSING, Neighbors
from mi_dask.numeric import Array


def nearest(
    queries: Array,
    rows: Array,
    k: int,
    *,
    own_indices: Array | None = None,
    signless: bool = False,
) -> Neighbors:
    """Each query's `k` nearest rows, or all of them if there are fewer."""
    found = Neighbors.empty(len(queries), min(k, len(rows) - (own_indices is not None)))
    found.scan(queries, rows, own_indices=own_indices, signless=signless)
    return found


def recall(found: Neighbors, truth: Neighbors) -> float:
    """The share of neighbours that are no farther than the last true one.

    Judging by distance gives any of several tied or identical rows its due.
    """
    limit = truth.squared[:, -1:] * np.float32(1 + 1e-5)
    return float(np.mean((found.squared <= limit) & (found.indices != MISSING)))
