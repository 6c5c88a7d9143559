"""Model selection in memory: cross-validation chooses the settings that the user left open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mi_dask.metric import blend
from mi_dask.metric.choice import Choice, Selection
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
from mi_dask.metric.teacher import (
    Fold,
    Options,
    Teacher,
    cross_validate,
    neighbor_counts,
    std_error,
)
from mi_dask.numeric import Array

_RIDGES = (0.01, 0.1, 1.0, 0.001)
_KERNEL_RIDGES = (0.001, 0.01)
_FEW_ROWS = 500
_REDUCTIONS = (100, 500)
_KERNEL_WIDTH = 128  # further directions have almost no weight


def select(target: Array, folds: Sequence[Fold], options: Options, method: str | None) -> Selection:
    """Choose the best settings for a centred `target` (n, width).

    `method` is "mi", "mi-kernel", or None for the better of the two.
    """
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
            metric = problems[choice.neighbors].metric(choice.scaling, choice.ridge)
            yield choice, metric.embed(target)

    scores = cross_validate(folds, linear_points)
    margin = std_error(sum(len(fold.held) for fold in folds))

    def best(choices: Sequence[Choice]) -> Choice:
        """Return the first choice, the usual one, unless another wins by a standard error."""
        return max(choices, key=lambda c: scores.get(c, 0) + (c == choices[0]) * margin)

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
            kernel = fit_kernel(points[fold.known], fold.teacher, choice, options)
            yield choice, kernel.embed(points)

    scores |= cross_validate(folds, kernel_points)
    return Selection(best(kernels) if method else best([best_linear, best(kernels)]), scores)


def select_scalers(
    features: Sequence[Array], roots: Sequence[bool | None], folds: Sequence[Fold], options: Options
) -> tuple[Scaler, ...]:
    """Fit scalers to (n, width) features, choosing square roots and the PCA width.

    `roots` says which features are histograms. Held-out rows decide where it is None.
    """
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
    """Fit the linear metric to a centred `target` (n, width)."""
    return linear_metric(teacher.scatter(target, choice.neighbors), choice, teacher.seed)


def linear_metric(scatter: Array, choice: Choice, seed: int) -> Metric:
    """Return the chosen linear metric of a (2, width, width) scatter."""
    metric = solve(scatter, choice.scaling, choice.ridge)
    return blend.narrowed(metric, choice.source_weight, seed) if choice.source_weight else metric


def fit_kernel(points: Array, teacher: Teacher, choice: Choice, options: Options) -> KernelLayer:
    """Fit the layer on the RBF similarities of embedded `points` (n, width).

    It is Metric Imitation again, or for a network's features a regression on the source.
    """
    if choice.source_weight:
        return blend.fit_blend(points, teacher.source, choice, options.seed)
    landmarks, bandwidth = choose_landmarks(points, np.random.default_rng(options.seed))
    activations = similarities(points, landmarks, bandwidth)
    mean = activations.mean(axis=0)
    scatter = teacher.scatter(activations - mean, choice.kernel_neighbors)
    metric = solve(scatter, "weighted", choice.kernel_ridge or 0)
    metric = replace(metric, components=metric.components[:, :_KERNEL_WIDTH])
    return KernelLayer(landmarks, bandwidth, mean, metric)


def fit_layers(
    target: Array, teacher: Teacher, choice: Choice, options: Options
) -> tuple[Metric, KernelLayer | None]:
    """Fit the linear metric to a centred `target` (n, width), and the RBF layer if chosen."""
    metric = fit_linear(target, teacher, choice)
    if choice.method == "mi":
        return metric, None
    return metric, fit_kernel(metric.embed(target), teacher, choice, options)
