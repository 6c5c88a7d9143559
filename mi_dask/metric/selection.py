"""Fitting in memory, with whatever the user left open chosen on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from mi_dask.metric.chunked import scatter_of, unexplained
from mi_dask.metric.eigenfunction import fit_eigenfunctions
from mi_dask.metric.manifolds import MANIFOLDS, Edges
from mi_dask.metric.solve import SCALINGS, Metric, solve
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.graph import build_graph
from mi_dask.numeric import Array, in_memory

_NEIGHBORS = (40, 5)
_RIDGES = (0.01, 0.1, 0.001, 0.0)
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 4, 8, 2000
_MOST_SEARCHED = 20_000
# Judging by many neighbours favours metrics that lose small groups, such as one object's views.
_JUDGED_NEIGHBORS = 3


class Choice(NamedTuple):
    neighbors: int | None  # None where there is no graph
    scaling: str
    ridge: float


@dataclass(frozen=True)
class Options:
    """None, and the scaling "auto", leave a choice open."""

    neighbors: int | None = None
    scaling: str = "auto"
    ridge: float | None = None
    manifold: str = "lap"
    solver: str = "chunked"
    kernel: str | None = None

    def choices(self, rows: int) -> list[Choice]:
        counts = neighbor_counts(self.neighbors, rows) if self.solver == "chunked" else [None]
        scalings = SCALINGS if self.scaling == "auto" else [self.scaling]
        ridges = _RIDGES if self.ridge is None else [self.ridge]
        return [Choice(*values) for values in product(counts, scalings, ridges)]


def neighbor_counts(asked: int | None, rows: int) -> list[int]:
    """The numbers of neighbours to try, the default first."""
    return list(dict.fromkeys(min(k, rows - 1) for k in ([asked] if asked else _NEIGHBORS)))


def fit_metric(
    target: Array, source: Array, options: Options, rng: np.random.Generator
) -> tuple[Metric, Choice, dict[Choice, float]]:
    """The metric for a centred target, its settings, and the held-out score of each candidate."""
    choices = options.choices(len(target))
    order = rng.permutation(len(target))
    held = min(len(target) // _HELD_OUT_SHARE, _MOST_HELD_OUT)
    scores = {}
    if len(choices) > 1 and held >= _FEWEST_HELD_OUT:
        known, searched = order[held:], order[:_MOST_SEARCHED]
        scatters = _scatters(target[known], source[known], choices, options, rng)
        truth = _leading_neighbors(source[searched], held)
        for choice in choices:
            metric = solve(scatters[choice.neighbors], choice.scaling, choice.ridge)
            found = _leading_neighbors(metric.embed(target[searched]), held)
            scores[choice] = float((truth[:, :, None] == found[:, None, :]).any(axis=2).mean())
    best = max(choices, key=lambda choice: scores.get(choice, 0))
    scatter = _scatters(target, source, [best], options, rng)[best.neighbors]
    return solve(scatter, best.scaling, best.ridge), best, scores


def _leading_neighbors(rows: Array, count: int) -> Array:
    """The nearest others of the first `count` rows."""
    return nearest(rows[:count], rows, _JUDGED_NEIGHBORS, own_indices=np.arange(count)).indices


def _scatters(
    target: Array,
    source: Array,
    choices: Sequence[Choice],
    options: Options,
    rng: np.random.Generator,
) -> dict[int | None, Array]:
    counts = {choice.neighbors for choice in choices if choice.neighbors}
    if not counts:
        functions = fit_eigenfunctions(in_memory(source))
        return {None: functions.scatter(functions.share(source, target))}
    graph, _ = build_graph(source, max(counts), options.kernel, rng)
    scatters: dict[int | None, Array] = {}
    for k in counts:
        squared = graph.squared[:, :k]
        edges = Edges(squared, squared.mean(dtype=float), lambda: (source, source, graph.indices))
        weights = MANIFOLDS[options.manifold](edges)
        scatters[k] = scatter_of(target, unexplained(target, target, graph.indices, weights))
    return scatters
