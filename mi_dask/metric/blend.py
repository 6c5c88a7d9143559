"""Metric Imitation for a network's features, which are wide, and good before any learning.

The linear metric only shrinks the directions in which source neighbours differ, and drops none, so
it still tells one object from another. The kernel layer predicts the source, which tells categories
apart. A point is a weighted blend of the two.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mi_dask.metric.choice import Choice, Selection
from mi_dask.metric.embedding import (
    KernelLayer,
    Scaler,
    blended,
    fit_scalers,
    is_histogram,
    with_uncertainty,
)
from mi_dask.metric.regression import (
    MOST_LANDMARKS,
    centred_source,
    directions_of,
    fit_regression,
)
from mi_dask.metric.solve import UNLEARNED, WHITENED, Metric, solve
from mi_dask.metric.teacher import (
    FEWEST_VALIDATED,
    VALIDATED_NEIGHBORS,
    Options,
    Teacher,
    fold_count,
    kept_fraction,
    neighbors_among,
    std_error,
)
from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array, principal_axes, squared_distances

_NARROWEST = 256  # columns, from which features that are no histograms count as a network's
WIDEST_WHOLE, _REDUCED = 3000, 2048  # wider features are reduced by PCA
_NEIGHBORS = 5
_RIDGE = 0.002  # of the target's total variance
_RIDGE_ROWS = 2  # with few rows, the variance of so many; or the metric would pull them together
_KERNEL_RIDGES = (0.1, 1.0)
_LEAST_WEIGHT, _MOST_WEIGHT = 0.05, 0.9
_NARROWED_FROM = 0.2  # the source's weight; below it, the linear part must keep every detail
_BALANCED = 10  # nearest rows, among which seen and predicted ones get their due
_CAUTION = 0.8  # too much uncertainty would put the few seen images into every answer
_LEADING, _FOLDED = 256, 256  # coordinates of a point's linear part


def suits(features: Sequence[Array], roots: Sequence[bool | None], options: Options) -> bool:
    """Return whether some (n, width) features are a network's, and the options leave the way open.

    `roots` says which features are histograms. Their values tell where it is None.
    """
    pairs = zip(features, roots, strict=True)
    learned = [rows for rows, root in pairs if not (is_histogram(rows) if root is None else root)]
    return is_allowed(options) and sum(rows.shape[1] for rows in learned) >= _NARROWEST


def is_allowed(options: Options) -> bool:
    return (options.scaling, options.solver) == ("auto", "chunked")


def blend_scalers(features: Sequence[Array], roots: Sequence[bool | None]) -> tuple[Scaler, ...]:
    """Fit a scaler to each (n, width) feature, which keeps nearly all its columns."""
    return fit_scalers(features, list(map(bool, roots)), _REDUCED, WIDEST_WHOLE)


def select_blend(
    target: Array, source: Array, options: Options, method: str | None, is_whole: bool = False
) -> Selection:
    """Choose the settings for a centred `target` (n, width), on rows that are held out in turn.

    `method` is "mi", "mi-kernel", or None for the best of those and the unlearned target.
    `is_whole` says that these rows are all that will be indexed, so that the source's could be.
    """
    usual_ridge = max(_RIDGE, _RIDGE_ROWS / len(target)) * target.shape[1]
    ridge = usual_ridge if options.ridge is None else options.ridge
    linear = Choice(min(options.neighbors or _NEIGHBORS, len(target) - 1), WHITENED, ridge)
    unlearned, true = linear._replace(scaling=UNLEARNED), neighbors_among(source)
    # The more the target misses of the source's neighbours, the more the source has to add.
    missed = 1 - kept_fraction(neighbors_among(target), true)
    usual = round(float(np.clip(missed, _LEAST_WEIGHT, _MOST_WEIGHT)), 2)
    exact = is_whole and len(target) <= MOST_LANDMARKS
    kernel = linear._replace(kernel_ridge=_KERNEL_RIDGES[0], source_weight=usual, source_rows=exact)
    if len(target) < FEWEST_VALIDATED:
        return Selection(kernel if method == "mi-kernel" else unlearned, {})

    weights = dict.fromkeys([usual, _LEAST_WEIGHT, _MOST_WEIGHT] if method != "mi" else [])
    kernels = [kernel._replace(source_weight=weight) for weight in weights]
    kernels += [kernel._replace(source_rows=False)] * bool(kernels and kernel.source_rows)
    trial, folds = _Trial(target, source, true, options), list(_held_out(true, options.seed))
    for held in folds:
        trial.judge(held, linear, kernels)
    scores = {choice: float(np.mean(kept)) for choice, kept in trial.kept.items()}
    cosines = {ridge: float(np.mean(found)) for ridge, found in trial.cosines.items()}
    margin = std_error(sum(map(len, folds)))

    def best(*choices: Choice) -> Choice:
        """Return the first choice, the usual one, unless another wins by a standard error."""
        return max(choices, key=lambda one: scores[one] + (one == choices[0]) * margin)

    if not kernels:
        return Selection(best(linear, unlearned), scores)
    ridge = max(cosines, key=cosines.__getitem__)
    kernel = best(*(one._replace(kernel_ridge=ridge) for one in kernels))
    chosen = kernel if method else best(kernel, linear, unlearned)
    shown = {one: scores[one] for one in (unlearned, linear, kernel)}
    if chosen != kernel:
        return Selection(chosen, shown)
    return Selection(kernel, shown, cosines[ridge], float(np.mean(trial.uncertainties[kernel])))


def narrowed(metric: Metric, source_weight: float, seed: int) -> Metric:
    """Return a blend's linear metric, with its later directions folded by a random projection."""
    leading, later = np.split(metric.components, [_LEADING], axis=1)
    if later.shape[1] <= _FOLDED or source_weight < _NARROWED_FROM:
        return metric
    random = np.random.default_rng(seed).standard_normal((later.shape[1], _FOLDED), np.float32)
    return replace(metric, components=np.hstack([leading, later @ random / _FOLDED**0.5]))


def fit_blend(points: Array, source: Array, choice: Choice, seed: int) -> KernelLayer:
    """Fit the kernel layer to the `points` (n, width) of the linear metric, and their `source`."""
    source = centred_source(source)
    layer = fit_regression(points, source, choice.kernel_ridge or 0, seed)
    own = directions_of(source) if choice.source_rows else None
    return replace(layer, source_weight=choice.source_weight, source_rows=own)


class _Trial:
    """A trial collects each candidate's figures on the folds."""

    def __init__(self, target: Array, source: Array, true: Array, options: Options) -> None:
        self._width, self._options = target.shape[1], options
        if target.shape[1] > len(target):  # this keeps every distance, and is quicker to solve
            target = target @ principal_axes(target, len(target))
        self._target, self._source = target.astype(np.float32), source
        self._centred, self._true = centred_source(source), true
        self.kept: dict[Choice, list[float]] = defaultdict(list)
        self.uncertainties: dict[Choice, list[float]] = defaultdict(list)
        self.cosines: dict[float, list[float]] = defaultdict(list)  # by the kernel's ridge

    def judge(self, held: Array, linear: Choice, kernels: Sequence[Choice]) -> None:
        """Learn from all other rows, index all rows, and score the neighbours of the `held`."""
        known, target = np.setdiff1d(np.arange(len(self._target)), held), self._target
        true = nearest(self._source[held], self._source, _BALANCED, own_indices=held).indices
        due = np.isin(true, held).mean()

        def score(choice: Choice, points: Array) -> None:
            squared = squared_distances(points[held], points)
            squared[np.arange(len(held)), held] = np.inf
            if choice.source_weight:
                uncertainty = _balance(
                    squared[:, known], squared[:, held], due, choice.source_weight
                )
                squared[:, held] = with_uncertainty(squared[:, held], uncertainty)
                self.uncertainties[choice].append(uncertainty)
            found = np.argpartition(squared, VALIDATED_NEIGHBORS, axis=1)[:, :VALIDATED_NEIGHBORS]
            self.kept[choice].append(kept_fraction(found, self._true[held]))

        teacher = Teacher(self._source[known], replace(self._options, neighbors=linear.neighbors))
        scatter = teacher.scatter(target[known], linear.neighbors)
        metric = solve(scatter, WHITENED, linear.ridge * target.shape[1] / self._width)
        score(linear._replace(scaling=UNLEARNED), target)
        score(linear, metric.embed(target))
        if not kernels:
            return
        points = narrowed(metric, kernels[0].source_weight or 0, self._options.seed).embed(target)
        directions = directions_of(self._centred)
        for ridge in _KERNEL_RIDGES:
            layer = fit_regression(points[known], self._centred[known], ridge, self._options.seed)
            predicted = layer.embed(points)
            self.cosines[ridge].append(_mean_cosine(predicted[held], directions[held]))
            exact = predicted.copy()
            exact[known] = directions[known]
            for choice in kernels:
                blend = blended(
                    exact if choice.source_rows else predicted, points, choice.source_weight or 0
                )
                score(choice._replace(kernel_ridge=ridge), blend)


def _balance(known: Array, held: Array, due: float, weight: float) -> float:
    """Return the uncertainty that gives predicted rows their `due` share of the nearest.

    `known` and `held` are the held-out queries' squared distances to the two kinds of row.
    """
    known, held = (np.sort(one, axis=1)[:, :_BALANCED] for one in (known, held))

    def error(uncertainty: float) -> float:
        order = np.argsort(np.hstack([known, with_uncertainty(held, uncertainty)]), axis=1)
        return abs(float(np.mean(order[:, :_BALANCED] >= known.shape[1])) - due)

    return _CAUTION * float(min(np.linspace(0, weight, 41), key=error))


def _held_out(neighbors: Array, seed: int) -> Iterator[Array]:
    """Yield each fold's rows. A row's nearest go with it, as other views of one object would."""
    folds, used = fold_count(len(neighbors))
    fold_of, sizes = np.full(len(neighbors), -1), np.zeros(folds, int)
    for row in np.random.default_rng(seed).permutation(len(neighbors)).tolist():
        if fold_of[row] < 0:
            clump = [row, *(other for other in neighbors[row] if fold_of[other] < 0)]
            fold_of[clump] = smallest = sizes.argmin()
            sizes[smallest] += len(clump)
    return (np.flatnonzero(fold_of == fold) for fold in range(used))


def _mean_cosine(a: Array, b: Array) -> float:
    """Return the mean cosine of rows of length 1, or the correlation of two single columns."""
    return float((a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) or 1))
