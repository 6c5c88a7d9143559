"""RankSVM: minimise |w|²/2 + C Σ max(0, 1 - w·(more - less))², without a bias."""

import numpy as np
from scipy import optimize

from mi_dask.numeric import Array, compiled

_TOLERANCE, _MARGIN_TOLERANCE = 1e-7, 1e-5
_MOST_STEPS = 500


def fit_weights(points: Array, ordered: Array, cost: float) -> Array:
    """For any number of pairs, by Newton's method. It never forms their differences."""
    points = points.astype(np.float64)
    more, less = ordered.T

    def gaps(weights: Array) -> Array:
        scores = points @ weights
        return np.asarray(scores[more] - scores[less])

    def back(values: Array) -> Array:
        by_row = np.bincount(more, values, len(points)) - np.bincount(less, values, len(points))
        return np.asarray(by_row @ points)

    def objective(weights: Array) -> tuple[float, Array]:
        slack = np.maximum(1 - gaps(weights), 0)
        return weights @ weights / 2 + cost * slack @ slack, weights - 2 * cost * back(slack)

    def curvature(weights: Array, direction: Array) -> Array:
        return np.asarray(direction + 2 * cost * back(gaps(direction) * (gaps(weights) < 1)))

    start, options = np.zeros(points.shape[1]), {"gtol": _TOLERANCE, "maxiter": 500}
    found = optimize.minimize(
        objective, start, (), "trust-ncg", True, hessp=curvature, options=options
    )
    return np.asarray(found.x)


def fit_few(gram: Array, cost: float) -> Array:
    """For a few pairs: each difference's share in the weights, from their Gram matrix."""
    softness = 0.5 / cost
    multipliers, converged = _multipliers(gram, softness)
    if not converged:  # unscaled features or a large C; an active-set method does not mind
        factor = np.linalg.cholesky(gram + softness * np.eye(len(gram)))
        multipliers = optimize.nnls(factor.T, np.linalg.solve(factor, np.ones(len(gram))))[0]
    return multipliers


@compiled
def _multipliers(gram: Array, softness: float) -> tuple[Array, bool]:
    multipliers, margins = np.zeros(len(gram)), np.zeros(len(gram))
    for _ in range(_MOST_STEPS):
        largest = 0.0
        for pair in range(len(gram)):
            stiffness = gram[pair, pair] + softness
            shortfall = 1 - margins[pair] - softness * multipliers[pair]
            step = max(shortfall / stiffness, -multipliers[pair])
            if step != 0:
                multipliers[pair] += step
                for other in range(len(gram)):
                    margins[other] += step * gram[pair, other]
                largest = max(largest, abs(step) * stiffness)
        if largest < _MARGIN_TOLERANCE:
            return multipliers, True
    return multipliers, False
