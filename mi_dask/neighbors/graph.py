"""The k-nearest-neighbour graph of rows that fit in memory, by any kernel."""

import math

import numpy as np

from mi_dask.errors import InputError
from mi_dask.neighbors.duplicates import search_distinct
from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array
from mi_dask.registry import BACKENDS, find

RECALL_ROWS = 1000

# More effort for rows that are searched only once. Copies in other parts make up for misses.
ALONE = 0.3

_NEAR_MISS = 0.85
_EXACT_UP_TO = 60_000  # rows; faster than compiling and running the descent
_TOO_FEW_TO_APPROXIMATE = 1000
_PRODUCTS_IN_A_CORE_HOUR = 1e14
_PAIR_PRODUCTS = 16  # what a pair of rows costs, beyond its own products


def attempts(kernel: str | None, rows: int) -> list[tuple[str, int]]:
    """The kernels and efforts to try in turn until recall is enough. The last is exact.

    Each adds to what the earlier ones found. So a light second search mends a near miss.
    """
    kernel = kernel or ("exact" if rows <= _EXACT_UP_TO else "nndescent")
    approximate = [] if kernel == "exact" else [(kernel, effort) for effort in (0, -1, 1, 2)]
    return [*approximate, ("exact", 0)]


def is_worth_trying(effort: int, recall_so_far: float) -> bool:
    return effort >= 0 or recall_so_far >= _NEAR_MISS


def is_enough(estimate: float, aim: float) -> bool:
    """Leave room for the estimate's error: 0.01 at 0.9, where its standard error is near 0.005."""
    return estimate > aim + math.sqrt(aim * (1 - aim)) / 30


def can_end_exactly(rows: int, width: int) -> bool:
    """Tell whether an exact search is short enough to start unasked."""
    return rows <= _EXACT_UP_TO or _exact_hours(rows, width) <= 1


def check_reached(estimate: float, aim: float, rows: int, width: int, options: str = "") -> None:
    """Refuse a graph that only an exact search, which would take too long, can bring to its aim.

    The `options` make the next run find this one's work.
    """
    if estimate < aim:
        reached = math.floor(1000 * estimate) / 1000
        raise InputError(
            f"the graph's recall is {reached:.3f}, short of {aim:g}, and an exact search of "
            f"{rows:,} rows would take some {math.ceil(_exact_hours(rows, width)):,} core-hours. "
            f"Accept this graph with --recall {reached:g}{options}, or ask for --graph exact."
        )


def _exact_hours(rows: int, width: int) -> float:
    return rows**2 * (width + _PAIR_PRODUCTS) / _PRODUCTS_IN_A_CORE_HOUR


def search_part(
    rows: Array, k: int, kernel: str, effort: float, rng: np.random.Generator
) -> Neighbors:
    """One attempt. Lists have no gaps and no self edges, and are short only if rows are few."""

    def search(distinct: Array) -> Neighbors:
        if kernel == "exact" or len(distinct) <= max(_TOO_FEW_TO_APPROXIMATE, 4 * k):
            return nearest(distinct, distinct, k, own_indices=np.arange(len(distinct)))
        found: Neighbors = find(BACKENDS, kernel)(distinct, k, effort, rng)
        gaps = found.gaps()
        found.merge(nearest(distinct[gaps], distinct, k, own_indices=gaps), gaps)
        return found

    return search_distinct(rows, k, search)


def build_graph(
    rows: Array, k: int, kernel: str | None, rng: np.random.Generator, aim: float = 0.9
) -> tuple[Neighbors, float]:
    """The graph and its estimated recall."""
    sample = rng.choice(len(rows), min(len(rows), RECALL_ROWS), replace=False)
    truth = nearest(rows[sample], rows, k, own_indices=sample)
    found, estimate = Neighbors.empty(len(rows), truth.indices.shape[1], rows.dtype), 0.0
    for name, effort in attempts(kernel, len(rows)):
        if name == "exact" != kernel and not can_end_exactly(*rows.shape):
            check_reached(estimate, aim, *rows.shape)
            break
        if not is_worth_trying(effort, estimate):
            continue
        found.merge(search_part(rows, k, name, effort + ALONE, rng))
        estimate = recall(found.of(sample), truth)
        if is_enough(estimate, aim):
            break
    return found, estimate
