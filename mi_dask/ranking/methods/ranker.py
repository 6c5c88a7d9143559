"""The global and local rankers of one relative attribute (Verma and Jawahar 2015)."""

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
    """A ranker holds everything that is learned about one attribute."""

    weights: Array  # of the global RankSVM
    ordered: Array  # the training pairs, as rows of the points
    factor: Array | None  # of the ITML metric
    cost: float
    analogies: int
    # Rankers of format 1 learned from no ties.
    similar: Array | None = None
    tie_weight: float = 0.0

    def scores(self, points: Array) -> Array:
        """Return the global RankSVM's (n,) scores for `points` (n, width)."""
        # Unlike the BLAS, this gives identical rows identical scores wherever they stand.
        return np.asarray((points * self.weights).sum(axis=1))

    def search(self, points: Points, method: str) -> Analogies:
        """Return the search for analogous pairs that a local `method` uses."""
        factor = self.factor if method == "local-itml" else None
        similar = self.ordered[:0] if self.similar is None else self.similar
        return Analogies(points, Judgements(self.ordered, similar), factor, self.analogies)

    def margins(self, points: Points, method: str, lefts: Array, rights: Array) -> Array:
        """Return the (n,) margins between `lefts` and `rights` (n, width).

        They are positive where the left has more. `points` fetches the rows that it was fitted on.
        """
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
    """Fit the global RankSVM and, with `itml`, the metric that finds analogous pairs.

    Ties shape the ITML metric whatever their weight in the RankSVMs.
    """
    rows = judgements.rows
    own, known = judgements.renumbered(rows), points(rows)
    factor = fit_factor(known, own, np.random.default_rng(seed)) if itml else None
    weights = fit_weights(known, own, cost, tie_weight)
    similar = judgements.similar if tie_weight and len(judgements.similar) else None
    return Ranker(weights, judgements.ordered, factor, cost, analogies, similar, float(tie_weight))
