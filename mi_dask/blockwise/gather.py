"""Bringing each task the rows that it wants from all over an array.

Fetched directly, a few rows cost a whole chunk, and every task ends up reading most of the array.
So tasks write requests, each block answers those for its own rows, and the rows are sorted by task.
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
    """Return, for each request of at `most` so many ascending rows, a function that reads them."""
    blocks, layout = arrays[0].blocks(), arrays[0].layout
    roomy = Layout(16 * layout.block, 16 * layout.chunk)  # a request is two numbers
    room = np.full(len(requests), most)
    requested = Spills.create(scratch / "requests", [((2,), np.int32)], room, len(blocks), roomy)
    tasks.map(
        "requesting rows", partial(_request, requested, layout.block), list(enumerate(requests))
    )

    requested = requested.merged(tasks, "requesting rows", 2 * FAN_IN)
    work = list(enumerate(zip(blocks, requested.by_key(), strict=True)))
    room = np.array([size_of(spans) for _, (_, spans) in work])
    kinds = [kind_of(array) for array in arrays]
    answers = Spills.create(scratch / "answers", kinds, room, len(requests), layout)
    tasks.map("gathering rows", partial(_answer, arrays, requested, answers), work)

    answers = answers.merged(tasks, "gathering rows", 2 * FAN_IN)
    return [partial(answers.read, spans) for spans in answers.by_key()]


def _request(requested: Spills, block_rows: int, work: tuple[int, Callable[[], Array]]) -> None:
    number, wanted = work[0], work[1]()
    entries = np.column_stack([wanted, np.full_like(wanted, number)])
    requested.write(number, wanted // block_rows, [entries])


def _answer(
    arrays: Sequence[Rows],
    requested: Spills,
    answers: Spills,
    work: tuple[int, tuple[slice, list[slice]]],
) -> None:
    number, (block, spans) = work
    wanted, task_ids = requested.read(spans)[0].T
    answers.write(number, task_ids, [array[block] for array in arrays], wanted - block.start)
