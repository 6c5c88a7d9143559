"""The neighbour graph of stored rows, searched harder until its recall is enough."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.io.rows import Rows
from mi_dask.neighbors.exact import recall
from mi_dask.neighbors.graph import ENOUGH_RECALL, attempts, is_worth_trying
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.partition import Partition, plan_partition, sample_size
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.stages.graph_search import (
    Search,
    StoredNeighbors,
    search_exactly,
    search_in_parts,
    set_aside,
)
from mi_dask.stages.samples import Fetched, fetch
from mi_dask.stages.truth import Sample, find_truth

_PILOT_NEIGHBORS = 10
_PART_BYTES = 1 << 30
_WORTH_SPLITTING = 100_000


@dataclass(frozen=True)
class Graph:
    stage: Stage

    @property
    def lists(self) -> StoredNeighbors:
        return StoredNeighbors.open(self.stage.folder)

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


def build_graph(
    run: Run, rows: Rows, identity: str, k: int, kernel: str | None, part_rows: int
) -> Graph:
    """Each row's `k` nearest others, or all others if there are fewer."""
    k = min(k, len(rows) - 1)
    part_rows = part_size(len(rows), rows.shape[1], k, part_rows)
    ladder = attempts(kernel, len(rows))

    def build(folder: UPath) -> Facts:
        lists = StoredNeighbors.create(folder, len(rows), k, rows.layout)
        if ladder[0][0] != "exact":
            known, check = find_truth(run, rows, k, folder / SCRATCH / "sample")
            pilot = _fetch_pilot(run, rows, known, part_rows, folder / SCRATCH / "pilot")
        earlier, estimate = None, 0.0
        for name, effort in ladder:
            if not is_worth_trying(effort, estimate):
                continue
            search = Search(rows, lists, name, effort, run.seed, earlier)
            if name == "exact":
                sums, estimate, split = search_exactly(run.tasks, search), 1.0, {}
                break
            plan = partial(_plan, search, part_rows, pilot)
            if not (planned := run.tasks.call("planning the graph's parts", plan)):
                continue
            partition = Partition(**planned)._replace(
                centres=np.array(planned["centres"], np.float32)
            )
            sums, copies = search_in_parts(
                run.tasks, search, partition, folder / SCRATCH / f"parts-{effort}"
            )
            split = {"parts": len(partition.centres), "copies": round(copies, 2)}
            estimate = run.tasks.call("checking recall", partial(_recall, lists, check))
            if estimate >= ENOUGH_RECALL:
                break
            run.tasks.progress.say(f"recall is {estimate:.3f}: searching harder")
            earlier = set_aside(run.tasks, lists, folder / SCRATCH / f"found-{effort}")
        means = (sums / len(rows)).tolist()
        return {
            "kernel": name,
            "effort": effort,
            "recall": estimate,
            **split,
            "mean_squared": means,
        }

    graph = Graph(run.stage("graph", [identity, k, ladder[0], part_rows, run.seed], build))
    if graph.stage.facts["kernel"] != ladder[0][0]:
        run.note(f"{ladder[0][0]} cannot reach a recall of 0.9 here, so the search was exact.")
    return graph


def search_bytes(width: int, k: int) -> int:
    """What searching a part takes for each of its rows."""
    return 8 * width + 36 * k


def part_size(rows: int, width: int, k: int, most: int) -> int:
    fitting = max(_PART_BYTES // search_bytes(width, k), 1000)
    return min(most, fitting, max(rows // 2, _WORTH_SPLITTING))


def _fetch_pilot(run: Run, rows: Rows, known: Sample, part_rows: int, scratch: UPath) -> _Pilot:
    k, rng = known.truth.indices.shape[1], random_stream(run.seed, "pilot")
    ranks = np.unique(np.linspace(0, k - 1, _PILOT_NEIGHBORS).round().astype(int))
    near = np.column_stack([known.indices, known.truth.indices[:, ranks]])
    random = rng.permutation(rows.sample_indices(sample_size(len(rows), part_rows), rng))
    wanted = np.union1d(near, random)
    places = (np.searchsorted(wanted, some) for some in (random, near))
    return _Pilot(fetch(run.tasks, [rows], wanted, scratch), *places)


def _plan(search: Search, part_rows: int, pilot: _Pilot) -> Facts | None:
    """As plain values, which the journal keeps: another processor might plan otherwise."""
    (pool,) = pilot.rows()
    partition = plan_partition(
        lambda count: pool[pilot.random[:count]],
        len(search.rows),
        part_rows,
        pool[pilot.near[:, 0]],
        pool[pilot.near[:, 1:]],
        search.effort,
        search.stream("partition"),
    )
    return partition and partition._asdict() | {"centres": partition.centres.tolist()}


def _recall(lists: StoredNeighbors, sample: Sample) -> float:
    return recall(Neighbors(*(column.take(sample.indices) for column in lists)), sample.truth)
