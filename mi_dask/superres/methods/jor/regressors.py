"""Jointly optimised regressors (Dai, Timofte and Van Gool 2015), fitted by EM."""

from functools import partial
from typing import Any

import numpy as np

from mi_dask import simd
from mi_dask.neighbors.kmeans import assign, group
from mi_dask.numeric import Array, Total, compiled, inlined, packed
from mi_dask.simd import LANES, element, load, multiply_add, multiply_add_shorts, splat, store

REGRESSORS = 32
ROUNDS = 20

_RIDGE = 0.15
_ROWS, _SUMMED = 6, 256


def fit_regressors(total: Total, centres: Array, mean_energy: float) -> Array:
    """Fit regressors (count, features, pixels) to blocks of (features, residuals, lengths).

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
    """Return each patch's RMSE under every regressor, to about four digits.

    Parameters
    ----------
    regressors : ndarray of shape (count, width, pixels)
    features : ndarray of shape (patches, width)
    residuals : ndarray of shape (patches, pixels)

    Returns
    -------
    ndarray of shape (patches, count)
    """
    count, width, pixels = regressors.shape
    unit = max(float(np.linalg.norm(regressors, axis=1).max()), 1e-15) / simd.SHORT_LENGTH
    # With regressors innermost, one vector holds a pixel's predictions by all of them.
    stacked = simd.aligned_zeros((pixels, (width + 1) // 2, simd.padded(count)))
    pairs = np.pad(np.rint(regressors / unit), [(0, 0), (0, width % 2), (0, 0)]).astype(np.int16)
    stacked[..., :count] = np.ascontiguousarray(pairs.swapaxes(1, 2)).view("f4").transpose(1, 2, 0)
    errors = np.empty((len(features) + _ROWS, stacked.shape[2]), np.float32)
    _squared_errors(stacked, np.float32(unit), packed(features), packed(residuals), errors)
    errors = errors[: len(features), :count]
    errors /= pixels
    return np.sqrt(errors, out=errors)


def vote(neighbor_errors: Array) -> Array:
    """Return the (patches,) regressors with the least weighted error on each one's neighbours.

    `neighbor_errors` is (patches, neighbours, count), with the nearest neighbour first.
    """
    weights = np.arange(neighbor_errors.shape[1], 0, -1, dtype=np.float32)
    assignments: Array = np.einsum("v,pvr->pr", weights, neighbor_errors).argmin(axis=1)
    return assignments


def apply(regressors: Array, features: Array, assignments: Array) -> Array:
    """Return the (patches, pixels) residuals that each patch's assigned regressor predicts.

    `regressors` is (count, width, pixels), `features` (patches, width) and `assignments`
    (patches,).
    """
    residuals = np.empty((len(features), regressors.shape[2]), np.float32)
    for number, regressor in enumerate(regressors):
        chosen = assignments == number
        residuals[chosen] = features[chosen] @ regressor
    return residuals


def _sums_by_centre(centres: Array, features: Array, residuals: Array, lengths: Array) -> Array:
    assignments = assign(features, centres, sign_invariant=True)
    return _normal_equations(features, residuals, lengths, assignments, len(centres))


def _sums_by_error(regressors: Array, features: Array, residuals: Array, lengths: Array) -> Array:
    assignments = errors_of(regressors, features, residuals).argmin(axis=1)
    return _normal_equations(features, residuals, lengths, assignments, len(regressors))


def _normal_equations(
    features: Array, residuals: Array, lengths: Array, assignments: Array, count: int
) -> Array:
    """Return XᵀX beside XᵀY for each regressor: (count, features, features + pixels)."""
    columns = packed(features), packed(residuals), packed(lengths)
    return _sum_products(*columns, *group(assignments, count))


@compiled
def _sum_products(
    features: Array, residuals: Array, lengths: Array, order: Array, bounds: Array
) -> Array:
    """Form the normal equations from short products in float32, added up in float64."""
    width, pixels = features.shape[1], residuals.shape[1]
    sums = np.zeros((len(bounds) - 1, width, width + pixels))
    x = np.empty((_SUMMED, width), np.float32)
    both = np.empty((_SUMMED, width + pixels), np.float32)
    for number in range(len(sums)):
        for first in range(bounds[number], bounds[number + 1], _SUMMED):
            size = min(_SUMMED, bounds[number + 1] - first)
            for i in range(size):
                ahead = order[min(first + i + 8, len(order) - 1)]
                for lane in range(0, width + 15, 16):
                    simd.prefetch(features, ahead * width + lane)
                for lane in range(0, pixels + 15, 16):
                    simd.prefetch(residuals, ahead * pixels + lane)
                row, right = order[first + i], both[i, width:]
                own, residual, length = features[row], residuals[row], lengths[row]
                for axis in range(width):
                    x[i, axis] = both[i, axis] = own[axis] * length
                for pixel in range(pixels):
                    right[pixel] = residual[pixel] * length
            sums[number] += x[:size].T @ both[:size]
    return sums


@compiled
def _squared_errors(
    stacked: Array, unit: np.float32, features: Array, residuals: Array, squared: Array
) -> None:
    """Write the squared errors to `squared`, six patches at a time.

    Their predictions, in 16-bit products, never leave the registers.
    """
    pixels, pairs, room = stacked.shape
    shorts, units = np.zeros((pairs, _ROWS, 2), np.int16), np.ones(_ROWS, np.float32)
    x, y = shorts.view(np.float32), np.zeros((pixels, _ROWS), np.float32)
    for first in range(0, len(features), _ROWS):
        for i in range(min(_ROWS, len(features) - first)):
            own, energy = features[first + i], np.float32(1e-30)
            for axis in range(len(own)):
                energy += own[axis] * own[axis]
            factor = simd.SHORT_LENGTH / np.sqrt(energy)
            units[i] = -unit / factor
            for axis in range(len(own)):
                shorts[axis >> 1, i, axis & 1] = np.rint(own[axis] * factor)
            for pixel in range(pixels):
                y[pixel, i] = residuals[first + i, pixel]
        for lane in range(0, room, LANES):
            e0 = e1 = e2 = e3 = e4 = e5 = splat(0)
            for pixel in range(pixels):
                a0 = a1 = a2 = a3 = a4 = a5 = splat(0)
                for pair in range(pairs):
                    weights, at = load(stacked, (pixel * pairs + pair) * room + lane), pair * _ROWS
                    a0 = multiply_add_shorts(splat(element(x, at)), weights, a0)
                    a1 = multiply_add_shorts(splat(element(x, at + 1)), weights, a1)
                    a2 = multiply_add_shorts(splat(element(x, at + 2)), weights, a2)
                    a3 = multiply_add_shorts(splat(element(x, at + 3)), weights, a3)
                    a4 = multiply_add_shorts(splat(element(x, at + 4)), weights, a4)
                    a5 = multiply_add_shorts(splat(element(x, at + 5)), weights, a5)
                e0 = _add_squared_error(e0, a0, units[0], y[pixel, 0])
                e1 = _add_squared_error(e1, a1, units[1], y[pixel, 1])
                e2 = _add_squared_error(e2, a2, units[2], y[pixel, 2])
                e3 = _add_squared_error(e3, a3, units[3], y[pixel, 3])
                e4 = _add_squared_error(e4, a4, units[4], y[pixel, 4])
                e5 = _add_squared_error(e5, a5, units[5], y[pixel, 5])
            for i, errors in enumerate((e0, e1, e2, e3, e4, e5)):
                store(squared, (first + i) * room + lane, errors)


@inlined
def _add_squared_error(squared: Any, sums: Any, negative_unit: float, target: float) -> Any:
    error = multiply_add(simd.as_floats(sums), splat(negative_unit), splat(target))
    return multiply_add(error, error, squared)
