"""The whole map from raw target features to the space of a learned metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mi_dask.metric.solve import Metric
from mi_dask.numeric import Array, principal_axes, squared_distances, unit_rows, unit_sum

# MI overfits as the target's width nears the number of rows.
WIDEST = 1000
_KERNEL_BATCH = 4096
# Columns whose deviations differ by a larger factor were not meant to be compared.
_LARGEST_DEVIATION_RATIO = 1e3
_LANDMARKS = 1000
_SAME_ROW = 1e-4  # of the bandwidth: rounding, and not another image


@dataclass(frozen=True)
class Scaler:
    """A scaler preprocesses one feature: square roots of a histogram, centring, scaling and PCA."""

    roots: bool
    mean: Array
    axes: Array | None
    factors: Array
    unit_length: bool = False  # whether rows are first scaled to length 1

    def __call__(self, rows: Array) -> Array:
        """Return the preprocessed float32 rows of a feature (n, width), narrower if it has PCA."""
        rows = unit_rows(rows) if self.unit_length else rows
        centred = ((hellinger_map(rows) if self.roots else rows) - self.mean) * self.factors
        centred = centred.astype(np.float32)
        return centred if self.axes is None else np.asarray(centred @ self.axes)


@dataclass(frozen=True)
class KernelLayer:
    """Apply a second map to a row's RBF similarities to some training rows (the landmarks).

    With a `source_weight` that map predicts the source, and the result also holds the row itself.
    """

    landmarks: Array
    bandwidth: float
    mean: Array
    metric: Metric
    source_weight: float | None = None
    source_rows: Array | None = None  # of the landmarks, which get these in place of a prediction
    uncertainty: float = 0.0  # what a prediction's squared distances lack, for `with_uncertainty`

    def embed(self, points: Array) -> Array:
        """Map linearly embedded `points` (n, width) to (n, embedded width)."""
        batches = np.array_split(points, len(points) // _KERNEL_BATCH + 1)
        mapped = np.concatenate(list(map(self._map, batches)))
        return blended(mapped, points, self.source_weight) if self.source_weight else mapped

    def are_landmarks(self, blend: Array) -> Array:
        """Return whether each result of `embed`, which has a `source_weight`, is a landmark's."""
        points = blend[:, -self.landmarks.shape[1] :] / (1 - (self.source_weight or 0)) ** 0.5
        batches = np.array_split(points, len(points) // _KERNEL_BATCH + 1)
        found = (similarities(batch, self.landmarks, self.bandwidth) for batch in batches)
        return np.concatenate([batch.max(axis=1) > 1 - _SAME_ROW for batch in found])

    def _map(self, points: Array) -> Array:
        activations = similarities(points, self.landmarks, self.bandwidth)
        mapped = self.metric.embed(activations - self.mean)
        if self.source_rows is not None:
            known = np.flatnonzero(activations.max(axis=1) > 1 - _SAME_ROW)
            mapped[known] = self.source_rows[activations[known].argmax(axis=1)]
        return mapped


@dataclass(frozen=True)
class Embedding:
    """An embedding applies the scalers, the linear metric and the optional RBF layer in turn."""

    scalers: tuple[Scaler, ...]  # one a feature
    metric: Metric | None  # None where nothing was learned
    kernel: KernelLayer | None
    # For PCA that holds all of its training rows: a last coordinate for how far a row lies outside
    # their span. Its distances to them are then those of the whole features.
    keeps_remainder: bool = False

    def __call__(self, features: Sequence[Array]) -> Array:
        """Return the (n, embedded width) points, given one (n, width) array for each feature."""
        prepared = prepare(self.scalers, features)
        if self.metric is None:
            return prepared
        points = self.metric.embed(prepared)
        if self.keeps_remainder:
            residuals = prepared - points @ self.metric.components.T
            return np.column_stack([points, np.linalg.norm(residuals, axis=1)])
        return self.kernel.embed(points) if self.kernel else points


def blended(predicted: Array, points: Array, weight: float) -> Array:
    """Join the `predicted` source, which gets a `weight` of squared distances, and the `points`."""
    return np.hstack([weight**0.5 * predicted, (1 - weight) ** 0.5 * points])


def with_uncertainty(squared: Array, uncertainty: float) -> Array:
    """Return `squared` distances to predicted points, as if to the source's own. 0 stays 0."""
    return np.asarray(squared + np.minimum(2 * squared, uncertainty))


def is_histogram(rows: Array) -> bool:
    """Return whether the rows are counts, or fractions with a constant sum.

    The row of a blank image may be all zeros.
    """
    sums = rows.sum(axis=1)
    has_constant_sum = np.allclose(sums[sums > 0], sums.max(), rtol=0.01)
    could_be = (rows >= 0).all() and rows.shape[1] > 1
    return bool(could_be and (has_constant_sum or (rows == rows.round()).all()))


def hellinger_map(histograms: Array) -> Array:
    """L1-normalise histograms (n, bins), and take their square roots.

    The Euclidean distance between the results is the Hellinger distance between the histograms.
    """
    fractions = unit_sum(histograms)
    return np.asarray(np.sign(fractions) * np.sqrt(np.abs(fractions)))


def prepare(scalers: Sequence[Scaler], features: Sequence[Array]) -> Array:
    """Preprocess each (n, width) feature with its scaler, and concatenate their columns."""
    return np.hstack([scale(rows) for scale, rows in zip(scalers, features, strict=True)])


def fit_scalers(
    features: Sequence[Array], roots: Sequence[bool], reduced_to: int | None, widest: int = WIDEST
) -> tuple[Scaler, ...]:
    """Fit a scaler to each (n, width) feature.

    `roots` says which are histograms. Their square roots have a scale of their own. Other features
    are scaled to the mean spread of those, or else to a spread of 1. Features wider than `widest`
    are reduced by PCA to `reduced_to` columns.
    """
    rows = [hellinger_map(f) if root else f for f, root in zip(features, roots, strict=True)]
    wanted = np.mean([spread_of(f) for f, root in zip(rows, roots, strict=True) if root] or [1.0])
    scalers = []
    for feature, root in zip(rows, roots, strict=True):
        mean, axes, factors = feature.mean(axis=0, dtype=np.float64), None, np.ones(1)
        if not root:
            factors = unit_factors(feature)
            factors *= wanted / spread_of(feature * factors)
        if reduced_to and feature.shape[1] > widest:
            axes = principal_axes((feature - mean) * factors, reduced_to).astype(np.float32)
        scalers.append(Scaler(root, mean, axes, factors))
    return tuple(scalers)


def unit_factors(rows: Array) -> Array:
    """Return (width,) factors that standardise the columns of `rows` (n, width), if needed.

    They are all 1, unless columns come in such different units that the small ones would vanish.
    """
    deviations = rows.std(axis=0, dtype=np.float64)
    varying = deviations[deviations > 1e-12 * np.abs(rows).max(axis=0)]
    small = np.quantile(varying, 0.25, method="lower") if len(varying) else 1
    if deviations.max() <= _LARGEST_DEVIATION_RATIO * small:
        return np.ones(len(deviations))
    return np.asarray(1 / np.maximum(deviations, small))


def fit_projection(features: Sequence[Array], components: int) -> Embedding:
    """Fit an embedding without a learned metric to some (n, width) features.

    Each feature is centred and scaled to a total variance of 1. Then PCA reduces them together.
    """
    scalers = tuple(
        Scaler(False, rows.mean(axis=0, dtype=np.float64), None, np.array([1 / spread_of(rows)]))
        for rows in features
    )
    axes = principal_axes(prepare(scalers, features), components).astype(np.float32)
    metric = Metric(axes, np.ones(axes.shape[1]), unit_length=False)
    return Embedding(scalers, metric, None, axes.shape[1] < min(components, len(axes)))


def fit_unlearned(
    features: Sequence[Array], roots: Sequence[bool | None], unit_length: bool
) -> Embedding:
    """Return the embedding that compares some (n, width) features as they are.

    Histograms, which `roots` marks, get the Hellinger distance. The others get the cosine distance
    if `unit_length` is set, or else the Euclidean. The rows only give a centre, for precision.
    """
    scalers = []
    for rows, root in zip(features, roots, strict=True):
        is_unit = unit_length and not root and rows.shape[1] > 1
        is_bounded = root or is_unit
        mean = np.zeros(rows.shape[1]) if is_bounded else rows.mean(axis=0, dtype=np.float64)
        scalers.append(Scaler(bool(root), mean, None, np.ones(1), is_unit))
    return Embedding(tuple(scalers), None, None)


def spread_of(rows: Array) -> float:
    """Return the square root of the total variance, or 1 if there is none."""
    return float(np.sqrt(rows.var(axis=0, dtype=np.float64).sum())) or 1.0


def join_source(features: Sequence[Array], unit_length: bool) -> Array:
    """Concatenate (n, width) source features, each L2-normalised if `unit_length` is set.

    A single column is left as it is, since normalising it would leave only a sign.
    """
    return np.hstack([unit_rows(f) if unit_length and f.shape[1] > 1 else f for f in features])


def choose_landmarks(points: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Return a random sample of `points` (n, width), and the RBF bandwidth that suits it.

    The bandwidth is half the sample's mean squared distance.
    """
    landmarks = points[np.sort(rng.permutation(len(points))[:_LANDMARKS])]
    return landmarks, spread_of(landmarks) ** 2


def similarities(points: Array, landmarks: Array, bandwidth: float) -> Array:
    """Return the (n, m) RBF kernel between `points` (n, width) and `landmarks` (m, width)."""
    squared = squared_distances(points, landmarks.astype(points.dtype))
    return np.asarray(np.exp(squared / -bandwidth))
