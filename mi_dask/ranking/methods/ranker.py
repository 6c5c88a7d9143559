"""Everything that is learned about one attribute."""

from dataclasses import dataclass

import numpy as np

from mi_dask.numeric import Array
from mi_dask.ranking.methods.itml import fit_factor
from mi_dask.ranking.methods.local import Analogies, Points
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.ranking.methods.ranksvm import fit_weights

METHODS = ("global", "local", "local-itml")  # ever more elaborate


@dataclass(frozen=True)
class Ranker:
    weights: Array  # of the global RankSVM
    ordered: Array  # the training pairs, as rows of the points
    factor: Array | None  # of the ITML metric
    cost: float
    analogies: int
    # Rankers of format 1 learned from no ties.
    similar: Array | None = None
    tie_weight: float = 0.0

    def scores(self, points: Array) -> Array:
        # Unlike the BLAS, this gives identical rows identical scores wherever they stand.
        return np.asarray((points * self.weights).sum(axis=1))

    def search(self, points: Points, method: str) -> Analogies:
        factor = self.factor if method == "local-itml" else None
        similar = self.ordered[:0] if self.similar is None else self.similar
        return Analogies(points, Judgements(self.ordered, similar), factor, self.analogies)

    def margins(self, points: Points, method: str, lefts: Array, rights: Array) -> Array:
        """`points` are those that it was fitted on. Positive where the left has more."""
        if method == "global":
            return np.asarray(self.scores(lefts) - self.scores(rights))
        return self.search(points, method).margins(lefts, rights, self.cost, self.tie_weight)


def fit_ranker(
    points: Points,
    judgements: Judgements,
    cost: float,
    analogies: int,
    *,
    tie_weight: float,
    itml: bool,
    seed: int,
) -> Ranker:
    """Ties shape the ITML metric whatever their weight in the RankSVMs."""
    rows = judgements.rows
    own, known = judgements.renumbered(rows), points(rows)
    factor = fit_factor(known, own, np.random.default_rng(seed)) if itml else None
    weights = fit_weights(known, own, cost, tie_weight)
    similar = judgements.similar if tie_weight and len(judgements.similar) else None
    return Ranker(weights, judgements.ordered, factor, cost, analogies, similar, float(tie_weight))
