"""Checks of whether a search needs float64, and centring that loses no digits."""

from typing import Any

import numpy as np

from mi_dask.errors import InputError
from mi_dask.numeric import Array

_SAMPLE, _PILOT_ROWS = 255, 64
WIDEST_RANGE = 1e12  # in typical distances; beyond it, their squares would underflow in float32
_WIDEST_IN_FLOAT64 = 1e17
FEW_NEAR_DUPLICATES = 0.02  # of the rows


def sample_of(rows: Array) -> Array:
    """Return at most 255 evenly spaced rows."""
    return rows[:: -(-len(rows) // _SAMPLE)]


def middle_of(rows: Array) -> tuple[Array, float]:
    """Return the median of `rows` (n, width), and their typical distance from it.

    The distance is that of the farthest column. No outlier moves either result.
    """
    some = sample_of(rows)
    middle = np.median(some, axis=0)
    gaps = np.abs(some - middle).max(axis=1)
    return middle, float(np.quantile(gaps[gaps > 0], 0.5, method="lower")) if gaps.any() else 0.0


def check_range(name: str, ranges: Array, typical: float, dtype: np.dtype[Any]) -> None:
    """Refuse data in which a column spans so much more than `typical` that digits are lost.

    `ranges` (width,) is each column's largest value less its smallest.
    """
    widest = _WIDEST_IN_FLOAT64 if dtype == np.float64 else WIDEST_RANGE
    if typical and ranges.max() > widest * typical:
        raise InputError(
            f"column {ranges.argmax()} of {name} spans {ranges.max():.3g}, where rows typically "
            f"differ by {typical:.3g}. If that is a marker for missing data, remove its rows."
        )


def near_duplicate_fraction(rows: Array, within: float) -> float:
    """Estimate the fraction of float64 rows (n, width) that have a near duplicate.

    That is a different row, nearer than `within` times the row's norm. Rounding to float32 moves a
    row by up to 6e-8 of its norm, which blurs such neighbours.
    """
    pilot, lengths = rows[:: -(-len(rows) // _PILOT_ROWS)], np.vecdot(rows, rows)
    crowded = 0
    for row, products in zip(pilot, pilot @ rows.T, strict=True):
        near = np.flatnonzero(lengths - 2 * products < (within**2 - 1) * (row @ row))
        crowded += len(near) > 0 and bool((sample_of(rows[near]) != row).any())
    return crowded / len(pilot)


def exact_origin(low: Array, high: Array) -> Array:
    """Return a point near rows with these (width,) bounds, which subtracts from them exactly."""
    if _is_long(low):
        return np.asarray((low >> 1) + (high >> 1) + ((low | high) & 1))
    low, high = low.astype(np.float64), high.astype(np.float64)
    # The difference of two floats is exact if neither is more than twice the other.
    return np.where(high / 2 <= low, low, np.where(low / 2 >= high, high, 0))


def moved(rows: Array, origin: Array) -> Array:
    """Return ``rows - origin`` in float64. 64-bit integers are subtracted first, to keep digits."""
    if _is_long(rows):
        return (rows - origin).astype(np.int64).astype(np.float64)  # unsigned ones wrap round
    return np.subtract(rows, origin, dtype=np.float64)


def rounding_of(rows: Array, origin: Array) -> float:
    """Return the most that `moved` changes a value, as it does integers beyond 2**53."""
    if not _is_long(rows):
        return 0.0
    gaps = (rows - origin).astype(np.int64)
    rest = gaps % 2048  # without it, 53 bits hold the gap
    return float(np.abs(gaps.astype(np.float64) - (gaps - rest) - rest).max())


def _is_long(values: Array) -> bool:
    return values.dtype.kind in "iu" and values.itemsize == 8
