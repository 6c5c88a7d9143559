"""The exact solver: every block of rows adds its share to the scatter."""

import numpy as np
from scipy import sparse

from mi_dask.numeric import Array, gram


def residuals_of(target: Array, pool: Array, places: Array, weights: Array) -> Array:
    """R = Y - WY for a block, whose neighbours' target rows are ``pool[places]``."""
    rows, k = weights.shape
    starts = np.arange(0, rows * k + 1, k)
    links = weights.astype(pool.dtype).ravel()  # or the whole pool would be converted
    graph = sparse.csr_array((links, places[:, :k].ravel(), starts), (rows, len(pool)))
    residuals: Array = target - graph @ pool
    return residuals


def scatter_of(target: Array, residuals: Array) -> Array:
    return np.stack([gram(residuals), gram(target)])
