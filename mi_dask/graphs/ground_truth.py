"""The true neighbours of a few rows, by which a search is planned and judged."""

from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched, fetch
from mi_dask.neighbors.graph import RECALL_ROWS
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Run
from mi_dask.store.rows import Rows, load, save

_PILOT_ROWS = 600
_COLUMNS = ("rows", "indices", "squared")


class Sample(NamedTuple):
    """A sample lists the rows whose true neighbours are known."""

    indices: Array
    ground_truth: Neighbors

    def save(self, folder: UPath) -> None:
        for name, values in zip(_COLUMNS, (self.indices, *self.ground_truth), strict=True):
            save(folder / name, values)

    @classmethod
    def load(cls, folder: UPath) -> "Sample":
        indices, *ground_truth = (load(folder / name) for name in _COLUMNS)
        return cls(indices, Neighbors(*ground_truth))


def find_ground_truth(run: Run, rows: Rows, k: int, scratch: UPath) -> tuple[Sample, Sample]:
    """Return two samples with exact neighbours: one to plan by, and one to measure recall on."""
    rng = random_stream(run.seed, "recall")
    drawn = [rows.sample_indices(count, rng) for count in (_PILOT_ROWS, RECALL_ROWS)]
    both = np.union1d(*drawn)
    sample = fetch(run.tasks, [rows], both, scratch / "shards")
    # In one array, since every task reads it.
    run.tasks.call("joining the sample", partial(_store_rows, sample, scratch / "queries"))
    scan = partial(_scan_block, rows, scratch / "queries", both, k)
    ground_truth = run.tasks.fold("searching a sample exactly", scan, rows.blocks(), _merged)
    pilot, check = (Sample(own, ground_truth.of(np.searchsorted(both, own))) for own in drawn)
    return pilot, check


def _store_rows(sample: Fetched, path: UPath) -> None:
    save(path, sample()[0])


def _scan_block(rows: Rows, queries: UPath, indices: Array, k: int, block: slice) -> Neighbors:
    found = Neighbors.empty(len(indices), k, rows.dtype)
    found.scan(load(queries), rows[block], block.start, own_indices=indices)
    return found


def _merged(first: Neighbors, second: Neighbors) -> Neighbors:
    both = Neighbors(first.indices.copy(), first.squared.copy())
    both.merge(second)
    return both
