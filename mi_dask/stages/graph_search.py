"""One attempt at a graph: deal rows out to parts, search each part, and merge the lists."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from upath import UPath

from mi_dask.io import storage
from mi_dask.io.rows import Layout, Rows
from mi_dask.neighbors.graph import search_part
from mi_dask.neighbors.kmeans import group
from mi_dask.neighbors.lists import MISSING, Neighbors
from mi_dask.neighbors.partition import Partition
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.tasks import Tasks
from mi_dask.stages.shuffle import spans_between


class StoredNeighbors(NamedTuple):
    indices: Rows
    squared: Rows

    @classmethod
    def create(cls, folder: UPath, rows: int, k: int, layout: Layout) -> Self:
        return cls(
            Rows.create(folder / "indices", (rows, k), np.int32, layout),
            Rows.create(folder / "squared", (rows, k), np.float32, layout),
        )

    @classmethod
    def open(cls, folder: UPath) -> Self:
        return cls(Rows.open(folder / "indices"), Rows.open(folder / "squared"))

    @property
    def k(self) -> int:
        return self.indices.shape[1]

    def read(self, spans: list[slice]) -> Neighbors:
        return Neighbors(self.indices.join(spans), self.squared.join(spans))

    def write(self, start: int, found: Neighbors) -> None:
        self.indices.write(start, found.indices)
        self.squared.write(start, found.squared)


@dataclass(frozen=True)
class Search:
    rows: Rows
    output: StoredNeighbors
    kernel: str
    effort: int
    seed: int


class _Copies(NamedTuple):
    """Each block has room for the most copies, and fills it part after part."""

    rows: Rows
    indices: Rows


class _Part(NamedTuple):
    number: int
    spans: list[slice]  # of the copies
    start: int  # of its lists


def search_exactly(tasks: Tasks, search: Search) -> Array:
    """Fill the output, and return the sum of each column of squared distances."""
    return tasks.fold("searching exactly", partial(_search_block, search), search.rows.blocks())


def search_in_parts(
    tasks: Tasks, search: Search, partition: Partition, scratch: UPath
) -> tuple[Array, float]:
    """The same by an approximate kernel. Also returns the mean number of copies of a row."""
    rows, layout, blocks = search.rows, search.rows.layout, search.rows.blocks()
    total = len(rows) * partition.most_copies
    copies = _Copies(
        Rows.create(scratch / "rows", (total, rows.shape[1]), np.float32, layout),
        Rows.create(scratch / "copies", (total,), np.int32, layout),
    )
    # (blocks, parts), like the two tables of starts below.
    counts = np.array(
        tasks.map("dealing rows to parts", partial(_deal, rows, partition, copies), blocks)
    )
    block_starts = np.array([[block.start * partition.most_copies] for block in blocks])
    copy_starts = block_starts + np.cumsum(counts, axis=1) - counts
    sizes = counts.sum(axis=0)
    part_ends = np.cumsum(layout.padded(sizes))
    list_starts = part_ends - layout.padded(sizes) + np.cumsum(counts, axis=0) - counts

    lists = StoredNeighbors.create(scratch, part_ends[-1], search.output.k, layout)
    parts = [
        _Part(
            int(p),
            spans_between(copy_starts[:, p], (copy_starts + counts)[:, p]),
            list_starts[0, p],
        )
        for p in np.argsort(-sizes, kind="stable")  # no worker is left alone with a large one
        if sizes[p]
    ]
    work = partial(_search_part, search, copies, lists)
    tasks.map(
        f"searching with {search.kernel}", work, parts, [sizes[part.number] for part in parts]
    )
    storage.remove(copies.rows.path)

    merges = [
        (block, spans_between(starts, starts + count))
        for block, starts, count in zip(blocks, list_starts, counts, strict=True)
    ]
    sums = tasks.fold("merging neighbours", partial(_merge, search, copies.indices, lists), merges)
    return sums, float(sizes.sum() / len(rows))


def _deal(rows: Rows, partition: Partition, copies: _Copies, block: slice) -> Array:
    values = rows[block]
    parts = partition.parts_of(values)
    order, bounds = group(parts[parts != MISSING], len(partition.centres))
    originals = np.nonzero(parts != MISSING)[0][order]
    copies.rows.write(block.start * partition.most_copies, values[originals])
    copies.indices.write(block.start * partition.most_copies, block.start + originals)
    return np.diff(bounds)


def _search_part(search: Search, copies: _Copies, lists: StoredNeighbors, part: _Part) -> None:
    rng = random_stream(search.seed, "part", search.effort, part.number)
    local = search_part(copies.rows.join(part.spans), lists.k, search.kernel, search.effort, rng)
    found = Neighbors.empty(len(local.indices), lists.k)  # a tiny part has shorter lists
    found.indices[:, : local.indices.shape[1]] = copies.indices.join(part.spans)[local.indices]
    found.squared[:, : local.indices.shape[1]] = local.squared
    lists.write(part.start, found)


def _merge(
    search: Search, originals: Rows, lists: StoredNeighbors, work: tuple[slice, list[slice]]
) -> Array:
    block, spans = work
    first = block.start * (len(originals) // len(search.rows))
    positions = originals[first : first + sum(s.stop - s.start for s in spans)] - block.start
    found = Neighbors.empty(block.stop - block.start, lists.k)
    found.merge(lists.read(spans), positions)
    return _complete(search, block, found)


def _search_block(search: Search, block: slice) -> Array:
    return _complete(search, block, Neighbors.empty(block.stop - block.start, search.output.k))


def _complete(search: Search, block: slice, found: Neighbors) -> Array:
    """Search all rows for the lists that are not full, and store the block's lists."""
    if len(gaps := found.gaps()):
        queries = search.rows.take(block.start + gaps)
        exact = Neighbors.empty(len(gaps), search.output.k)
        for other in search.rows.blocks():
            exact.scan(queries, search.rows[other], other.start, own_indices=block.start + gaps)
        found.indices[gaps], found.squared[gaps] = exact
    search.output.write(block.start, found)
    sums: Array = found.squared.sum(axis=0, dtype=np.float64)
    return sums
