"""One attempt at a graph: deal rows out to parts, search each part, and merge the lists."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from upath import UPath

from mi_dask.blockwise.sort import FAN_IN, Kind, Spills, kind_of, size_of
from mi_dask.neighbors.graph import ALONE, search_part
from mi_dask.neighbors.lists import MISSING, Neighbors
from mi_dask.neighbors.partition import Partition
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.tasks import Tasks
from mi_dask.store import storage
from mi_dask.store.rows import Rows


class StoredNeighbors(NamedTuple):
    indices: Rows
    squared: Rows

    @classmethod
    def create(cls, folder: UPath, rows: Rows, k: int) -> Self:
        return cls(
            Rows.create(folder / "indices", (len(rows), k), np.int32, rows.layout),
            Rows.create(folder / "squared", (len(rows), k), rows.dtype, rows.layout),
        )

    @classmethod
    def open(cls, folder: UPath) -> Self:
        return cls(Rows.open(folder / "indices"), Rows.open(folder / "squared"))

    @property
    def k(self) -> int:
        return self.indices.shape[1]

    def empty(self, queries: int) -> Neighbors:
        return Neighbors.empty(queries, self.k, self.squared.dtype)

    def read(self, spans: list[slice]) -> Neighbors:
        return Neighbors(self.indices.join(spans), self.squared.join(spans))

    def write(self, start: int, found: Neighbors) -> None:
        self.indices.write(start, found.indices)
        self.squared.write(start, found.squared)


@dataclass(frozen=True)
class Search:
    rows: Rows
    output: StoredNeighbors
    backend: str
    effort: int
    seed: int
    earlier: StoredNeighbors | None = None  # what other attempts have found


def search_exactly(tasks: Tasks, search: Search) -> Array:
    """Fill the output, and return the sum of each column of squared distances."""
    return tasks.fold("searching exactly", partial(_search_block, search), search.rows.blocks())


def search_in_parts(
    tasks: Tasks, search: Search, partition: Partition, scratch: UPath
) -> tuple[Array, float]:
    """Search overlapping parts approximately, and also return the mean copies of a row."""
    rows, layout, blocks = search.rows, search.rows.layout, search.rows.blocks()
    room = np.array([size_of([block]) * partition.most_copies for block in blocks])
    kinds: list[Kind] = [kind_of(rows), ((), np.int32)]
    copies = Spills.create(scratch / "copies", kinds, room, len(partition.centres), layout)
    dealing = "dealing rows to parts"
    tasks.map(dealing, partial(_deal, rows, partition, copies), list(enumerate(blocks)))
    copies = copies.merged(tasks, dealing, 2 * FAN_IN)

    # The largest go first, so that no worker is left alone with one.
    parts = sorted(filter(None, copies.by_key()), key=size_of, reverse=True)
    sizes = np.array([size_of(part) for part in parts])
    kinds = [*map(kind_of, search.output), ((), np.int32)]
    lists = Spills.create(scratch / "lists", kinds, sizes, len(blocks), layout)
    effort = search.effort + (ALONE if sizes.sum() < 1.5 * len(rows) else 0)
    work = partial(_search_part, search, effort, copies, lists)
    tasks.map(f"searching with {search.backend}", work, list(enumerate(parts)), sizes.tolist())
    storage.remove(copies.columns[0].path)

    lists = lists.merged(tasks, "merging neighbours", 2 * FAN_IN)
    merges = list(zip(blocks, lists.by_key(), strict=True))
    sums = tasks.fold("merging neighbours", partial(_merge, search, lists), merges)
    return sums, float(sizes.sum() / len(rows))


def _deal(rows: Rows, partition: Partition, copies: Spills, work: tuple[int, slice]) -> None:
    number, block = work
    values = rows[block]
    parts, originals = partition.parts_of(values), np.arange(block.start, block.stop)
    is_copy = parts != MISSING
    copies.write(number, parts[is_copy], [values, originals], np.nonzero(is_copy)[0])


def _search_part(
    search: Search, effort: float, copies: Spills, lists: Spills, work: tuple[int, list[slice]]
) -> None:
    number, spans = work
    rng, k = random_stream(search.seed, f"part at effort {search.effort}", number), search.output.k
    originals = copies.columns[1].join(spans)
    found = search_part(copies.columns[0].join(spans), k, search.backend, effort, rng)
    found = Neighbors(originals[found.indices], found.squared)
    if found.indices.shape[1] < k:  # a tiny part has shorter lists
        short, found = found, search.output.empty(len(originals))
        found.merge(short)
    lists.write(number, originals // search.rows.layout.block, [*found, originals])


def _merge(search: Search, lists: Spills, work: tuple[slice, list[slice]]) -> Array:
    block, spans = work
    indices, squared, originals = lists.read(spans)
    found = search.output.empty(block.stop - block.start)
    found.merge(Neighbors(indices, squared), originals - block.start)
    if search.earlier:
        found.merge(search.earlier.read([block]))
    return _complete(search, block, found)


def _search_block(search: Search, block: slice) -> Array:
    return _complete(search, block, search.output.empty(block.stop - block.start))


def _complete(search: Search, block: slice, found: Neighbors) -> Array:
    """Search all rows for the lists that are not full, and store the block's lists."""
    if len(unfilled := found.unfilled()):
        queries = search.rows.take(block.start + unfilled)
        exact = search.output.empty(len(unfilled))
        for other in search.rows.blocks():
            exact.scan(queries, search.rows[other], other.start, own_indices=block.start + unfilled)
        found.indices[unfilled], found.squared[unfilled] = exact
    search.output.write(block.start, found)
    sums: Array = found.squared.sum(axis=0, dtype=np.float64)
    return sums
