"""Exact search, and the recall of other searches against it."""

import numpy as np

from mi_dask.neighbors.lists import MISSING, Neighbors
from mi_dask.numeric import Array

_LAST_BITS = 4  # units of rounding, by which two sums of the same terms may differ


def nearest(
    queries: Array,
    rows: Array,
    k: int,
    *,
    own_indices: Array | None = None,
    sign_invariant: bool = False,
) -> Neighbors:
    """Each query's `k` nearest rows, or all of them if there are fewer."""
    dtype = np.float64 if queries.dtype == rows.dtype == np.float64 else np.float32
    found = Neighbors.empty(len(queries), min(k, len(rows) - (own_indices is not None)), dtype)
    found.scan(queries, rows, own_indices=own_indices, sign_invariant=sign_invariant)
    return found


def recall(found: Neighbors, truth: Neighbors) -> float:
    """The share of neighbours that are no farther than the last true one.

    Judging by distance gives any of several tied or identical rows its due.
    """
    limit = truth.squared[:, -1:] * (1 + _LAST_BITS * np.finfo(truth.squared.dtype).eps)
    hits = (found.squared <= limit) | (found.indices == truth.indices[:, -1:])
    return float(np.mean(hits & (found.indices != MISSING)))
