"""Array types, numba's settings and the small linear algebra that all methods use."""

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
    """Add up ``partial_sum(*columns)`` over every block of a data set's rows.

    An algorithm written against this runs unchanged in memory and on a cluster.
    """

    def __call__(self, partial_sum: Callable[..., Array], /) -> Array: ...


def in_memory(*columns: Array) -> Total:
    """Return the `Total` of a data set that is a single block."""
    return lambda partial_sum: partial_sum(*columns)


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
    """Return `values` as a C-contiguous, writeable ndarray of `dtype`, for a compiled loop.

    Any other type, layout or flag would compile the loop once more.
    """
    return np.require(values, dtype, ["C", "W", "E"])


def white_level(dtype: np.dtype[Any]) -> int:
    """Return the white level of a sample type: 1 for floats, or else the largest integer."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def spans_of(count: int, step: int) -> list[slice]:
    """Split ``range(count)`` into slices of `step` items. The last may be shorter."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def distinct(indices: Array) -> tuple[Array, Array]:
    """Return ``np.unique(indices, return_inverse=True)`` for 32-bit integers.

    It sorts packed keys, which is faster than `argsort`. The inverse has the shape of `indices`.
    """
    keys = indices.astype(np.int64).ravel() << 32 | np.arange(indices.size)
    keys.sort()
    values, inverse = (keys >> 32).astype(np.int32), np.empty(indices.size, np.int32)
    is_first = np.ones(indices.size, bool)
    is_first[1:] = values[1:] != values[:-1]
    inverse[keys & 0xFFFFFFFF] = np.cumsum(is_first, dtype=np.int32) - 1
    return values[is_first], inverse.reshape(indices.shape)


def unit_rows(rows: Array) -> Array:
    """L2-normalise each row of (n, width). Rows of zeros stay as they are."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return cast(Array, rows / np.where(lengths > 0, lengths, 1).astype(rows.dtype)[:, None])


def gram(rows: Array) -> Array:
    """Return the Gram matrix ``rowsᵀ rows`` of (n, width) as (width, width), summed in float64."""
    exact = rows.astype(np.float64, copy=False)
    return cast(Array, exact.T @ exact)


def unit_sum(values: Array) -> Array:
    """L1-normalise along the last axis. Rows of zeros stay as they are."""
    sums = np.abs(values).sum(axis=-1, keepdims=True)
    return cast(Array, values / np.where(sums > 0, sums, 1))


def squared_distances(a: Array, b: Array) -> Array:
    """Return the (n, m) squared distances between `a` (n, width) and `b` (m, width).

    It takes one matrix product.
    """
    squared = (-2 * a) @ b.T
    squared += np.einsum("ij,ij->i", a, a)[:, None]
    squared += np.einsum("ij,ij->i", b, b)
    return cast(Array, np.maximum(squared, 0, out=squared))


def principal_axes(centred: Array, most: int) -> Array:
    """Return the leading PCA axes of centred (n, width) rows, as (width, at most `most`).

    The columns are orthonormal. Directions in which the rows do not vary are left out.
    """
    wide = centred.shape[1] > len(centred)
    eigenvalues, axes = np.linalg.eigh(gram(centred.T if wide else centred))
    kept = np.flatnonzero(eigenvalues > 1e-10 * eigenvalues[-1])[::-1][:most]
    if not len(kept):
        return np.eye(centred.shape[1], 1)
    return cast(
        Array, centred.T @ (axes[:, kept] / np.sqrt(eigenvalues[kept])) if wide else axes[:, kept]
    )
