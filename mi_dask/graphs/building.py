"""The neighbour graph of stored rows, searched harder until its recall is enough."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched, fetch
from mi_dask.graphs.ground_truth import Sample, find_ground_truth
from mi_dask.graphs.search import (
    Search,
    StoredNeighbors,
    search_exactly,
    search_in_parts,
)
from mi_dask.neighbors.exact import recall
from mi_dask.neighbors.graph import (
    attempts,
    can_end_exactly,
    check_reached,
    is_enough,
    is_worth_trying,
)
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.partition import Partition, plan_partition, sample_size
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.settings.common import BackendSettings
from mi_dask.store.rows import Rows
from mi_dask.store.storage import redact

_PILOT_NEIGHBORS = 10
_PART_BYTES = 1 << 30
_WORTH_SPLITTING = 100_000
_SAMPLES = ("pilot", "check")


@dataclass(frozen=True)
class Graph:
    stage: Stage

    @property
    def lists(self) -> StoredNeighbors:
        return StoredNeighbors.open(self.stage.folder)

    @property
    def recall(self) -> float:
        return float(self.stage.facts["recall"])

    @property
    def summary(self) -> Facts:
        return {key: value for key, value in self.stage.facts.items() if key != "mean_squared"}

    def mean_squared(self, k: int) -> float:
        """The mean squared distance to the `k` nearest."""
        return float(np.mean(self.stage.facts["mean_squared"][:k]))


class _Pilot(NamedTuple):
    """Random rows to place centres among, and some rows with their true neighbours."""

    rows: Fetched
    random: Array  # places among the rows
    near: Array  # the same, with each query before its neighbours


def build_graph(run: Run, rows: Rows, identity: str, k: int, settings: BackendSettings) -> Graph:
    """Find each row's `k` nearest others, or all others if there are fewer.

    Each attempt is a stage. The aim only decides where they end, so another aim repeats none.
    """
    count, width = rows.shape
    k, aim = min(k, count - 1), settings.recall
    part_rows = part_size(count, width * rows.dtype.itemsize, k, settings.part_rows)
    approximate = attempts(settings.graph, count)[:-1]
    tried: list[Stage] = []
    graph = None
    for kernel, effort in approximate:
        if not is_worth_trying(effort, graph.recall if graph else 0):
            continue
        if graph:
            run.tasks.progress.say(f"recall is {graph.recall:.3f}, aiming for {aim:g}")
        first = tried[0].folder if tried else None
        build = partial(_attempt, run, rows, k, part_rows, kernel, effort, first, graph)
        inputs = [identity, k, kernel, effort, part_rows, run.seed, [s.identity for s in tried]]
        tried.append(run.stage("graph", inputs, build))
        graph = Graph(tried[-1]) if tried[-1].facts else graph
        if graph and is_enough(graph.recall, aim):
            return graph
    if graph and not can_end_exactly(count, width):
        # By default, another aim would have a folder of its own.
        check_reached(graph.recall, aim, count, width, f" --out {shlex.quote(redact(run.folder))}")
        return graph
    if approximate:
        run.note(f"{kernel} cannot reach a recall of {aim:g} here, so the search is exact.")
    return Graph(run.stage("graph", [identity, k, "exact"], partial(_exact, run, rows, k)))


def search_bytes(row_bytes: int, k: int) -> int:
    """What searching a part takes for each of its rows."""
    return 2 * row_bytes + 36 * k


def part_size(rows: int, row_bytes: int, k: int, most: int) -> int:
    fitting = max(_PART_BYTES // search_bytes(row_bytes, k), 1000)
    return min(most, fitting, max(rows // 2, _WORTH_SPLITTING))


def _exact(run: Run, rows: Rows, k: int, folder: UPath) -> Facts:
    search = Search(rows, StoredNeighbors.create(folder, rows, k), "exact", 0, run.seed)
    return _facts(search, search_exactly(run.tasks, search), recall=1.0)


def _attempt(
    run: Run,
    rows: Rows,
    k: int,
    part_rows: int,
    kernel: str,
    effort: int,
    first: UPath | None,
    earlier: Graph | None,
    folder: UPath,
) -> Facts:
    """Add to an `earlier` graph. There are no facts if the rows cannot be split well enough."""
    scratch = folder / SCRATCH
    if first is None:
        for name, sample in zip(
            _SAMPLES, find_ground_truth(run, rows, k, scratch / "sample"), strict=True
        ):
            sample.save(folder / name)
    known, check = (Sample.load((first or folder) / name) for name in _SAMPLES)
    pilot = _fetch_pilot(run, rows, known, part_rows, scratch / "pilot")
    plan = partial(
        _plan, rows, part_rows, pilot, effort, run.seed, not can_end_exactly(*rows.shape)
    )
    if not (planned := run.tasks.call("planning the graph's parts", plan)):
        return {}
    partition = Partition(**planned)._replace(centres=np.array(planned["centres"], rows.dtype))
    lists = StoredNeighbors.create(folder, rows, k)
    search = Search(rows, lists, kernel, effort, run.seed, earlier.lists if earlier else None)
    sums, copies = search_in_parts(run.tasks, search, partition, scratch / "parts")
    estimate = run.tasks.call("checking recall", partial(_recall, lists, check))
    parts = len(partition.centres)
    return _facts(search, sums, recall=estimate, parts=parts, copies=round(copies, 2))


def _facts(search: Search, sums: Array, **figures: float) -> Facts:
    means = (sums / len(search.rows)).tolist()
    return {"kernel": search.kernel, "effort": search.effort, **figures, "mean_squared": means}


def _fetch_pilot(run: Run, rows: Rows, known: Sample, part_rows: int, scratch: UPath) -> _Pilot:
    k, rng = known.truth.indices.shape[1], random_stream(run.seed, "pilot")
    ranks = np.unique(np.linspace(0, k - 1, _PILOT_NEIGHBORS).round().astype(int))
    near = np.column_stack([known.indices, known.truth.indices[:, ranks]])
    random = rng.permutation(rows.sample_indices(sample_size(len(rows), part_rows), rng))
    wanted = np.union1d(near, random)
    places = (np.searchsorted(wanted, some) for some in (random, near))
    return _Pilot(fetch(run.tasks, [rows], wanted, scratch), *places)


def _plan(
    rows: Rows, part_rows: int, pilot: _Pilot, effort: int, seed: int, settle: bool
) -> Facts | None:
    """As plain values, which the journal keeps: another processor might plan otherwise."""
    (pool,) = pilot.rows()
    partition = plan_partition(
        lambda count: pool[pilot.random[:count]],
        len(rows),
        part_rows,
        pool[pilot.near[:, 0]],
        pool[pilot.near[:, 1:]],
        effort,
        random_stream(seed, f"partition at effort {effort}"),
        settle=settle,
    )
    return partition and partition._asdict() | {"centres": partition.centres.tolist()}


def _recall(lists: StoredNeighbors, sample: Sample) -> float:
    return recall(Neighbors(*(column.take(sample.indices) for column in lists)), sample.truth)
