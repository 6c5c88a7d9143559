"""The k-nearest-neighbour graph of rows that fit in memory, by any backend."""

import numpy as np

from mi_dask.neighbors.duplicates import search_distinct
from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.ladder import search_to_recall
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array
from mi_dask.registry import BACKENDS, find

RECALL_ROWS = 1000

# More effort for rows that are searched only once. Copies in other parts make up for misses.
ALONE = 0.3

_TOO_FEW_TO_APPROXIMATE = 1000


def search_part(
    rows: Array, k: int, backend: str, effort: float, rng: np.random.Generator
) -> Neighbors:
    """Search once. Lists have no gaps and no self edges, and are short only if rows are few."""

    def search(distinct: Array) -> Neighbors:
        if backend == "exact" or len(distinct) <= max(_TOO_FEW_TO_APPROXIMATE, 4 * k):
            return nearest(distinct, distinct, k, own_indices=np.arange(len(distinct)))
        found: Neighbors = find(BACKENDS, backend)(distinct, k, effort, rng)
        unfilled = found.unfilled()
        found.merge(nearest(distinct[unfilled], distinct, k, own_indices=unfilled), unfilled)
        return found

    return search_distinct(rows, k, search)


def build_graph(
    rows: Array, k: int, backend: str | None, rng: np.random.Generator, aim: float = 0.9
) -> tuple[Neighbors, float]:
    """Return the graph of `rows`, (rows, width), and its estimated recall."""
    sample = rng.choice(len(rows), min(len(rows), RECALL_ROWS), replace=False)
    ground_truth = nearest(rows[sample], rows, k, own_indices=sample)
    found = Neighbors.empty(len(rows), ground_truth.indices.shape[1], rows.dtype)

    def attempt(backend: str, effort: int) -> float:
        found.merge(search_part(rows, k, backend, effort + ALONE, rng))
        return recall(found.of(sample), ground_truth)

    reached = search_to_recall(attempt, backend, rows.shape, aim)
    return found, attempt("exact", 0) if reached is None else reached
