"""Information-theoretic metric learning (ITML; Davis, Kulis, Jain, Sra and Dhillon 2007)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mi_dask.metric.solve import square_root
from mi_dask.numeric import Array, compiled, squared_distances
from mi_dask.ranking.methods.pairs import Judgements

SWEEPS = 3

_BLOCK = 64
_ROWS_FOR_BOUNDS = 1500
_SLACK = 1.0  # gamma


@dataclass
class Itml:
    """This holds the state of ITML's Bregman projections, with the Mahalanobis `matrix` M.

    They pull similar pairs within a near bound, and push ordered pairs beyond a far one.
    """

    points: Array
    pairs: Array
    signs: Array  # 1 to pull, -1 to push
    bounds: Array
    multipliers: Array
    matrix: Array

    @classmethod
    def start(cls, points: Array, judgements: Judgements, rng: np.random.Generator) -> Self:
        """Start from the identity, with bounds at the 5th and 95th percentiles of the distances."""
        points = points.astype(np.float64)
        some = points[rng.permutation(judgements.rows)[:_ROWS_FOR_BOUNDS]]
        some = np.unique(some - some.mean(axis=0), axis=0)
        spread = squared_distances(some, some)[np.triu_indices(len(some), 1)]
        near, far = np.percentile(spread, [5, 95]) if len(spread) else (1.0, 1.0)

        pairs = np.vstack([judgements.similar, judgements.ordered])
        order = rng.permutation(len(pairs))
        pulls = order < len(judgements.similar)
        signs, bounds = np.where(pulls, 1.0, -1.0), np.where(pulls, max(near, 1e-9 * far), far)
        return cls(
            points, pairs[order], signs, bounds, np.zeros(len(pairs)), np.eye(points.shape[1])
        )

    def sweep(self) -> None:
        """Project onto every constraint in turn.

        A block's rank-one updates all lie in the span of M v for its pairs. So they are made on
        a small matrix, and reach M by matrix products.
        """
        for start in range(0, len(self.pairs), _BLOCK):
            block = slice(start, start + _BLOCK)
            differences = self.points[self.pairs[block, 0]] - self.points[self.pairs[block, 1]]
            mapped = differences @ self.matrix
            state = self.signs[block], self.bounds[block], self.multipliers[block]
            self.matrix += mapped.T @ (_project(mapped @ differences.T, *state) @ mapped)


def fit_factor(points: Array, judgements: Judgements, rng: np.random.Generator) -> Array:
    """Learn a metric on `points` (n, width), and return its (width, width) factor F.

    The learned distance is the Euclidean one between rows of ``points @ F``.
    """
    learner = Itml.start(points, judgements, rng)
    for _ in range(SWEEPS):
        learner.sweep()
    return square_root(learner.matrix)


@compiled
def _project(products: Array, signs: Array, bounds: Array, multipliers: Array) -> Array:
    """Return C such that M + (MV) C (MV)ᵀ is M after the block, given products = Vᵀ M V."""
    size = len(products)
    change = np.zeros((size, size))
    for j in range(size):
        direction = change @ products[j]
        direction[j] += 1
        distance = direction @ products[j]
        if distance <= 1e-12 * bounds[j]:  # no metric parts identical rows
            continue
        sign = signs[j]
        step = min(multipliers[j], sign * _SLACK / (_SLACK + 1) * (1 / distance - 1 / bounds[j]))
        multipliers[j] -= step
        bounds[j] = _SLACK * bounds[j] / (_SLACK + sign * step * bounds[j])
        weight = sign * step / (1 - sign * step * distance)
        for a in range(j + 1):
            for b in range(j + 1):
                change[a, b] += weight * direction[a] * direction[b]
    return change
