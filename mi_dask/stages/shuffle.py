"""Sorting rows by their cell, through the store."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from upath import UPath

from mi_dask.io.rows import Rows
from mi_dask.neighbors.kmeans import group
from mi_dask.numeric import Array
from mi_dask.runtime.tasks import Tasks

_Item = TypeVar("_Item")

# Makes a block's rows from an item of work: each one's cell, and one array for each output.
Producer = Callable[[_Item], tuple[Array, Sequence[Array]]]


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

    There is one of `items` for each block, which is sorted by itself first.
    An output block then needs one span from each.
    """
    blocks = outputs[0].blocks()
    keys = Rows.create(scratch / "cells", (len(outputs[0]),), np.int32, outputs[0].layout)
    spills = [
        Rows.create(scratch / output.path.name, output.shape, output.dtype, output.layout)
        for output in outputs
    ]
    spill = partial(_spill, produce, cells, keys, spills)
    counts = np.array(tasks.map(label, spill, list(zip(blocks, items, strict=True))))

    bounds = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    destinations = bounds[:-1] + np.cumsum(counts, axis=0) - counts  # (blocks, cells)
    starts = np.array([block.start for block in blocks])

    def cuts(row: int) -> Array:
        return np.asarray(starts + np.clip(row - destinations, 0, counts).sum(axis=1))

    work = [(block, spans_between(cuts(block.start), cuts(block.stop))) for block in blocks]
    tasks.map(f"{label}, sorting", partial(_collect, keys, spills, outputs), work)
    return bounds


def spans_between(starts: Array, stops: Array) -> list[slice]:
    return [slice(int(a), int(b)) for a, b in zip(starts, stops, strict=True) if b > a]


def _spill(
    produce: Producer[_Item],
    cells: int,
    keys: Rows,
    spills: Sequence[Rows],
    work: tuple[slice, _Item],
) -> Array:
    block, item = work
    homes, columns = produce(item)
    order, bounds = group(homes, cells)
    for spill, column in zip([keys, *spills], [homes, *columns], strict=True):
        spill.write(block.start, column[order])
    return np.diff(bounds)


def _collect(
    keys: Rows, spills: Sequence[Rows], outputs: Sequence[Rows], work: tuple[slice, list[slice]]
) -> None:
    block, spans = work
    order = np.argsort(keys.join(spans), kind="stable")
    for spill, output in zip(spills, outputs, strict=True):
        output.write(block.start, spill.join(spans)[order])
