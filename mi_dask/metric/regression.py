"""Kernel ridge regression from a metric's points onto the source."""

import numpy as np
from scipy import linalg

from mi_dask.metric.embedding import KernelLayer, similarities, spread_of
from mi_dask.metric.solve import Metric
from mi_dask.numeric import Array, gram, principal_axes, spans_of, unit_rows

MOST_LANDMARKS = 5000

_WIDEST_SOURCE, _REDUCED_SOURCE = 1536, 512  # the models that read text are narrower
_BANDWIDTH = 0.5  # of the points' total variance; a wider kernel blurs categories
_BATCH = 2000
_JITTER = 1e-6  # keeps the equations solvable when two landmarks are the same


def centred_source(source: Array) -> Array:
    """Return `source` (n, width) as it is predicted: centred, and reduced by PCA if it is wide."""
    centred = source - source.mean(axis=0, dtype=np.float64)
    if centred.shape[1] > _WIDEST_SOURCE:
        centred = centred @ principal_axes(centred, _REDUCED_SOURCE)
    return np.asarray(centred / spread_of(centred), np.float32)


def fit_regression(points: Array, source: Array, ridge: float, seed: int) -> KernelLayer:
    """Return the layer that predicts the direction of a centred `source` from `points`.

    Every row is a landmark of the RBF kernel, up to MOST_LANDMARKS. Beyond that a random sample is,
    and all rows are fitted by Nyström's method.
    """
    points = points.astype(np.float32)
    drawn = np.sort(np.random.default_rng(seed).permutation(len(points))[:MOST_LANDMARKS])
    landmarks, bandwidth = points[drawn], _BANDWIDTH * spread_of(points) ** 2
    kernel = similarities(landmarks, landmarks, bandwidth)
    if len(landmarks) == len(points):
        left, right = kernel, source
        left[np.diag_indices_from(left)] += ridge
    else:
        left, right = ridge * kernel.astype(np.float64), np.zeros((len(drawn), source.shape[1]))
        left[np.diag_indices_from(left)] += _JITTER * len(left)
        for batch in spans_of(len(points), _BATCH):
            activations = similarities(points[batch], landmarks, bandwidth).astype(np.float64)
            left += gram(activations)
            right += activations.T @ source[batch]
    weights = linalg.cho_solve(linalg.cho_factor(left, overwrite_a=True), right)
    # Predictions shrink towards the mean, and at length 1 they compare with the source's own rows.
    metric = Metric(weights.astype(np.float32), np.empty(0), unit_length=source.shape[1] > 1)
    return KernelLayer(landmarks, bandwidth, np.zeros(1, np.float32), metric)


def directions_of(source: Array) -> Array:
    """Return what a perfect regression would give for the rows of a centred `source`."""
    return unit_rows(source) if source.shape[1] > 1 else source
