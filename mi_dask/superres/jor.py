"""Jointly optimised regressors (Dai, Timofte and Van Gool 2015), fitted by EM."""

from functools import partial

import numpy as np

from mi_dask.neighbors.kmeans import assign, group
from mi_dask.numeric import Array, Total, compiled
from mi_dask.simd import LANES, load, multiply_add, pad_columns, splat, store

REGRESSORS = 32
ROUNDS = 20

_RIDGE = 0.15
_ROWS = 6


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
    count, _, pixels = regressors.shape
    # With regressors innermost, one vector holds a pixel's predictions by all of them.
    stacked = pad_columns(regressors.transpose(2, 1, 0))
    squared = np.empty((len(features) + _ROWS, stacked.shape[2]), np.float32)
    x, y = (np.require(one, np.float32, ["C", "W"]) for one in (features, residuals))
    _squared_errors(stacked, x, y, squared)
    errors: Array = np.sqrt(squared[: len(features), :count] / pixels)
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
def _squared_errors(stacked: Array, features: Array, residuals: Array, squared: Array) -> None:
    """Six patches at a time. Their predictions never leave the registers."""
    pixels, width, room = stacked.shape
    x, y = np.zeros((width, _ROWS), np.float32), np.zeros((pixels, _ROWS), np.float32)
    for first in range(0, len(features), _ROWS):
        for i in range(min(_ROWS, len(features) - first)):
            for axis in range(width):
                x[axis, i] = features[first + i, axis]
            for pixel in range(pixels):
                y[pixel, i] = -residuals[first + i, pixel]
        for lane in range(0, room, LANES):
            e0 = e1 = e2 = e3 = e4 = e5 = splat(0)
            for pixel in range(pixels):
                a0, a1, a2 = splat(y[pixel, 0]), splat(y[pixel, 1]), splat(y[pixel, 2])
                a3, a4, a5 = splat(y[pixel, 3]), splat(y[pixel, 4]), splat(y[pixel, 5])
                for axis in range(width):
                    weights = load(stacked, (pixel * width + axis) * room + lane)
                    a0 = multiply_add(splat(x[axis, 0]), weights, a0)
                    a1 = multiply_add(splat(x[axis, 1]), weights, a1)
                    a2 = multiply_add(splat(x[axis, 2]), weights, a2)
                    a3 = multiply_add(splat(x[axis, 3]), weights, a3)
                    a4 = multiply_add(splat(x[axis, 4]), weights, a4)
                    a5 = multiply_add(splat(x[axis, 5]), weights, a5)
                e0, e1 = multiply_add(a0, a0, e0), multiply_add(a1, a1, e1)
                e2, e3 = multiply_add(a2, a2, e2), multiply_add(a3, a3, e3)
                e4, e5 = multiply_add(a4, a4, e4), multiply_add(a5, a5, e5)
            for i, errors in enumerate((e0, e1, e2, e3, e4, e5)):
                store(squared, (first + i) * room + lane, errors)
