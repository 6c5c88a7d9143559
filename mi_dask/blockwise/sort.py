"""Sorting rows by a key, through the store.

Each task writes a *spill*: its own rows in the order of their keys. Reading a key's rows from every
spill would take tasks x tasks reads, so the spills are first merged, as in an external sort.
Spills are stored in shards of a block each, because a store takes far fewer writes than bytes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from upath import UPath

from mi_dask.neighbors.kmeans import group
from mi_dask.numeric import Array, spans_of
from mi_dask.runtime.tasks import Tasks
from mi_dask.store import storage
from mi_dask.store.rows import Layout, Rows

_Item = TypeVar("_Item")

# Makes a block's rows from an item of work: each one's cell, and one array for each output.
Producer = Callable[[_Item], tuple[Array, Sequence[Array]]]
Kind = tuple[tuple[int, ...], Any]  # of a column: a row's shape, and its type

FAN_IN = 64  # spills that a task reads from
_CHUNKS_IN_A_SHARD = 256  # so that a task which reads from many spills fetches little else


@dataclass(frozen=True)
class Spills:
    folder: UPath
    columns: Sequence[Rows]
    starts: Array  # of each spill in the columns
    bounds: Rows  # (spills, keys + 1) where each key's rows begin in a spill

    @classmethod
    def create(
        cls, folder: UPath, kinds: Sequence[Kind], room: Array, keys: int, layout: Layout
    ) -> Self:
        """Make empty spills, each with `room` for so many rows."""
        layout = Layout(layout.block, max(layout.block // _CHUNKS_IN_A_SHARD, 1), sharded=True)
        ends = np.cumsum(layout.padded(room))
        columns = [
            Rows.create(folder / str(number), (ends[-1], *shape), dtype, layout)
            for number, (shape, dtype) in enumerate(kinds)
        ]
        bounds = Rows.create(folder / "bounds", (len(room), keys + 1), np.int64, Layout(1, 1))
        return cls(folder, columns, ends - layout.padded(room), bounds)

    def write(
        self, spill: int, keys: Array, values: Sequence[Array], rows: Array | None = None
    ) -> None:
        """Write one spill. Each key goes with one of the values' `rows`, by default in turn."""
        order, bounds = group(keys, self.bounds.shape[1] - 1)
        order = order if rows is None else rows[order]
        start = self.starts[spill]
        if spill + 1 < len(self.starts) and start + len(order) > self.starts[spill + 1]:
            raise IndexError(f"spill {spill} has no room for {len(order)} rows")
        for column, own in zip(self.columns, values, strict=True):
            column.write(start, own, order)
        self.bounds.write(spill, bounds[None])

    def merged(self, tasks: Tasks, label: str, most: int, outputs: Sequence[Rows] = ()) -> "Spills":
        """Merge these spills into at `most` so many, and delete them. The sort is stable.

        A single spill may go to `outputs`.
        """
        excess = len(self.starts) / most
        if excess <= 1 and not outputs:
            return self
        passes = max(1, math.ceil(math.log(excess, FAN_IN) - 1e-9))
        groups = spans_of(len(self.starts), math.ceil(excess ** (1 / passes) - 1e-9))
        sizes = np.array(tasks.map(f"{label}, counting", self._size, groups), np.int64)
        folder, layout = self.folder.with_name(self.folder.name + "+"), self.columns[0].layout
        is_last = len(groups) <= most
        kinds = [] if is_last and outputs else [kind_of(column) for column in self.columns]
        fewer = Spills.create(folder, kinds, sizes, self.bounds.shape[1] - 1, layout)
        fewer = Spills(folder, fewer.columns or outputs, fewer.starts, fewer.bounds)
        work = [
            (number, spills, span)
            for number, (spills, size) in enumerate(zip(groups, sizes, strict=True))
            for span in spans_of(size, layout.block) or [slice(0, 0)]
        ]
        tasks.map(f"{label}, sorting", partial(self._merge_into, fewer), work)
        for column in self.columns:
            storage.remove(column.path)
        return fewer if is_last else fewer.merged(tasks, label, most, outputs)

    def by_key(self) -> list[list[slice]]:
        """Return each key's spans of the columns."""
        places = self.starts[:, None] + self.bounds[:]
        return [_spans(a, b) for a, b in zip(places.T, places.T[1:], strict=False)]

    def read(self, spans: list[slice]) -> list[Array]:
        return [column.join(spans) for column in self.columns]

    def _size(self, spills: slice) -> float:
        return float(self.bounds[spills][:, -1].sum())

    def _merge_into(self, fewer: "Spills", work: tuple[int, slice, slice]) -> None:
        """Write a `span` of the spill that some `spills` make together."""
        number, spills, span = work
        bounds = self.bounds[spills]
        if span.start == 0:
            fewer.bounds.write(number, bounds.sum(axis=0)[None])
        counts = np.diff(bounds, axis=1)  # (spills, keys)
        places = bounds.sum(axis=0)[:-1] + np.cumsum(counts, axis=0) - counts
        before, through = (np.clip(row - places, 0, counts) for row in (span.start, span.stop))
        keys = np.concatenate([np.arange(counts.shape[1]).repeat(own) for own in through - before])
        spans = _spans(*(self.starts[spills] + taken.sum(axis=1) for taken in (before, through)))
        order = group(keys, counts.shape[1])[0]
        for column, output in zip(self.columns, fewer.columns, strict=True):
            output.write(fewer.starts[number] + span.start, column.join(spans), order)


def kind_of(rows: Rows) -> Kind:
    return rows.shape[1:], rows.dtype


def size_of(spans: Sequence[slice]) -> int:
    return sum(span.stop - span.start for span in spans)


def write_by_cell(
    tasks: Tasks,
    label: str,
    produce: Producer[_Item],
    items: Sequence[_Item],
    cells: int,
    outputs: Sequence[Rows],
    scratch: UPath,
) -> Array:
    """Fill `outputs` cell after cell, and return the row at which each cell starts.

    There is one of `items` for each block.
    """
    room = np.array([size_of([block]) for block in outputs[0].blocks()])
    spills = Spills.create(
        scratch / "spills", list(map(kind_of, outputs)), room, cells, outputs[0].layout
    )
    tasks.map(label, partial(_write_spill, produce, spills), list(enumerate(items)))
    return np.asarray(spills.merged(tasks, label, 1, outputs).bounds[0:1][0])


def _write_spill(produce: Producer[_Item], spills: Spills, work: tuple[int, _Item]) -> None:
    spills.write(work[0], *produce(work[1]))


def _spans(starts: Array, stops: Array) -> list[slice]:
    return [slice(int(a), int(b)) for a, b in zip(starts, stops, strict=True) if b > a]
