"""The whole map from raw target features to the space of a learned metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mi_dask.metric.solve import Metric
from mi_dask.numeric import Array, principal_axes, squared_distances, unit_rows, unit_sum

# MI overfits as the target's width nears the number of rows.
_WIDEST, _REDUCED_TO = 1000, 100
_LANDMARKS = 1000


@dataclass(frozen=True)
class Scaler:
    """Prepares one feature: square roots for a histogram, centring, and PCA or plain scaling."""

    roots: bool
    mean: Array
    axes: Array | None
    factor: float

    def __call__(self, rows: Array) -> Array:
        centred = ((roots_of(rows) if self.roots else rows) - self.mean) * self.factor
        centred = centred.astype(np.float32)
        return centred if self.axes is None else np.asarray(centred @ self.axes)


@dataclass(frozen=True)
class KernelLayer:
    """A second metric, over a row's similarities to some training rows."""

    landmarks: Array
    bandwidth: float
    mean: Array
    metric: Metric

    def embed(self, points: Array) -> Array:
        return self.metric.embed(similarities(points, self.landmarks, self.bandwidth) - self.mean)


@dataclass(frozen=True)
class Embedding:
    scalers: tuple[Scaler, ...]  # one a feature
    metric: Metric
    kernel: KernelLayer | None

    def __call__(self, features: Sequence[Array]) -> Array:
        points = self.metric.embed(prepare(self.scalers, features))
        return self.kernel.embed(points) if self.kernel else points


def roots_of(histograms: Array) -> Array:
    """Euclidean distance between these is Hellinger's between the histograms."""
    shares = unit_sum(histograms)
    return np.asarray(np.sign(shares) * np.sqrt(np.abs(shares)))


def prepare(scalers: Sequence[Scaler], features: Sequence[Array]) -> Array:
    return np.hstack([scale(rows) for scale, rows in zip(scalers, features, strict=True)])


def fit_scalers(features: Sequence[Array], roots: Sequence[bool]) -> tuple[Scaler, ...]:
    """Roots have a scale of their own. Other features get their mean spread, or a spread of 1."""
    rows = [roots_of(f) if root else f for f, root in zip(features, roots, strict=True)]
    spreads = [spread_of(feature) for feature in rows]
    wanted = np.mean([s for s, root in zip(spreads, roots, strict=True) if root] or [1.0])
    scalers = []
    for feature, root, spread in zip(rows, roots, spreads, strict=True):
        mean, axes = feature.mean(axis=0, dtype=np.float64), None
        if feature.shape[1] > _WIDEST:
            axes = principal_axes(feature - mean, _REDUCED_TO).astype(np.float32)
        scalers.append(Scaler(root, mean, axes, 1.0 if root else float(wanted / spread)))
    return tuple(scalers)


def fit_projection(features: Sequence[Array], components: int) -> Embedding:
    """No metric at all: each feature centred and scaled to a total variance of 1, then PCA."""
    scalers = tuple(
        Scaler(False, rows.mean(axis=0, dtype=np.float64), None, 1 / spread_of(rows))
        for rows in features
    )
    axes = principal_axes(prepare(scalers, features), components).astype(np.float32)
    return Embedding(scalers, Metric(axes, np.ones(axes.shape[1]), unit_length=False), None)


def spread_of(rows: Array) -> float:
    """The root of the total variance, or 1 if there is none."""
    return float(np.sqrt(rows.var(axis=0, dtype=np.float64).sum())) or 1.0


def join_source(features: Sequence[Array], unit_length: bool) -> Array:
    """Source features side by side. Scaling a single column to length 1 would leave a sign."""
    return np.hstack([unit_rows(f) if unit_length and f.shape[1] > 1 else f for f in features])


def choose_landmarks(points: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Some of `points`, and the bandwidth that suits them: half their mean squared distance."""
    landmarks = points[np.sort(rng.permutation(len(points))[:_LANDMARKS])]
    return landmarks, spread_of(landmarks) ** 2


def similarities(points: Array, landmarks: Array, bandwidth: float) -> Array:
    return np.asarray(
        np.exp(squared_distances(points, landmarks.astype(points.dtype)) / -bandwidth)
    )
