"""RankSVM with ties (Parikh and Grauman 2011), without a bias. It minimises

|w|²/2 + C Σ max(0, 1 - w·(more - less))² + C t Σ (w·(one - other))²

over the ordered pairs and the similar ones, where t is the weight of a tie.
"""

import numpy as np
from scipy import optimize

from mi_dask.numeric import Array, compiled
from mi_dask.ranking.methods.pairs import Judgements

_TOLERANCE, _MARGIN_TOLERANCE = 1e-7, 1e-5
_MOST_STEPS = 500


def fit_weights(points: Array, judgements: Judgements, cost: float, tie_weight: float) -> Array:
    """Return the (width,) weights for `points` (n, width), by Newton's method in the primal.

    It suits any number of pairs, since it never forms their differences.
    """
    points = points.astype(np.float64)
    more, less = np.vstack([judgements.ordered, judgements.similar]).T
    is_ordered = np.arange(len(more)) < len(judgements.ordered)

    def gaps(weights: Array) -> Array:
        scores = points @ weights
        return np.asarray(scores[more] - scores[less])

    def back(values: Array) -> Array:
        by_row = np.bincount(more, values, len(points)) - np.bincount(less, values, len(points))
        return np.asarray(by_row @ points)

    def importance(gap: Array) -> Array:
        return np.where(is_ordered, gap < 1, tie_weight)

    def objective(weights: Array) -> tuple[float, Array]:
        gap = gaps(weights)
        shortfall = np.where(is_ordered, 1, 0) - gap
        slack = importance(gap) * shortfall
        return weights @ weights / 2 + cost * slack @ shortfall, weights - 2 * cost * back(slack)

    def curvature(weights: Array, direction: Array) -> Array:
        return np.asarray(direction + 2 * cost * back(gaps(direction) * importance(gaps(weights))))

    start, options = np.zeros(points.shape[1]), {"gtol": _TOLERANCE, "maxiter": 500}
    found = optimize.minimize(
        objective, start, (), "trust-ncg", True, hessp=curvature, options=options
    )
    return np.asarray(found.x)


def fit_dual(gram: Array, ordered: int, cost: float, tie_weight: float) -> Array:
    """Return the (pairs,) dual coefficients, given the Gram matrix of a few pairs' differences.

    The weights are the sum of the differences, each times its coefficient. The first `ordered`
    pairs are ordered. The others are similar, and their coefficients have either sign.
    """
    diagonal = np.full(len(gram), 0.5 / cost)
    diagonal[ordered:] /= tie_weight
    multipliers, converged = _coordinate_descent(gram, ordered, diagonal)
    if not converged:  # unscaled features or a large C; an active-set method does not mind
        factor = np.linalg.cholesky(gram + np.diag(diagonal))
        wanted = np.linalg.solve(factor, np.arange(len(gram)) < ordered)
        solution = optimize.nnls(np.vstack([factor, -factor[ordered:]]).T, wanted)[0]
        multipliers = solution[: len(gram)]
        multipliers[ordered:] -= solution[len(gram) :]
    return multipliers


@compiled
def _coordinate_descent(gram: Array, ordered: int, diagonal: Array) -> tuple[Array, bool]:
    multipliers, margins = np.zeros(len(gram)), np.zeros(len(gram))
    for _ in range(_MOST_STEPS):
        largest = 0.0
        for pair in range(len(gram)):
            second_derivative = gram[pair, pair] + diagonal[pair]
            shortfall = (pair < ordered) - margins[pair] - diagonal[pair] * multipliers[pair]
            step = shortfall / second_derivative
            if pair < ordered:
                step = max(step, -multipliers[pair])
            if step != 0:
                multipliers[pair] += step
                for other in range(len(gram)):
                    margins[other] += step * gram[pair, other]
                largest = max(largest, abs(step) * second_derivative)
        if largest < _MARGIN_TOLERANCE:
            return multipliers, True
    return multipliers, False
