"""A sample of stored rows for one task to learn from, which many tasks fetch.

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


def fetch(tasks: Tasks, arrays: Sequence[Rows], indices: Array, scratch: UPath) -> Fetched:
    """The `indices` ascend."""
    count = min(len(arrays[0].blocks()) // _BLOCKS_FOR_ONE_TASK, len(indices), _MOST_TASKS)
    if count <= 1:
        return partial(_take, arrays, indices)
    shares = list(enumerate(np.array_split(indices, count)))
    tasks.map("sampling rows", partial(_store_share, arrays, scratch), shares)
    return partial(_join_shares, len(arrays), count, scratch)


def _take(arrays: Sequence[Rows], indices: Array) -> list[Array]:
    return [array.take(indices) for array in arrays]


def _store_share(arrays: Sequence[Rows], scratch: UPath, share: tuple[int, Array]) -> None:
    for column, rows in enumerate(_take(arrays, share[1])):
        save(scratch / f"{column}-{share[0]}", rows)


def _join_shares(columns: int, shares: int, scratch: UPath) -> list[Array]:
    return [
        np.concatenate([load(scratch / f"{column}-{share}") for share in range(shares)])
        for column in range(columns)
    ]
