"""Edge weights that describe the source's manifold. Each row of weights sums to 1."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array

_LLE_RIDGE = 1e-3
_VALUES_PER_BATCH = 1 << 20


class Edges(NamedTuple):
    """These are the edges that leave a block of rows."""

    squared: Array  # (rows, k) squared lengths
    mean_squared: float  # over the whole graph
    # Fetches the block's source rows, a pool of rows, and each neighbour's place in the pool.
    source: Callable[[], tuple[Array, Array, Array]]


def reads_source(manifold: Callable[[Edges], Array]) -> bool:
    """Return whether a weighting needs the source rows, by trying it on one edge."""
    source = cache(lambda: (np.zeros((1, 1)), np.ones((1, 1)), np.zeros((1, 1), int)))
    manifold(Edges(np.ones((1, 1), np.float32), 1.0, source))
    return bool(source.cache_info().misses)


def heat_weights(edges: Edges) -> Array:
    """Return (rows, k) weights that are a Gaussian of the distance.

    These are the heat weights of Laplacian eigenmaps (Belkin and Niyogi 2003).
    """
    # Measuring from the nearest changes no ratio, and keeps an outlier's row from underflowing.
    excess = edges.squared.astype(np.float64) - edges.squared.min(axis=1, keepdims=True)
    weights: Array = np.exp(-excess / (edges.mean_squared or 1.0))
    weights /= weights.sum(axis=1)[:, None]
    return weights


def reconstruction_weights(edges: Edges) -> Array:
    """Return the (rows, k) weights that best rebuild each row from its neighbours.

    These are the weights of locally linear embedding (Roweis and Saul 2000).
    """
    rows, pool, places = edges.source()
    k = edges.squared.shape[1]
    weights = np.empty(edges.squared.shape)
    step = max(1, _VALUES_PER_BATCH // (k * max(k, rows.shape[1])))
    for start in range(0, len(rows), step):
        batch = slice(start, start + step)
        offsets = pool[places[batch, :k]] - rows[batch, None]  # (batch, k, width)
        grams = (offsets @ offsets.transpose(0, 2, 1)).astype(np.float64)
        traces = np.trace(grams, axis1=1, axis2=2)
        # Among identical rows the trace is 0, and the ridge alone gives equal weights.
        grams /= np.where(traces > 0, traces, 1)[:, None, None]
        grams += _LLE_RIDGE * np.eye(k)
        weights[batch] = np.linalg.solve(grams, np.ones((len(grams), k, 1)))[..., 0]
    weights /= weights.sum(axis=1)[:, None]
    return weights
