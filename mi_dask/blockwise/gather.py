"""Bringing each task the rows that it wants from all over an array.

Fetched directly, a few rows cost a whole chunk, and every task ends up reading most of the array.
So tasks write orders, each block fills those for its own rows, and the rows are sorted by task.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched
from mi_dask.blockwise.sort import FAN_IN, Spills, kind_of, size_of
from mi_dask.numeric import Array
from mi_dask.runtime.tasks import Tasks
from mi_dask.store.rows import Layout, Rows


def gather(
    tasks: Tasks,
    arrays: Sequence[Rows],
    requests: Sequence[Callable[[], Array]],
    most: int,
    scratch: UPath,
) -> list[Fetched]:
    """A parcel for each wish, which gives at `most` so many ascending row numbers."""
    blocks, layout = arrays[0].blocks(), arrays[0].layout
    roomy = Layout(16 * layout.block, 16 * layout.chunk)  # an order is two numbers
    room = np.full(len(requests), most)
    orders = Spills.create(scratch / "orders", [((2,), np.int32)], room, len(blocks), roomy)
    tasks.map("ordering rows", partial(_order, orders, layout.block), list(enumerate(requests)))

    orders = orders.merged(tasks, "ordering rows", 2 * FAN_IN)
    work = list(enumerate(zip(blocks, orders.by_key(), strict=True)))
    room = np.array([size_of(spans) for _, (_, spans) in work])
    kinds = [kind_of(array) for array in arrays]
    filled = Spills.create(scratch / "filled", kinds, room, len(requests), layout)
    tasks.map("delivering rows", partial(_fill, arrays, orders, filled), work)

    filled = filled.merged(tasks, "delivering rows", 2 * FAN_IN)
    return [partial(filled.read, spans) for spans in filled.by_key()]


def _order(orders: Spills, block_rows: int, work: tuple[int, Callable[[], Array]]) -> None:
    number, wanted = work[0], work[1]()
    entries = np.column_stack([wanted, np.full_like(wanted, number)])
    orders.write(number, wanted // block_rows, [entries])


def _fill(
    arrays: Sequence[Rows],
    orders: Spills,
    filled: Spills,
    work: tuple[int, tuple[slice, list[slice]]],
) -> None:
    number, (block, spans) = work
    wanted, task_ids = orders.read(spans)[0].T
    filled.write(number, task_ids, [array[block] for array in arrays], wanted - block.start)
