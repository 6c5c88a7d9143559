"""The recall ladder: searching harder until a graph's recall reaches its aim."""

import math
from collections.abc import Callable

from mi_dask.errors import InputError

# An attempt's effort makes the search wider by powers: 0 is the default, and -1 a light search.
# Each attempt adds to what the earlier ones found, so the light one mends a near miss.
_EFFORTS = (0, -1, 1, 2)
_NEAR_MISS = 0.85
_EXACT_UP_TO = 60_000  # rows; faster than compiling and running the descent
_PRODUCTS_IN_A_CORE_HOUR = 1e14
_PAIR_PRODUCTS = 16  # what a pair of rows costs, beyond its own products


def backend_for(wanted: str | None, rows: int) -> str:
    return wanted or ("exact" if rows <= _EXACT_UP_TO else "nndescent")


def search_to_recall(
    attempt: Callable[[str, int], float | None],
    wanted: str | None,
    shape: tuple[int, ...],
    aim: float,
    options: str = "",
) -> float | None:
    """Make attempts until one is enough, and return its recall, or None if an exact search is due.

    Parameters
    ----------
    attempt : callable
        Searches with a backend and an effort, and returns the estimated recall of all attempts so
        far, or None if it could not search.
    wanted : str or None
        The backend that the user asked for.
    shape : (rows, width)
    aim : float
    options : str
        What makes the next run find this one's work. It ends the remedy in the InputError that is
        raised where the aim is missed and an exact search would take too long.
    """
    backend, reached = backend_for(wanted, shape[0]), None
    for effort in () if backend == "exact" else _EFFORTS:
        if effort >= 0 or (reached or 0) >= _NEAR_MISS:
            reached = attempt(backend, effort) or reached
            # Leave room for the estimate's error: 0.01 at 0.9, twice its standard error.
            if reached and reached > aim + math.sqrt(aim * (1 - aim)) / 30:
                return reached
    if reached is None or can_end_exactly(*shape):
        return None
    if reached < aim:
        shown = math.floor(1000 * reached) / 1000
        raise InputError(
            f"the graph's recall is {shown:.3f}, short of {aim:g}, and an exact search of "
            f"{shape[0]:,} rows would take some {math.ceil(_exact_hours(*shape)):,} core-hours. "
            f"Accept this graph with --recall {shown:g}{options}, or ask for --graph exact."
        )
    return reached


def can_end_exactly(rows: int, width: int) -> bool:
    """Tell whether an exact search is short enough to start unasked."""
    return rows <= _EXACT_UP_TO or _exact_hours(rows, width) <= 1


def _exact_hours(rows: int, width: int) -> float:
    return rows**2 * (width + _PAIR_PRODUCTS) / _PRODUCTS_IN_A_CORE_HOUR
