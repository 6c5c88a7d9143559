"""What the methods share: array types, the compiler's settings and row scaling."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Reordering sums lets them vectorise; full fastmath would also assume away infinities.
_FASTMATH = {"reassoc", "contract", "nsz"}


class Total(Protocol):
    """Adds up ``share(*columns)`` over every block of rows of a data set.

    An algorithm written against this runs unchanged in memory and on a cluster.
    """

    def __call__(self, share: Callable[..., Array], /) -> Array: ...


def in_memory(*columns: Array) -> Total:
    """The `Total` of a data set that is a single block."""
    return lambda share: share(*columns)


def compiled(function: _Function) -> _Function:
    """Compile an inner loop. It runs on one thread, without the GIL: Dask does the threading."""
    return cast(_Function, numba.njit(nogil=True, cache=True, fastmath=_FASTMATH)(function))


def inlined(function: _Function) -> _Function:
    """Compile a step of an inner loop. It cannot allocate, and so counts no references."""
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "fastmath": _FASTMATH}
    return cast(_Function, numba.njit(**options)(function))


def unit_rows(rows: Array) -> Array:
    """Scale each row to length 1. Rows of zeros stay as they are."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return cast(Array, rows / np.where(lengths > 0, lengths, 1).astype(rows.dtype)[:, None])


def gram(rows: Array) -> Array:
    """``rowsᵀ rows``, summed in float64."""
    exact = rows.astype(np.float64, copy=False)
    return cast(Array, exact.T @ exact)
