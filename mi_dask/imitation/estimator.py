"""Metric Imitation as a scikit-learn transformer."""

from copy import copy
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mi_dask.blockwise.lazy import is_chunked, map_rows
from mi_dask.errors import InputError, unknown
from mi_dask.metric.blend import select_blend, suits
from mi_dask.metric.embedding import hellinger_map, join_source, unit_factors
from mi_dask.metric.selection import fit_layers, select
from mi_dask.metric.teacher import (
    MOST_VALIDATED,
    Options,
    Teacher,
    compact,
    make_folds,
    neighbors_among,
)
from mi_dask.neighbors.exact import recall
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array
from mi_dask.registry import MANIFOLDS
from mi_dask.settings.common import SEARCHES, Scaling, Solver

_METHODS = {False: "mi", True: "mi-kernel", "auto": None}


class MetricImitation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Map cheap features so that their neighbours are those of expensive ones.

    Implements Dai, Kroeger, Timofte and Van Gool, "Metric Imitation by manifold transfer for
    efficient vision applications", CVPR 2015. Parameters left open are chosen on held-out
    rows, by the fraction of each one's 3 nearest source neighbours that the metric keeps.

    Parameters
    ----------
    n_neighbors : int or None
        Source neighbours of each row. None chooses between 40 and 5.
    manifold : {"lap", "lle"}
        The graph's weights: Laplacian eigenmaps or locally linear embedding.
    solver : {"chunked", "eigenfunction"}
        The first is exact. The second is approximate and needs no graph.
    scaling : {"auto", "unit", "weighted"}
        "unit" gives each eigenvector length 1. "weighted" stretches each by its signal, drops
        those that are noise, and scales the output rows to length 1. "auto" may also keep the
        features as they are, and then `scaling_` is "none". For a network's features (256 columns
        or more, and no histograms) it whitens the differences between source neighbours instead,
        with 5 neighbours, and then `scaling_` is "whitened".
    ridge : float or None
        Regularisation, as a fraction of the target's mean variance. None chooses it.
    kernel : bool or "auto"
        Whether to learn a second metric, over similarities to 1,000 training rows. It suits
        categories, and not the retrieval of single objects. For a network's features it predicts
        the source, and is blended with the linear metric, which suits both.
    histograms : bool
        Whether to scale each row of X to sum to 1 and take square roots first.
    graph : {"nndescent", "cells", "exact"} or None
        How to find neighbours. None is exact up to 60,000 rows and nndescent beyond.
    recall : float
        The fraction of the true neighbours that the graph must hold. If only an exact search of
        over a core-hour would reach it, `fit` raises an error that gives the recall reached.
    normalize_source : bool
        Whether to scale source rows to length 1. A single column is always taken as it is.
    random_state : int, RandomState or None
        Decides every random choice.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    mean_, scale_ : arrays of shape (n_features,)
        Applied before the components. The scale is 1 unless columns differ a thousandfold.
    eigenvalues_ : array
        Ascending. Near 0 where source neighbours agree, near 1 or above for noise.
    n_neighbors_, scaling_, ridge_, kernel_
        The settings used.
    scores_ : dict
        The held-out score of each combination tried.
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        manifold: str = "lap",
        solver: Solver = "chunked",
        scaling: Scaling = "auto",
        ridge: float | None = None,
        kernel: bool | Literal["auto"] = False,
        histograms: bool = False,
        graph: str | None = None,
        recall: float = 0.9,
        normalize_source: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.manifold = manifold
        self.solver = solver
        self.scaling = scaling
        self.ridge = ridge
        self.kernel = kernel
        self.histograms = histograms
        self.graph = graph
        self.recall = recall
        self.normalize_source = normalize_source
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn a metric for the target features `X` from the source features `y`.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The cheap features. A Dask or Zarr array is loaded whole.
        y : array of shape (n_samples, n_source_features) or (n_samples,)
            The expensive features of the same samples.

        Returns
        -------
        self
            The fitted transformer.

        Raises
        ------
        InputError
            If a parameter is out of range, or a row holds NaN or infinity.
        """
        options = self._options()
        target, source = self._two_views(X, y, reset=True)
        is_wide = suits([target], [self.histograms or None], options)
        target = hellinger_map(target) if self.histograms else target
        self.mean_ = target.mean(axis=0)
        self.scale_ = np.ones(target.shape[1]) if self.histograms else unit_factors(target)
        target = (target - self.mean_) * self.scale_

        judged = np.random.default_rng(options.seed).permutation(len(target))[:MOST_VALIDATED]
        if is_wide:
            selection = select_blend(target[judged], source[judged], options, _METHODS[self.kernel])
        else:
            folds = make_folds(source[judged], options)
            selection = select(target[judged], folds, options, _METHODS[self.kernel])
        choice, self.scores_ = selection.choice, selection.scores
        self._metric, self._kernel = fit_layers(target, Teacher(source, options), choice, options)

        self.components_, self.eigenvalues_ = self._metric.components.T, self._metric.eigenvalues
        self.n_neighbors_, self.scaling_, self.ridge_ = choice[:3]
        self.kernel_ = self._kernel is not None
        self._n_features_out = self._map(self.mean_[None]).shape[1]
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Map target features to points whose Euclidean distances are the learned metric.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The cheap features. A Dask array stays lazy, and a Zarr array is read chunk by chunk.

        Returns
        -------
        array of shape (n_samples, n_features_out)
            The points, in float32 if `X` is, and otherwise in float64.
        """
        check_is_fitted(self)
        return map_rows(copy(self)._embed, X) if is_chunked(X) else self._embed(X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the fraction of each row's 3 nearest source neighbours that the metric keeps.

        Neighbours are sought among the given rows, so only scores on the same rows compare. Any of
        several rows that tie in the source counts as kept.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The cheap features, usually of held-out samples. A Dask or Zarr array is loaded whole.
        y : array of shape (n_samples, n_source_features) or (n_samples,)
            The expensive features of the same samples.

        Returns
        -------
        float
            The mean over the rows, from 0 to 1. Higher is better.

        Raises
        ------
        InputError
            If a row holds NaN or infinity.
        """
        check_is_fitted(self)
        target, source = self._two_views(X, y, reset=False)
        found, ground_truth = (_neighbors_in(rows, source) for rows in (self._map(target), source))
        return recall(found, ground_truth)

    def _two_views(self, X: ArrayLike, y: ArrayLike, reset: bool) -> tuple[Array, Array]:
        """Return the validated target, and the source in the form that is searched."""
        X, y = (np.asarray(side) if is_chunked(side) else side for side in (X, y))
        _check_finite("X", X)
        _check_finite("y", y)
        checks = {"multi_output": True, "y_numeric": True, "ensure_min_samples": 2}
        target, source = validate_data(self, X, y, reset=reset, dtype=np.float64, **checks)
        source = np.asarray(source, np.float64).reshape(len(source), -1)
        return target, compact(join_source([source], self.normalize_source))

    def _embed(self, X: ArrayLike) -> Array:
        return self._map(validate_data(self, X, dtype=[np.float64, np.float32], reset=False))

    def _map(self, target: Array) -> Array:
        target = hellinger_map(target) if self.histograms else target
        points = self._metric.embed(((target - self.mean_) * self.scale_).astype(target.dtype))
        return self._kernel.embed(points).astype(target.dtype) if self._kernel else points

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _options(self) -> Options:
        named = {"manifold": tuple(MANIFOLDS), "graph": SEARCHES}
        named |= {"solver": get_args(Solver), "scaling": get_args(Scaling)}
        for name, known in named.items():
            value = getattr(self, name)
            if value not in known and (name, value) != ("graph", None):
                raise unknown(name, str(value), known)
        k, ridge = self.n_neighbors, self.ridge
        if k is not None and not (isinstance(k, Integral) and k >= 1):
            raise InputError(f"n_neighbors must be None or a whole number from 1, not {k!r}.")
        if ridge is not None and not (isinstance(ridge, Real) and 0 <= ridge < np.inf):
            raise InputError(f"ridge must be None or a number from 0, not {ridge!r}.")
        if not (isinstance(self.recall, Real) and 0 < self.recall <= 1):
            raise InputError(f"recall must be above 0 and at most 1, not {self.recall!r}.")
        if self.kernel not in _METHODS:
            raise InputError(f"kernel must be True, False or 'auto', not {self.kernel!r}.")
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        return Options(
            k, self.scaling, ridge, self.manifold, self.solver, self.graph, seed, self.recall
        )


def _neighbors_in(rows: Array, source: Array) -> Neighbors:
    """Return each row's nearest other `rows`, measured and ordered by distance in the `source`."""
    indices = neighbors_among(rows)
    squared = np.column_stack([np.square(source[one] - source).sum(axis=1) for one in indices.T])
    order = np.argsort(squared, axis=1, kind="stable")
    return Neighbors(*(np.take_along_axis(part, order, axis=1) for part in (indices, squared)))


def _check_finite(name: str, values: ArrayLike) -> None:
    """Refuse values that are not finite. Unlike scikit-learn, say where they are."""
    rows = np.asarray(values)
    if rows.dtype.kind == "f" and len(bad := np.argwhere(~np.isfinite(np.atleast_1d(rows)))):
        raise InputError(f"row {bad[0, 0]} of {name} holds NaN or infinity. Remove or fill it.")
