"""Baselines: other linear maps that imitate the source, tuned as Metric Imitation is.

Each learner takes a centred target (n, width) and a teacher. For each of its settings it yields a
key and a matrix (width, embedded width).
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy import linalg
from sklearn.linear_model import ridge_regression

from mi_dask.metric.solve import square_root
from mi_dask.metric.teacher import Fold, Teacher, cross_validate
from mi_dask.numeric import Array, gram, principal_axes, unit_rows
from mi_dask.retrieval.methods.triplets import lmnn, mlr

Learner = Callable[[Array, Teacher], Iterator[tuple[Hashable, Array]]]

_RIDGES = (0.01, 0.1, 1.0, 0.001)
_SOURCE_WIDTHS = (128, 32, 512)


def regression(target: Array, teacher: Teacher) -> Iterator[tuple[Hashable, Array]]:
    """Yield ridge regressions onto the source's leading principal components."""
    source, rows = _leading_components(teacher.source), target.astype(np.float64)
    for ridge in _RIDGES:
        weights = ridge_regression(rows, source, ridge * (np.sum(rows**2) / rows.shape[1] or 1))
        weights = weights.reshape(source.shape[1], -1).T
        for width in _SOURCE_WIDTHS:
            yield (ridge, width), weights[:, :width]


def cca(target: Array, teacher: Teacher) -> Iterator[tuple[Hashable, Array]]:
    """Yield regularised CCA, with each direction weighted by a power of its correlation.

    The CCA of scikit-learn has no ridge, and overfits at these widths.
    """
    source = unit_rows(_leading_components(teacher.source).T).T
    cross, whole = target.T @ source, gram(target)
    for ridge in _RIDGES:
        factor = linalg.cholesky(_ridged(whole, ridge))
        whitened = linalg.solve_triangular(factor, cross, trans="T")
        for width in _SOURCE_WIDTHS:
            directions, correlations, _ = linalg.svd(whitened[:, :width], full_matrices=False)
            weights = linalg.solve_triangular(factor, directions)
            for power in (1, 2, 4):
                yield (ridge, width, power), weights * correlations**power


def kiss(target: Array, teacher: Teacher) -> Iterator[tuple[Hashable, Array]]:
    """Yield KISSME (Köstinger et al. 2012), which sets source neighbours against all pairs."""
    apart = 2 * gram(target) / len(target)
    neighbors = teacher.graph.indices
    for k in dict.fromkeys([neighbors.shape[1], min(5, neighbors.shape[1])]):
        together = np.mean([gram(target - target[rank]) for rank in neighbors[:, :k].T], axis=0)
        together /= len(target)
        for ridge in _RIDGES:
            added = _ridged(apart, ridge) - apart
            yield (k, ridge), square_root(linalg.inv(together + added) - linalg.inv(apart + added))


BASELINES: dict[str, Learner] = {
    "regression": regression,
    "cca": cca,
    "kiss": kiss,
    "lmnn": lmnn,
    "mlr": mlr,
}


def fit_baseline(
    name: str, target: Array, teacher: Teacher, folds: Sequence[Fold]
) -> Callable[[Array], Array]:
    """Fit a baseline to a centred `target` (n, width), and return the function that embeds rows.

    Cross-validation chooses among the learner's settings, and whether to L2-normalise its output.
    """

    def learn(rows: Array, source: Teacher) -> list[tuple[Hashable, Array]]:
        return [("unlearned", np.eye(rows.shape[1])), *BASELINES[name](rows, source)]

    def embed(rows: Array, matrix: Array, unit_length: bool) -> Array:
        points = rows @ matrix.astype(np.float32)
        return unit_rows(points) if unit_length else points

    def candidates(fold: Fold) -> Iterator[tuple[Hashable, Array]]:
        for (key, matrix), unit in product(learn(target[fold.known], fold.teacher), (True, False)):
            yield (key, unit), embed(target, matrix, unit)

    scores = cross_validate(folds, candidates)
    (_, matrix), unit_length = max(
        product(learn(target, teacher), (True, False)),
        key=lambda candidate: scores.get((candidate[0][0], candidate[1]), 0),
    )
    return lambda rows: embed(rows, matrix, unit_length)


def _leading_components(source: Array) -> Array:
    centred = source - source.mean(axis=0)
    return np.asarray(centred @ principal_axes(centred, max(_SOURCE_WIDTHS)))


def _ridged(matrix: Array, ridge: float) -> Array:
    return np.asarray(matrix + ridge * (np.trace(matrix) / len(matrix) or 1) * np.eye(len(matrix)))
