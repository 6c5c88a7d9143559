"""The cells of an index: k-means on a sample of stored rows, each round shared among tasks."""

from collections.abc import Callable
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched, fetch_shards
from mi_dask.neighbors.kmeans import ROWS_PER_CENTRE, lloyd
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Run
from mi_dask.store.rows import Rows

_ROUNDS = 5
_CENTRES_PER_TASK = 256


def fit_centres(
    run: Run,
    label: str,
    rows: Rows,
    count: int,
    scratch: UPath,
    embed: Callable[[Array], Array] = np.asarray,
    *,
    sign_invariant: bool = False,
) -> Array:
    """Return at most `count` centres of the embedded rows, as (cells, width)."""
    drawn = rows.sample_indices(count * ROWS_PER_CENTRE, random_stream(run.seed, "index"))
    groups = np.array_split(drawn, -(-count // _CENTRES_PER_TASK))
    shards = fetch_shards(run.tasks, partial(_embedded, rows, embed), groups, scratch / "centres")
    draw = partial(_draw_starts, run.seed, -(-count // len(shards)))
    work = [(shard, int(group[0])) for shard, group in zip(shards, groups, strict=True)]
    starts = np.concatenate(run.tasks.map("drawing centres", draw, work))[:count]
    total = run.tasks.total(label, shards, _ROUNDS)
    return lloyd(total, starts.astype(np.float32), _ROUNDS, sign_invariant=sign_invariant)


def _embedded(rows: Rows, embed: Callable[[Array], Array], indices: Array) -> list[Array]:
    return [embed(rows.take(indices))]


def _draw_starts(seed: int, count: int, work: tuple[Fetched, int]) -> Array:
    shard, first_row = work
    return random_stream(seed, "starts", first_row).permutation(shard()[0])[:count]
