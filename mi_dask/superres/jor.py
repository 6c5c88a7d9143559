"""Jointly optimised regressors (Dai, Timofte and Van Gool 2015), fitted by EM."""

from functools import partial

import numpy as np

from mi_dask.neighbors.kmeans import assign, group
from mi_dask.numeric import Array, Total, compiled

REGRESSORS = 32
ROUNDS = 20

_RIDGE = 0.15
_TILE = 64


def fit_regressors(total: Total, centres: Array, mean_energy: float) -> Array:
    """Regressors (count, features, pixels) from blocks of (features, residuals, lengths).

    The first fit takes the patches by their nearest of `centres`. Patches weigh as their
    squared lengths, whose mean is `mean_energy`, so the error that counts is the image's own.
    """

    def solve(sums: Array) -> Array:
        width = sums.shape[1]
        left = sums[:, :, :width] + _RIDGE * mean_energy * np.eye(width)
        return np.linalg.solve(left, sums[:, :, width:]).astype(np.float32)

    regressors = solve(total(partial(_sums_by_centre, centres)))
    for _ in range(ROUNDS):
        regressors = solve(total(partial(_sums_by_error, regressors)))
    return regressors


def errors_of(regressors: Array, features: Array, residuals: Array) -> Array:
    """Each patch's RMSE under every regressor: (patches, count)."""
    count, width, pixels = regressors.shape
    # With regressors innermost, the loop over them is one run of SIMD lanes.
    stacked = np.ascontiguousarray(regressors.transpose(1, 2, 0)).reshape(width, pixels * count)
    squared = np.zeros((len(features), count), np.float32)
    predictions = np.empty((_TILE, pixels * count), np.float32)
    for start in range(0, len(features), _TILE):
        tile = slice(start, start + _TILE)
        predicted = np.matmul(features[tile], stacked, out=predictions[: len(features[tile])])
        _add_squared_errors(predicted.reshape(-1, pixels, count), residuals[tile], squared[tile])
    errors: Array = np.sqrt(squared / pixels)
    return errors


def vote(neighbor_errors: Array) -> Array:
    """The regressor that suits each patch's neighbours (patches, voters, count), nearest first."""
    weights = np.arange(neighbor_errors.shape[1], 0, -1, dtype=np.float32)
    choices: Array = np.einsum("v,pvr->pr", weights, neighbor_errors).argmin(axis=1)
    return choices


def apply(regressors: Array, features: Array, choices: Array) -> Array:
    """Each patch's residual by its chosen regressor."""
    residuals = np.empty((len(features), regressors.shape[2]), np.float32)
    for choice, regressor in enumerate(regressors):
        chosen = choices == choice
        residuals[chosen] = features[chosen] @ regressor
    return residuals


def _sums_by_centre(centres: Array, features: Array, residuals: Array, lengths: Array) -> Array:
    choices = assign(features, centres, signless=True)
    return _normal_equations(features, residuals, lengths, choices, len(centres))


def _sums_by_error(regressors: Array, features: Array, residuals: Array, lengths: Array) -> Array:
    choices = errors_of(regressors, features, residuals).argmin(axis=1)
    return _normal_equations(features, residuals, lengths, choices, len(regressors))


def _normal_equations(
    features: Array, residuals: Array, lengths: Array, choices: Array, count: int
) -> Array:
    """XᵀX beside XᵀY for each regressor: (count, features, features + pixels)."""
    width = features.shape[1]
    sums = np.zeros((count, width, width + residuals.shape[1]))
    order, bounds = group(choices, count)
    for choice in range(count):
        own = order[bounds[choice] : bounds[choice + 1]]
        both = np.hstack([features[own], residuals[own]], dtype=np.float64)
        both *= lengths[own, None]
        sums[choice] = both[:, :width].T @ both
    return sums


@compiled
def _add_squared_errors(predictions: Array, residuals: Array, squared: Array) -> None:
    patches, pixels, count = predictions.shape
    for patch in range(patches):
        for pixel in range(pixels):
            truth = residuals[patch, pixel]
            for regressor in range(count):
                gap = predictions[patch, pixel, regressor] - truth
                squared[patch, regressor] += gap * gap
