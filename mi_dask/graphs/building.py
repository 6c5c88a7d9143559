"""The neighbour graph of stored rows, searched harder until its recall is enough."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched, fetch
from mi_dask.graphs.ground_truth import Sample, find_ground_truth
from mi_dask.graphs.search import Search, StoredNeighbors, search_exactly, search_in_parts
from mi_dask.neighbors.exact import recall
from mi_dask.neighbors.ladder import backend_for, can_end_exactly, search_to_recall
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.partition import Partition, plan_partition, sample_size
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step, block_bytes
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
        """Return the mean squared distance to the `k` nearest neighbours."""
        return float(np.mean(self.stage.facts["mean_squared"][:k]))


class _Pilot(NamedTuple):
    """A pilot has random rows to place centres among, and some rows with their true neighbours."""

    rows: Fetched
    random: Array  # places among the rows
    near: Array  # the same, with each query before its neighbours


def graph_step(
    rows: Step[Rows],
    identity: Step[str],
    k: Step[int] | int,
    settings: BackendSettings,
    size: int = 4,
) -> Step[Graph]:
    """Return the step that builds the graph of rows whose values have `size` bytes."""
    options = BackendSettings(
        graph=settings.graph, part_rows=settings.part_rows, recall=settings.recall
    )
    count, width = rows.shape
    longest = k if isinstance(k, int) else k.shape[1]
    row_bytes, list_bytes = size * width, (4 + size) * longest
    scratch, memory = 0, block_bytes(count, row_bytes // 4)
    if backend_for(settings.graph, count) != "exact":
        part = _part_size(count, row_bytes, longest, settings.part_rows)
        copies = 1 if count <= part else 2 if count <= 4 * part else 3
        scratch = count * copies * (row_bytes + list_bytes)
        memory = min(count, 2 * part) * _search_bytes(row_bytes, longest)
    stage = Estimate("graph", count * list_bytes, scratch, memory)
    return Step(build_graph, RUN, rows, identity, k, options, stages=[stage])


def build_graph(run: Run, rows: Rows, identity: str, k: int, settings: BackendSettings) -> Graph:
    """Find each row's `k` nearest others, or all others if there are fewer.

    Each attempt is a stage. The aim only decides where they end, so another aim repeats none.
    """
    k, aim = min(k, len(rows) - 1), settings.recall
    part_rows = _part_size(len(rows), rows.shape[1] * rows.dtype.itemsize, k, settings.part_rows)
    tried: list[Stage] = []
    graphs: list[Graph] = []

    def attempt(backend: str, effort: int) -> float | None:
        first, earlier = tried[0].folder if tried else None, graphs[-1] if graphs else None
        if earlier:
            run.tasks.progress.say(f"recall is {earlier.recall:.3f}, aiming for {aim:g}")
        build = partial(_attempt, run, rows, k, part_rows, backend, effort, first, earlier)
        inputs = [identity, k, backend, effort, part_rows, [stage.identity for stage in tried]]
        tried.append(run.stage("graph", inputs, build))
        graphs.extend([Graph(tried[-1])] if tried[-1].facts else [])
        return tried[-1].facts.get("recall")

    same_run = f" --out {shlex.quote(redact(run.folder))}"  # by default, another aim has its own
    if search_to_recall(attempt, settings.graph, rows.shape, aim, same_run) is not None:
        return graphs[-1]
    if tried:
        backend = backend_for(settings.graph, len(rows))
        run.note(f"{backend} cannot reach a recall of {aim:g} here, so the search is exact.")
    return Graph(run.stage("graph", [identity, k, "exact"], partial(_exact, run, rows, k)))


def _search_bytes(row_bytes: int, k: int) -> int:
    """Return the memory that searching a part takes for each of its rows."""
    return 2 * row_bytes + 36 * k


def _part_size(rows: int, row_bytes: int, k: int, most: int) -> int:
    fitting = max(_PART_BYTES // _search_bytes(row_bytes, k), 1000)
    return min(most, fitting, max(rows // 2, _WORTH_SPLITTING))


def _exact(run: Run, rows: Rows, k: int, folder: UPath) -> Facts:
    search = Search(rows, StoredNeighbors.create(folder, rows, k), "exact", 0, run.seed)
    return _facts(search, search_exactly(run.tasks, search), recall=1.0)


def _attempt(
    run: Run,
    rows: Rows,
    k: int,
    part_rows: int,
    backend: str,
    effort: int,
    first: UPath | None,
    earlier: Graph | None,
    folder: UPath,
) -> Facts:
    """Add to an `earlier` graph. There are no facts if the rows cannot be split well enough."""
    scratch = folder / SCRATCH
    if first is None:
        samples = find_ground_truth(run, rows, k, scratch / "sample")
        for name, sample in zip(_SAMPLES, samples, strict=True):
            sample.save(folder / name)
    known, check = (Sample.load((first or folder) / name) for name in _SAMPLES)
    pilot = _fetch_pilot(run, rows, known, part_rows, scratch / "pilot")
    plan = partial(_plan, rows, part_rows, pilot, effort, run.seed)
    if not (planned := run.tasks.call("planning the graph's parts", plan)):
        return {}
    partition = Partition(**planned)._replace(centres=np.array(planned["centres"], rows.dtype))
    lists = StoredNeighbors.create(folder, rows, k)
    search = Search(rows, lists, backend, effort, run.seed, earlier.lists if earlier else None)
    sums, copies = search_in_parts(run.tasks, search, partition, scratch / "parts")
    estimate = run.tasks.call("checking recall", partial(_recall, lists, check))
    parts = len(partition.centres)
    return _facts(search, sums, recall=estimate, parts=parts, copies=round(copies, 2))


def _facts(search: Search, sums: Array, **figures: float) -> Facts:
    means = (sums / len(search.rows)).tolist()
    return {"kernel": search.backend, "effort": search.effort, **figures, "mean_squared": means}


def _fetch_pilot(run: Run, rows: Rows, known: Sample, part_rows: int, scratch: UPath) -> _Pilot:
    k, rng = known.ground_truth.indices.shape[1], random_stream(run.seed, "pilot")
    ranks = np.unique(np.linspace(0, k - 1, _PILOT_NEIGHBORS).round().astype(int))
    near = np.column_stack([known.indices, known.ground_truth.indices[:, ranks]])
    random = rng.permutation(rows.sample_indices(sample_size(len(rows), part_rows), rng))
    wanted = np.union1d(near, random)
    places = (np.searchsorted(wanted, some) for some in (random, near))
    return _Pilot(fetch(run.tasks, [rows], wanted, scratch), *places)


def _plan(rows: Rows, part_rows: int, pilot: _Pilot, effort: int, seed: int) -> Facts | None:
    """Plan the search in plain values, which the journal keeps, since processors round apart."""
    (pool,) = pilot.rows()
    partition = plan_partition(
        lambda count: pool[pilot.random[:count]],
        len(rows),
        part_rows,
        pool[pilot.near[:, 0]],
        pool[pilot.near[:, 1:]],
        effort,
        random_stream(seed, f"partition at effort {effort}"),
        settle=not can_end_exactly(*rows.shape),
    )
    return partition and partition._asdict() | {"centres": partition.centres.tolist()}


def _recall(lists: StoredNeighbors, sample: Sample) -> float:
    found = Neighbors(*(column.take(sample.indices) for column in lists))
    return recall(found, sample.ground_truth)
