"""Brute-force nearest-neighbour search, and the recall of other searches against it."""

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
    """Return each query's `k` nearest rows, or all of them if there are fewer.

    Parameters
    ----------
    queries : ndarray of shape (n, width)
    rows : ndarray of shape (m, width)
    own_indices : ndarray of shape (n,), optional
        The row that each query must not find, which is usually itself.
    sign_invariant : bool
        Whether x and -x count as one point.

    Returns
    -------
    Neighbors
        Of shape (n, k). Distances are float64 if both inputs are, and otherwise float32.
    """
    dtype = np.float64 if queries.dtype == rows.dtype == np.float64 else np.float32
    found = Neighbors.empty(len(queries), min(k, len(rows) - (own_indices is not None)), dtype)
    found.scan(queries, rows, own_indices=own_indices, sign_invariant=sign_invariant)
    return found


def recall(found: Neighbors, ground_truth: Neighbors) -> float:
    """Return the fraction of found neighbours that are no farther than the last true one.

    Comparing distances, and not indices, accepts any of several tied or identical rows.
    """
    farthest = ground_truth.squared[:, -1:]
    limit = farthest * (1 + _LAST_BITS * np.finfo(farthest.dtype).eps)
    hits = (found.squared <= limit) | (found.indices == ground_truth.indices[:, -1:])
    return float(np.mean(hits & (found.indices != MISSING)))
