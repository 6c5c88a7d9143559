"""Metric Imitation as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mi_dask.errors import InputError, unknown
from mi_dask.metric.selection import Options, fit_metric
from mi_dask.metric.solve import Metric
from mi_dask.numeric import Array, unit_rows
from mi_dask.settings.common import Kernel, Manifold, Scaling, Solver


class MetricImitation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Map cheap features so that their neighbours are those of expensive ones.

    Implements Dai, Kroeger, Timofte and Van Gool, "Metric Imitation by manifold transfer for
    efficient vision applications", CVPR 2015. Parameters left open are chosen on a quarter of
    the rows, by the share of each one's 3 nearest source neighbours that the metric keeps.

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
        those that are noise, and scales the output rows to length 1.
    ridge : float or None
        Regularisation, as a share of the target's mean variance. None chooses it.
    graph : {"nndescent", "cells", "exact"} or None
        How to find neighbours. None is exact up to 60,000 rows and nndescent beyond.
    normalize_source : bool
        Whether to scale source rows to length 1. A single column is always taken as it is.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    mean_ : array of shape (n_features,)
    eigenvalues_ : array
        Ascending. Near 0 where source neighbours agree, near 1 or above for noise.
    n_neighbors_, scaling_, ridge_
        The settings used.
    scores_ : dict
        The held-out score of each (neighbours, scaling, ridge) tried.
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        manifold: Manifold = "lap",
        solver: Solver = "chunked",
        scaling: Scaling = "auto",
        ridge: float | None = None,
        graph: Kernel | None = None,
        normalize_source: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.manifold = manifold
        self.solver = solver
        self.scaling = scaling
        self.ridge = ridge
        self.graph = graph
        self.normalize_source = normalize_source
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn a metric for the target features `X` from the source features `y`."""
        options = self._options()
        _refuse_gaps("X", X)
        _refuse_gaps("y", y)
        target, source = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        self.mean_ = target.mean(axis=0)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        metric, choice, self.scores_ = fit_metric(
            target - self.mean_, self._prepare(source), options, rng
        )
        self.components_, self.eigenvalues_ = metric.components.T, metric.eigenvalues
        self.n_neighbors_, self.scaling_, self.ridge_ = choice
        self._unit_length = metric.unit_length
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Rows whose Euclidean distances are the learned metric."""
        check_is_fitted(self)
        target = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        metric = Metric(self.components_.T, self.eigenvalues_, self._unit_length)
        return metric.embed(target - self.mean_.astype(target.dtype))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _prepare(self, source: Array) -> Array:
        rows = np.asarray(source, np.float64).reshape(len(source), -1)
        if self.normalize_source and rows.shape[1] > 1:
            rows = unit_rows(rows)
        # Neither step changes a neighbour, and they let float32 hold any source.
        rows = rows - rows.mean(axis=0)
        prepared: Array = (rows / (np.abs(rows).max() or 1)).astype(np.float32)
        return prepared

    def _options(self) -> Options:
        named = {"manifold": Manifold, "solver": Solver, "scaling": Scaling, "graph": Kernel}
        for name, known in named.items():
            value = getattr(self, name)
            if value not in get_args(known) and (name, value) != ("graph", None):
                raise unknown(name, str(value), get_args(known))
        k, ridge = self.n_neighbors, self.ridge
        if k is not None and not (isinstance(k, Integral) and k >= 1):
            raise InputError(f"n_neighbors must be None or a whole number from 1, not {k!r}.")
        if ridge is not None and not (isinstance(ridge, Real) and 0 <= ridge < np.inf):
            raise InputError(f"ridge must be None or a number from 0, not {ridge!r}.")
        return Options(k, self.scaling, ridge, self.manifold, self.solver, self.graph)


def _refuse_gaps(name: str, values: ArrayLike) -> None:
    """scikit-learn refuses these too, but does not say where they are."""
    rows = np.asarray(values)
    if rows.dtype.kind == "f" and len(bad := np.argwhere(~np.isfinite(np.atleast_1d(rows)))):
        raise InputError(f"row {bad[0, 0]} of {name} holds NaN or infinity. Remove or fill it.")
