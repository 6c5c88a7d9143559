"""Rankers for one attribute, over an array of features and pairs of its row numbers."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from mi_dask.blockwise.lazy import is_chunked, map_rows
from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.ranking.methods.accuracy import correctness
from mi_dask.ranking.methods.pairs import LESS, MORE, SIMILAR, Judgements
from mi_dask.ranking.methods.ranker import fit_ranker


class _PairRanker(BaseEstimator):  # type: ignore[misc]
    """A relation is 1 where a pair's first row has more, -1 where it has less, and 0 where the two
    are similar. Without relations, every first row has more.

    A similar pair weighs `tie_weight` times as much as an ordered one in a RankSVM.
    """

    C: float
    tie_weight: float

    def _fit(
        self,
        X: ArrayLike,
        pairs: ArrayLike,
        relations: ArrayLike | None,
        method: str,
        count: int,
        seed: int,
    ) -> Self:
        if not (self.C > 0 and count >= 1):
            raise InputError("C and n_analogies must be positive.")
        if not 0 <= self.tie_weight < np.inf:
            raise InputError("tie_weight must be finite, and 0 or more.")
        self._points = validate_data(self, X, dtype=np.float64, copy=True)
        judgements = _judgements(len(self._points), pairs, relations)
        self._method, itml = method, method == "local-itml"
        self._ranker = fit_ranker(
            self._points.__getitem__,
            judgements,
            self.C,
            count,
            tie_weight=self.tie_weight,
            itml=itml,
            seed=seed,
        )
        return self

    def decision_function(self, X: ArrayLike, pairs: ArrayLike) -> Array:
        """Each pair's margin: positive where its first row of `X` has more."""
        check_is_fitted(self, "_ranker")
        points = validate_data(self, X, dtype=np.float64, reset=False)
        lefts, rights = points[_checked(len(points), pairs).T]
        return self._ranker.margins(self._points.__getitem__, self._method, lefts, rights)

    def predict(self, X: ArrayLike, pairs: ArrayLike) -> Array:
        """1 or -1, or 0 for a tie."""
        return np.sign(self.decision_function(X, pairs)).astype(int)

    def score(self, X: ArrayLike, pairs: ArrayLike, relations: ArrayLike | None = None) -> float:
        """The accuracy on the ordered pairs. A tie counts as half."""
        ordered = _judgements(len(np.asarray(X)), pairs, relations).ordered
        return float(correctness(self.decision_function(X, ordered)).mean())


class GlobalRanker(_PairRanker):
    """One RankSVM with the squared hinge and no bias, whose weights are `coef_`.

    C = 0.1 suits features with a total variance near 1.
    """

    def __init__(self, C: float = 0.1, *, tie_weight: float = 1.0) -> None:
        self.C = C
        self.tie_weight = tie_weight

    def fit(self, X: ArrayLike, pairs: ArrayLike, relations: ArrayLike | None = None) -> Self:
        self.coef_ = self._fit(X, pairs, relations, "global", 1, 0)._ranker.weights
        return self

    def score_samples(self, X: ArrayLike) -> Any:
        """How much of the attribute each row has. A Dask array stays lazy."""
        check_is_fitted(self)
        return map_rows(copy(self)._scores, X) if is_chunked(X) else self._scores(X)

    def _scores(self, X: ArrayLike) -> Array:
        return self._ranker.scores(validate_data(self, X, dtype=np.float64, reset=False))


class LocalRanker(_PairRanker):
    """A RankSVM for every pair to decide, on its `n_analogies` most analogous ordered pairs.

    Similar pairs that are as analogous join them. With `itml`, both are found under a metric
    learned from the pairs.
    """

    def __init__(
        self,
        C: float = 0.1,
        n_analogies: int = 100,
        *,
        tie_weight: float = 1.0,
        itml: bool = True,
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.n_analogies = n_analogies
        self.tie_weight = tie_weight
        self.itml = itml
        self.random_state = random_state

    def fit(self, X: ArrayLike, pairs: ArrayLike, relations: ArrayLike | None = None) -> Self:
        method = "local-itml" if self.itml else "local"
        return self._fit(X, pairs, relations, method, self.n_analogies, self.random_state)


def _checked(rows: int, pairs: ArrayLike) -> Array:
    pairs = np.asarray(pairs)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(
            f"give pairs as whole numbers in 2 columns, not {pairs.dtype} {pairs.shape}."
        )
    if len(outside := np.flatnonzero(((pairs < 0) | (pairs >= rows)).any(axis=1))):
        raise InputError(f"pair {outside[0]} is {pairs[outside[0]]}, and X has {rows} rows.")
    return pairs


def _judgements(rows: int, pairs: ArrayLike, relations: ArrayLike | None) -> Judgements:
    checked = _checked(rows, pairs)
    given = np.full(len(checked), MORE) if relations is None else np.asarray(relations)
    if given.shape != (len(checked),) or not np.isin(given, (MORE, LESS, SIMILAR)).all():
        raise InputError(f"give one of 1, -1 and 0 for each of the {len(checked)} pairs.")
    if not len((judgements := Judgements.of(checked, given)).ordered):
        raise InputError("no pair is ordered. Give at least one whose relation is 1 or -1.")
    return judgements
