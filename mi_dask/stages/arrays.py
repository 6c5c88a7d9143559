"""Bringing a user's array into the run, ready to be searched."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.io.arrays import UserArray
from mi_dask.io.rows import Layout, Rows
from mi_dask.neighbors.precision import check_range, middle_of
from mi_dask.numeric import Array, spans_of, unit_rows
from mi_dask.runtime.identity import digest_of, fingerprint
from mi_dask.runtime.run import Facts, Run, Stage


@dataclass(frozen=True)
class Imported:
    """Rows moved and scaled to suit float32. Their distances are the user's over `unit`."""

    stage: Stage
    rows: Rows
    unit: float


class _Summary(NamedTuple):
    digest: str
    low: Array
    high: Array
    middle: Array
    typical: float  # distance from the middle

    def then(self, other: "_Summary") -> "_Summary":
        return _Summary(
            fingerprint([self.digest, other.digest]),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.middle,
            self.typical,
        )


def import_array(run: Run, array: UserArray, k: int, *, unit_length: bool) -> Imported:
    count, width = array.shape
    layout = Layout.of(count, 4 * max(width, 2 * k))  # a task holds the block's lists too
    spans = spans_of(count, layout.block if array.sliceable else count)
    summarise = partial(_summarise, array, unit_length)
    summary = run.tasks.fold("checking the array", summarise, spans, _Summary.then)
    check_range(str(array), summary.high - summary.low, summary.typical)
    # A power of two, so that scaling rounds nothing.
    unit = float(2.0 ** np.frexp(np.max(summary.high / 2 - summary.low / 2))[1])

    def build(folder: UPath) -> Facts:
        rows = Rows.create(folder / "rows", array.shape, np.float32, layout)
        copy = partial(_copy, array, unit_length, summary.middle, unit, rows)
        run.tasks.map("copying the array", copy, spans)
        return {}

    stage = run.stage("rows", [summary.digest, array.shape, layout.block], build)
    return Imported(stage, Rows.open(stage.folder / "rows"), unit)


def _read(array: UserArray, unit_length: bool, span: slice) -> Array:
    rows = array.read(span).astype(np.float64)
    if unit_length:
        largest = np.abs(rows).max(axis=1, keepdims=True)
        return unit_rows(rows / np.where(largest > 0, largest, 1))
    return rows


def _summarise(array: UserArray, unit_length: bool, span: slice) -> _Summary:
    rows = np.ascontiguousarray(_read(array, unit_length, span))
    return _Summary(digest_of(rows), rows.min(axis=0), rows.max(axis=0), *middle_of(rows))


def _copy(
    array: UserArray, unit_length: bool, origin: Array, unit: float, rows: Rows, span: slice
) -> None:
    rows.write(span.start, ((_read(array, unit_length, span) - origin) / unit).astype(np.float32))
