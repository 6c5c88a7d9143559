"""What the methods share: array types, the compiler's settings and row scaling."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from mi_dask.machine_code import MachineCode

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
    loop: Any = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy")(function)
    # Numba's cache does not tell code with bounds checks from code without, so only one uses it.
    if not numba.config.BOUNDSCHECK:  # type: ignore[attr-defined]
        loop._cache = MachineCode(function)  # as `cache=True` does, with numba's own class
    return cast(_Function, loop)


def inlined(function: _Function) -> _Function:
    """Compile a step of an inner loop. It cannot allocate, and so counts no references."""
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "fastmath": _FASTMATH}
    return cast(_Function, numba.njit(**options)(function))


def packed(values: Array, dtype: type = np.float32) -> Array:
    """For a compiled loop. Any other type, layout or flag would compile it once more."""
    return np.require(values, dtype, ["C", "W", "E"])


def white_of(dtype: np.dtype[Any]) -> int:
    """The sample type alone gives the value of white."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def spans_of(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def distinct(indices: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, for 32-bit numbers. Sorting keys is faster than `argsort`."""
    keys = indices.astype(np.int64).ravel() << 32 | np.arange(indices.size)
    keys.sort()
    values, places = (keys >> 32).astype(np.int32), np.empty(indices.size, np.int32)
    opens = np.ones(indices.size, bool)
    opens[1:] = values[1:] != values[:-1]
    places[keys & 0xFFFFFFFF] = np.cumsum(opens, dtype=np.int32) - 1
    return values[opens], places.reshape(indices.shape)


def unit_rows(rows: Array) -> Array:
    """Scale each row to length 1. Rows of zeros stay as they are."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return cast(Array, rows / np.where(lengths > 0, lengths, 1).astype(rows.dtype)[:, None])


def gram(rows: Array) -> Array:
    """``rowsᵀ rows``, summed in float64."""
    exact = rows.astype(np.float64, copy=False)
    return cast(Array, exact.T @ exact)


def unit_sum(values: Array) -> Array:
    """Scale along the last axis so that magnitudes add up to 1. Zeros stay as they are."""
    sums = np.abs(values).sum(axis=-1, keepdims=True)
    return cast(Array, values / np.where(sums > 0, sums, 1))


def squared_distances(a: Array, b: Array) -> Array:
    """Between every row of `a` and every row of `b`, by one matrix product."""
    squared = (-2 * a) @ b.T
    squared += np.einsum("ij,ij->i", a, a)[:, None]
    squared += np.einsum("ij,ij->i", b, b)
    return cast(Array, np.maximum(squared, 0, out=squared))


def principal_axes(centred: Array, most: int) -> Array:
    """Up to `most` orthonormal columns, leaving out directions in which the rows do not vary."""
    wide = centred.shape[1] > len(centred)
    energies, axes = np.linalg.eigh(gram(centred.T if wide else centred))
    kept = np.flatnonzero(energies > 1e-10 * energies[-1])[::-1][:most]
    if not len(kept):
        return np.eye(centred.shape[1], 1)
    return cast(
        Array, centred.T @ (axes[:, kept] / np.sqrt(energies[kept])) if wide else axes[:, kept]
    )
