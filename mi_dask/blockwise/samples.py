"""Fetching a sample of stored rows in parallel, for later tasks to learn from.

A sample has a row in nearly every chunk, so a single task would read the whole array.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.numeric import Array
from mi_dask.runtime.tasks import Tasks
from mi_dask.store.rows import Rows, load, save

_BLOCKS_FOR_ONE_TASK = 4
_MOST_TASKS = 512

Fetched = Callable[[], list[Array]]  # for a later task: the chosen rows of each array
_Reader = Callable[[Array], list[Array]]  # from sorted indices to those rows of each array


def fetch(tasks: Tasks, arrays: Sequence[Rows], indices: Array, scratch: UPath) -> Fetched:
    """Copy the rows at sorted `indices` to `scratch`, and return a function that loads them."""
    count = min(len(arrays[0].blocks()) // _BLOCKS_FOR_ONE_TASK, len(indices), _MOST_TASKS)
    if count <= 1:
        return partial(_take, arrays, indices)
    shards = fetch_shards(tasks, partial(_take, arrays), np.array_split(indices, count), scratch)
    return partial(_joined, shards)


def fetch_shards(
    tasks: Tasks, read: _Reader, indices: Sequence[Array], scratch: UPath
) -> list[Fetched]:
    """Have a task `read` and store each group of `indices`, and return a loader for each."""
    folders = [scratch / str(number) for number in range(len(indices))]
    work = list(zip(indices, folders, strict=True))
    counts = tasks.map("sampling rows", partial(_store, read), work)
    return [partial(_load, folder, int(counts[0])) for folder in folders]


def _take(arrays: Sequence[Rows], indices: Array) -> list[Array]:
    return [array.take(indices) for array in arrays]


def _store(read: _Reader, work: tuple[Array, UPath]) -> float:
    """Return the number of arrays, as a float, which the journal keeps."""
    for number, rows in enumerate(arrays := read(work[0])):
        save(work[1] / str(number), rows)
    return float(len(arrays))


def _load(folder: UPath, count: int) -> list[Array]:
    return [load(folder / str(number)) for number in range(count)]


def _joined(shards: Sequence[Fetched]) -> list[Array]:
    return [np.concatenate(pieces) for pieces in zip(*(shard() for shard in shards), strict=True)]
