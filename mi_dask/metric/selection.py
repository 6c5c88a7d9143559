"""Fitting in memory, with whatever the user left open chosen on held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from mi_dask.metric.embedding import (
    WIDEST,
    KernelLayer,
    Scaler,
    choose_landmarks,
    fit_scalers,
    prepare,
    similarities,
)
from mi_dask.metric.solve import SCALINGS, UNLEARNED, Eigenproblem, Metric, solve
from mi_dask.metric.teacher import Fold, Options, Teacher, chance, judge, neighbor_counts
from mi_dask.numeric import Array

_RIDGES = (0.01, 0.1, 1.0, 0.001)
_KERNEL_RIDGES = (0.001, 0.01)
_FEW_ROWS = 500
_REDUCTIONS = (100, 500)
_KERNEL_WIDTH = 128  # further directions have almost no weight


class Choice(NamedTuple):
    neighbors: int | None  # None where there is no graph
    scaling: str
    ridge: float
    kernel_neighbors: int | None = None
    kernel_ridge: float | None = None  # None for a linear metric

    @property
    def method(self) -> str:
        return "mi" if self.kernel_ridge is None else "mi-kernel"


@dataclass(frozen=True)
class Selection:
    choice: Choice
    scores: dict[Choice, float]  # empty if there were too few rows to judge

    def best_score(self, method: str) -> float | None:
        return max((s for c, s in self.scores.items() if c.method == method), default=None)


def select(target: Array, folds: Sequence[Fold], options: Options, method: str | None) -> Selection:
    """The best settings for a centred target. Without a `method`, the better of the two."""
    chunked = options.solver == "chunked"
    counts: list[int | None] = (
        [*neighbor_counts(options.neighbors, len(target))] if chunked else [None]
    )
    scalings = SCALINGS[::-1] if options.scaling == "auto" else [options.scaling]
    ridges = _RIDGES if options.ridge is None else [options.ridge]
    linear = [Choice(*values) for values in product(counts, scalings, ridges)]
    unlearned = [linear[0]._replace(scaling=UNLEARNED)] if options.scaling == "auto" else []

    def linear_points(fold: Fold) -> Iterator[tuple[Choice, Array]]:
        problems = {k: Eigenproblem(fold.teacher.scatter(target[fold.known], k)) for k in counts}
        for choice in unlearned + linear:
            yield (
                choice,
                problems[choice.neighbors].metric(choice.scaling, choice.ridge).embed(target),
            )

    scores = judge(folds, linear_points)

    def best(choices: Sequence[Choice]) -> Choice:
        """The first is the usual setting, which another must beat by more than chance."""
        return max(choices, key=lambda c: scores.get(c, 0) + (c == choices[0]) * chance(folds))

    best_linear = best([*unlearned, best(linear)])
    if method == "mi":
        return Selection(best_linear, scores)
    # The kernel is for categories, which the usual number of neighbours describes best.
    first = best([choice for choice in linear if choice[:2] == linear[0][:2]])
    kernel_ridges = _KERNEL_RIDGES if len(target) >= _FEW_ROWS else (*_KERNEL_RIDGES, 1.0, 100.0)
    kernels = [Choice(*first[:3], *values) for values in product(counts, kernel_ridges)]

    def kernel_points(fold: Fold) -> Iterator[tuple[Choice, Array]]:
        points = fit_linear(target[fold.known], fold.teacher, first).embed(target)
        for choice in kernels:
            yield (
                choice,
                fit_kernel(points[fold.known], fold.teacher, choice, options).embed(points),
            )

    scores |= judge(folds, kernel_points)
    return Selection(best(kernels) if method else best([best_linear, best(kernels)]), scores)


def select_scalers(
    features: Sequence[Array], roots: Sequence[bool | None], folds: Sequence[Fold], options: Options
) -> tuple[Scaler, ...]:
    """`roots` says which features are histograms. Held-out rows decide where it is None."""
    possible = [
        bool((f >= 0).all()) if r is None else r for f, r in zip(features, roots, strict=True)
    ]
    guesses = dict.fromkeys([tuple(possible), tuple(bool(root) for root in roots)])
    widths = _REDUCTIONS if any(f.shape[1] > WIDEST for f in features) else [None]
    candidates = [fit_scalers(features, *values) for values in product(guesses, widths)]
    if len(candidates) == 1:
        return candidates[0]
    rough = replace(options, ridge=_RIDGES[0])
    scores = [select(prepare(c, features), folds, rough, "mi").best_score("mi") for c in candidates]
    return candidates[int(np.argmax([score or 0 for score in scores]))]


def fit_linear(target: Array, teacher: Teacher, choice: Choice) -> Metric:
    return solve(teacher.scatter(target, choice.neighbors), choice.scaling, choice.ridge)


def fit_kernel(points: Array, teacher: Teacher, choice: Choice, options: Options) -> KernelLayer:
    """Metric Imitation again, on the similarities between linearly embedded `points`."""
    landmarks, bandwidth = choose_landmarks(points, np.random.default_rng(options.seed))
    described = similarities(points, landmarks, bandwidth)
    mean = described.mean(axis=0)
    scatter = teacher.scatter(described - mean, choice.kernel_neighbors)
    metric = solve(scatter, "weighted", choice.kernel_ridge or 0)
    metric = replace(metric, components=metric.components[:, :_KERNEL_WIDTH])
    return KernelLayer(landmarks, bandwidth, mean, metric)


def fit_layers(
    target: Array, teacher: Teacher, choice: Choice, options: Options
) -> tuple[Metric, KernelLayer | None]:
    metric = fit_linear(target, teacher, choice)
    if choice.method == "mi":
        return metric, None
    return metric, fit_kernel(metric.embed(target), teacher, choice, options)
