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
    """The rankers share this base, and learn one attribute from compared pairs of rows."""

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
        """Return the margin of each pair, which is positive where its first row has more.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The features, which need not be those of training.
        pairs : array of int of shape (n_pairs, 2)
            Row numbers of `X`.

        Returns
        -------
        array of shape (n_pairs,)
            The margins.
        """
        check_is_fitted(self, "_ranker")
        points = validate_data(self, X, dtype=np.float64, reset=False)
        lefts, rights = points[_checked(len(points), pairs).T]
        return self._ranker.margins(self._points.__getitem__, self._method, lefts, rights)

    def predict(self, X: ArrayLike, pairs: ArrayLike) -> Array:
        """Return the relation of each pair.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The features.
        pairs : array of int of shape (n_pairs, 2)
            Row numbers of `X`.

        Returns
        -------
        array of int of shape (n_pairs,)
            1 where the first row has more, -1 where it has less, and 0 for a tie.
        """
        return np.sign(self.decision_function(X, pairs)).astype(int)

    def score(self, X: ArrayLike, pairs: ArrayLike, relations: ArrayLike | None = None) -> float:
        """Return the accuracy on the ordered pairs.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The features.
        pairs : array of int of shape (n_pairs, 2)
            Row numbers of `X`.
        relations : array of shape (n_pairs,) or None
            The true relations, as for `fit`. Similar pairs are left out.

        Returns
        -------
        float
            The fraction that is decided correctly. A tie counts as half.
        """
        ordered = _judgements(len(np.asarray(X)), pairs, relations).ordered
        return float(correctness(self.decision_function(X, ordered)).mean())


class GlobalRanker(_PairRanker):
    """Fit one linear RankSVM for an attribute, with the squared hinge loss and no bias.

    Parameters
    ----------
    C : float
        The weight of the loss against the regulariser. 0.1 suits a total variance near 1.
    tie_weight : float
        The weight of a similar pair, relative to an ordered one.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        The weights.
    """

    def __init__(self, C: float = 0.1, *, tie_weight: float = 1.0) -> None:
        self.C = C
        self.tie_weight = tie_weight

    def fit(self, X: ArrayLike, pairs: ArrayLike, relations: ArrayLike | None = None) -> Self:
        """Learn the weights from compared pairs.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The features.
        pairs : array of int of shape (n_pairs, 2)
            Row numbers of `X`.
        relations : array of shape (n_pairs,) or None
            1 where a pair's first row has more, -1 where it has less, and 0 where the two are
            similar. None means that every first row has more.

        Returns
        -------
        self
            The fitted ranker.

        Raises
        ------
        InputError
            If a parameter, a pair or a relation is out of range, or no pair is ordered.
        """
        self.coef_ = self._fit(X, pairs, relations, "global", 1, 0)._ranker.weights
        return self

    def score_samples(self, X: ArrayLike) -> Any:
        """Return how much of the attribute each row has.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The features. A Dask array stays lazy, and a Zarr array is read chunk by chunk.

        Returns
        -------
        array of shape (n_samples,)
            The scores, which are higher for more.
        """
        check_is_fitted(self)
        return map_rows(copy(self)._scores, X) if is_chunked(X) else self._scores(X)

    def _scores(self, X: ArrayLike) -> Array:
        return self._ranker.scores(validate_data(self, X, dtype=np.float64, reset=False))


class LocalRanker(_PairRanker):
    """Fit a RankSVM for each pair to decide, on the most analogous training pairs.

    Parameters
    ----------
    C : float
        The weight of the loss against the regulariser in each RankSVM.
    n_analogies : int
        The number of ordered pairs that each learns from. Similar pairs that are as analogous
        join them.
    tie_weight : float
        The weight of a similar pair, relative to an ordered one.
    itml : bool
        Whether to find analogous pairs under a metric that ITML learns from the training pairs.
    random_state : int
        Decides every random choice.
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
        """Keep the rows and their compared pairs, and with `itml` learn the metric.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The features.
        pairs : array of int of shape (n_pairs, 2)
            Row numbers of `X`.
        relations : array of shape (n_pairs,) or None
            1 where a pair's first row has more, -1 where it has less, and 0 where the two are
            similar. None means that every first row has more.

        Returns
        -------
        self
            The fitted ranker.

        Raises
        ------
        InputError
            If a parameter, a pair or a relation is out of range, or no pair is ordered.
        """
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
