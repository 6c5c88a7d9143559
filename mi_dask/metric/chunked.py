"""The exact solver, in which every block of rows adds its partial sum to the scatter."""

import numpy as np
from scipy import sparse

from mi_dask.numeric import Array, gram


def residuals_of(target: Array, pool: Array, places: Array, weights: Array) -> Array:
    """Return the residuals R = Y - WY of a block, in the shape of `target`.

    Parameters
    ----------
    target : ndarray of shape (n, width)
    pool : ndarray of shape (m, width)
        The target rows of the block's neighbours.
    places : ndarray of shape (n, k or more)
        Each neighbour's index in `pool`.
    weights : ndarray of shape (n, k)
    """
    rows, k = weights.shape
    starts = np.arange(0, rows * k + 1, k)
    links = weights.astype(pool.dtype).ravel()  # or the whole pool would be converted
    graph = sparse.csr_array((links, places[:, :k].ravel(), starts), (rows, len(pool)))
    residuals: Array = target - graph @ pool
    return residuals


def scatter_of(target: Array, residuals: Array) -> Array:
    """Return RᵀR and YᵀY as (2, width, width), given a block's two (n, width) arrays."""
    return np.stack([gram(residuals), gram(target)])
