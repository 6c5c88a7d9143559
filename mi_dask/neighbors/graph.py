"""The k-nearest-neighbour graph of rows that fit in memory, by any kernel."""

import numpy as np

from mi_dask.neighbors.duplicates import search_distinct
from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array
from mi_dask.registry import KERNELS, find

# The promise is 0.9; an estimate from RECALL_ROWS rows has a standard error near 0.005.
ENOUGH_RECALL = 0.91
RECALL_ROWS = 1000

# More effort for rows that are searched only once. Copies in other parts make up for misses.
ALONE = 0.3

_NEAR_MISS = 0.85
_EXACT_UP_TO = 60_000  # rows; faster than compiling and running the descent
_TOO_FEW_TO_APPROXIMATE = 1000


def attempts(kernel: str | None, rows: int) -> list[tuple[str, int]]:
    """The kernels and efforts to try in turn until recall is enough. The last cannot fail.

    Each adds to what the earlier ones found. So a light second search mends a near miss.
    """
    kernel = kernel or ("exact" if rows <= _EXACT_UP_TO else "nndescent")
    approximate = [] if kernel == "exact" else [(kernel, effort) for effort in (0, -1, 1, 2)]
    return [*approximate, ("exact", 0)]


def is_worth_trying(effort: int, recall_so_far: float) -> bool:
    return effort >= 0 or recall_so_far >= _NEAR_MISS


def search_part(
    rows: Array, k: int, kernel: str, effort: float, rng: np.random.Generator
) -> Neighbors:
    """One attempt. Lists have no gaps and no self edges, and are short only if rows are few."""

    def search(distinct: Array) -> Neighbors:
        if kernel == "exact" or len(distinct) <= max(_TOO_FEW_TO_APPROXIMATE, 4 * k):
            return nearest(distinct, distinct, k, own_indices=np.arange(len(distinct)))
        found: Neighbors = find(KERNELS, kernel)(distinct, k, effort, rng)
        gaps = found.gaps()
        found.merge(nearest(distinct[gaps], distinct, k, own_indices=gaps), gaps)
        return found

    return search_distinct(rows, k, search)


def build_graph(
    rows: Array, k: int, kernel: str | None, rng: np.random.Generator
) -> tuple[Neighbors, float]:
    """The graph and its estimated recall."""
    sample = rng.choice(len(rows), min(len(rows), RECALL_ROWS), replace=False)
    truth = nearest(rows[sample], rows, k, own_indices=sample)
    found, estimate = Neighbors.empty(len(rows), truth.indices.shape[1]), 0.0
    for name, effort in attempts(kernel, len(rows)):
        if not is_worth_trying(effort, estimate):
            continue
        found.merge(search_part(rows, k, name, effort + ALONE, rng))
        estimate = recall(found.of(sample), truth)
        if estimate >= ENOUGH_RECALL:
            break
    return found, estimate
