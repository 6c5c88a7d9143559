"""The source as a teacher in memory, and the cross-validation of metrics against it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from mi_dask.metric.chunked import residuals_of, scatter_of
from mi_dask.metric.eigenfunction import Eigenfunctions, fit_eigenfunctions
from mi_dask.metric.manifolds import Edges
from mi_dask.metric.solve import square_root
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.graph import build_graph
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.precision import (
    FEW_NEAR_DUPLICATES,
    check_range,
    middle_of,
    near_duplicate_fraction,
)
from mi_dask.numeric import Array, gram, in_memory
from mi_dask.registry import MANIFOLDS, find

# Scoring by many neighbours favours metrics that lose small groups, such as one object's views.
VALIDATED_NEIGHBORS = 3
FEWEST_VALIDATED, MOST_VALIDATED = 30, 6000  # rows

_NEIGHBORS = (40, 5)
_CROWDED = 1e-4  # of a row's length; float32 has only three digits for nearer rows
_FOLDS, _ENOUGH_HELD_OUT = 5, 1200

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Options:
    """These options configure Metric Imitation. None and the scaling "auto" leave a choice open."""

    neighbors: int | None = None
    scaling: str = "auto"
    ridge: float | None = None
    manifold: str = "lap"
    solver: str = "chunked"
    graph: str | None = None
    seed: int = 0
    recall: float = 0.9


def neighbor_counts(asked: int | None, rows: int) -> list[int]:
    """Return the numbers of neighbours to try, the default first."""
    return list(dict.fromkeys(min(k, rows - 1) for k in ([asked] if asked else _NEIGHBORS)))


class Teacher:
    """A teacher uses a `source` (n, width) to give the scatter of any target with the same rows.

    The work on the source is done once, when it is first needed.
    """

    def __init__(self, source: Array, options: Options) -> None:
        self.source, self.seed, self._options = source, options.seed, options
        self._weights = cache(self._weigh)

    @cached_property
    def graph(self) -> Neighbors:
        k = max(neighbor_counts(self._options.neighbors, len(self.source)))
        rng = np.random.default_rng(self._options.seed)
        return build_graph(self.source, k, self._options.graph, rng, self._options.recall)[0]

    def scatter(self, target: Array, neighbors: int | None) -> Array:
        """Return the (2, width, width) scatter of a centred `target` (n, width).

        It uses the graph with so many `neighbors`, or the eigenfunctions if that is None.
        """
        if neighbors is None:
            return self._functions.scatter(self._functions.partial_sum(self.source, target))
        residuals = residuals_of(target, target, self.graph.indices, self._weights(neighbors))
        return scatter_of(target, residuals)

    @cached_property
    def _functions(self) -> Eigenfunctions:
        return fit_eigenfunctions(in_memory(self.source))

    def _weigh(self, k: int) -> Array:
        squared, rows = self.graph.squared[:, :k], self.source
        edges = Edges(squared, squared.mean(dtype=float), lambda: (rows, rows, self.graph.indices))
        return np.asarray(find(MANIFOLDS, self._options.manifold)(edges))


class Fold(NamedTuple):
    """A cross-validation fold splits the row indices into `known` and `held`-out ones."""

    known: Array
    teacher: Teacher  # of the known rows alone
    held: Array
    ground_truth: Array  # (held, VALIDATED_NEIGHBORS) their nearest source rows among all


def compact(source: Array) -> Array:
    """Return `source` (n, width) in a cheaper form that has the same neighbours.

    It is in float32, and a very wide one is reduced to n columns. Rows that need float64 to tell
    their neighbours apart keep it.
    """
    middle, typical = middle_of(source)
    ranges = source.max(axis=0) - source.min(axis=0)
    check_range("the source", ranges, typical, source.dtype)
    rows = source - middle
    rows /= ranges.max() or 1
    if rows.dtype == np.float64 and near_duplicate_fraction(rows, _CROWDED) > FEW_NEAR_DUPLICATES:
        return np.ascontiguousarray(rows)
    if rows.shape[1] > 2 * len(rows):
        products = sum(gram(piece.T) for piece in np.array_split(rows, 16, axis=1))
        rows = square_root(np.asarray(products))
    return np.ascontiguousarray(rows, np.float32)


def make_folds(source: Array, options: Options) -> list[Fold]:
    """Split `source` (n, width) into as many folds as a steady score needs.

    There are none if the rows are too few to hold any out.
    """
    if len(source) < FEWEST_VALIDATED:
        return []
    order = np.random.default_rng(options.seed).permutation(len(source))
    folds, (count, used) = [], fold_count(len(source))
    for held in np.array_split(order, count)[:used]:
        known = np.setdiff1d(order, held)
        folds.append(Fold(known, Teacher(source[known], options), held, _nearest_to(source, held)))
    return folds


def fold_count(rows: int) -> tuple[int, int]:
    """Return into how many folds the rows are split, and how many of them a steady score needs."""
    return _FOLDS, min(_FOLDS, -(-_ENOUGH_HELD_OUT * _FOLDS // rows))


def cross_validate(
    folds: Iterable[Fold], candidates: Callable[[Fold], Iterable[tuple[_Key, Array]]]
) -> dict[_Key, float]:
    """Return each candidate's recall of the held-out rows' nearest source neighbours.

    A candidate learns from a fold's known rows, and embeds all rows.
    """
    recalls: dict[_Key, list[float]] = defaultdict(list)
    for fold in folds:
        for key, points in candidates(fold):
            found = _nearest_to(points.astype(np.float32, copy=False), fold.held)
            recalls[key].append(kept_fraction(found, fold.ground_truth))
    return {key: float(np.mean(by_fold)) for key, by_fold in recalls.items()}


def neighbors_among(rows: Array) -> Array:
    """Return the indices of each row's nearest others, as (n, VALIDATED_NEIGHBORS)."""
    return _nearest_to(rows, np.arange(len(rows)))


def kept_fraction(found: Array, ground_truth: Array) -> float:
    """Return the fraction of the true neighbours that were found. Both are (n, k) indices."""
    return float((ground_truth[:, :, None] == found[:, None, :]).any(axis=2).mean())


def std_error(held_out: int) -> float:
    """Return about one standard error of the difference between two candidates' scores."""
    return float(0.25 / np.sqrt(held_out or 1))


def _nearest_to(rows: Array, held: Array) -> Array:
    return nearest(rows[held], rows, VALIDATED_NEIGHBORS, own_indices=held).indices
