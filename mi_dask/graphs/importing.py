"""Bringing a user's array into the run, ready to be searched in its own precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.inputs.arrays import UserArray
from mi_dask.neighbors.precision import (
    FEW_NEAR_DUPLICATES,
    WIDEST_RANGE,
    check_range,
    exact_origin,
    middle_of,
    moved,
    near_duplicate_fraction,
    rounding_of,
    sample_of,
)
from mi_dask.numeric import Array, spans_of, unit_rows
from mi_dask.runtime.identity import digest_of
from mi_dask.runtime.pipeline import RUN, Step, given, rows_estimate
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.store.rows import Layout, Rows

_NEARLY_PARALLEL = 0.003  # radians, within a block; the whole array has nearer rows


@dataclass(frozen=True)
class Imported:
    """Imported rows are moved and scaled to lie near 0. Distances are the user's over `unit`."""

    stage: Stage
    rows: Rows
    unit: float

    @property
    def rounding(self) -> float:
        """The most that an integer has changed, in the user's units."""
        return float(self.stage.facts["rounding"])


class _Summary(NamedTuple):
    digests: list[str]  # of each piece as it was read
    low: Array
    high: Array
    typical: float  # distance from the middle
    smallest: float  # magnitude, other than 0
    parallel: float  # the number of rows that nearly share their direction with another

    def then(self, other: "_Summary") -> "_Summary":
        return _Summary(
            self.digests + other.digests,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.typical,
            min(self.smallest, other.smallest),
            self.parallel + other.parallel,
        )


def import_step(array: UserArray, k: int, *, unit_length: bool) -> Step[Imported]:
    stage = rows_estimate("rows", array.shape[0], array.shape[1] * array.precision.itemsize // 4)
    return Step(_import, RUN, given(array), k, unit_length, stages=[stage])


def _import(run: Run, array: UserArray, k: int, unit_length: bool) -> Imported:
    if notice := array.notice():
        run.note(notice)
    count, width = array.shape
    if count <= k:
        run.note(f"there are only {count} rows, so each has {count - 1} neighbours.")
    # A task holds the block's lists too.
    layout = Layout.of(count, array.precision.itemsize * max(width, 2 * k))
    spans = spans_of(count, layout.block if array.sliceable else count)
    summarise = partial(_summarise, array, unit_length)
    summary = run.tasks.fold("checking the array", summarise, spans, _Summary.then)
    origin = exact_origin(summary.low, summary.high)
    halves = moved(summary.high, origin) / 2 - moved(summary.low, origin) / 2
    check_range(str(array), 2 * halves, summary.typical, array.precision)
    unit = float(2.0 ** np.frexp(halves.max())[1])  # a power of two, so that it rounds nothing
    is_fine = (
        summary.parallel > FEW_NEAR_DUPLICATES * count or summary.smallest < unit / WIDEST_RANGE
    )
    dtype = np.float64 if is_fine else array.precision

    def build(folder: UPath) -> Facts:
        rows = Rows.create(folder / "rows", array.shape, dtype, layout)
        copy = partial(_copy, array, unit_length, origin, unit, rows)
        each = len(summary.digests) // len(spans)
        work = [(span, summary.digests[n * each : (n + 1) * each]) for n, span in enumerate(spans)]
        return {"rounding": max(run.tasks.map("copying the array", copy, work))}

    stage = run.stage("rows", [summary.digests, unit_length, layout.block], build)
    return Imported(stage, Rows.open(stage.folder / "rows"), unit)


def _read(array: UserArray, unit_length: bool, span: slice) -> Iterator[tuple[int, str, Array]]:
    """Yield each piece's first row, its digest and its rows."""
    for start, piece in array.stream(span):
        yield start, digest_of(piece), _directions(piece) if unit_length else piece


def _directions(rows: Array) -> Array:
    rows = rows.astype(np.float64, order="C")
    largest = np.abs(rows).max(axis=1, keepdims=True)
    return unit_rows(rows / np.where(largest > 0, largest, 1))


def _summarise(array: UserArray, unit_length: bool, span: slice) -> _Summary:
    def summary_of(digest: str, rows: Array) -> _Summary:
        some = sample_of(rows).astype(np.float64)
        smallest = float(np.abs(some).min(initial=np.inf, where=some != 0))
        parallel = len(rows) * near_duplicate_fraction(rows, _NEARLY_PARALLEL) if unit_length else 0
        low, high = rows.min(axis=0), rows.max(axis=0)
        return _Summary([digest], low, high, middle_of(some)[1], smallest, parallel)

    pieces = _read(array, unit_length, span)
    return reduce(_Summary.then, (summary_of(digest, rows) for _, digest, rows in pieces))


def _copy(
    array: UserArray,
    unit_length: bool,
    origin: Array,
    unit: float,
    output: Rows,
    work: tuple[slice, list[str]],
) -> float:
    """Copy only what the stage is named after, and return the largest rounding."""
    span, digests = work
    rounding, pieces = 0.0, _read(array, unit_length, span)
    for (start, digest, rows), expected in zip(pieces, digests, strict=True):
        if digest != expected:
            raise array.changed()
        output.write(start, (moved(rows, origin) / unit).astype(output.dtype, copy=False))
        rounding = max(rounding, rounding_of(rows, origin))
    return rounding
