"""Searches run in float32, around the rows' middle."""

import numpy as np

from mi_dask.errors import InputError
from mi_dask.numeric import Array

_SAMPLE = 255
_WIDEST_RANGE = 1e12  # in typical distances; beyond it, their squares would underflow


def middle_of(rows: Array) -> tuple[Array, float]:
    """The median row, and how far rows typically lie from it. No outlier moves either."""
    some = rows[:: -(-len(rows) // _SAMPLE)]
    middle = np.median(some, axis=0)
    gaps = np.abs(some - middle).max(axis=1)
    return middle, float(np.quantile(gaps[gaps > 0], 0.5, method="lower")) if gaps.any() else 0.0


def check_range(name: str, ranges: Array, typical: float) -> None:
    """`ranges` are each column's largest value less its smallest."""
    if typical and ranges.max() > _WIDEST_RANGE * typical:
        raise InputError(
            f"column {ranges.argmax()} of {name} spans {ranges.max():.3g}, where rows typically "
            f"differ by {typical:.3g}. If that is a marker for missing data, remove its rows."
        )
