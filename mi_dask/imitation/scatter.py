"""Metric Imitation's sums over stored rows, by either solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.gather import gather
from mi_dask.blockwise.samples import Fetched
from mi_dask.graphs.building import Graph, graph_step
from mi_dask.graphs.search import StoredNeighbors
from mi_dask.metric.chunked import residuals_of, scatter_of
from mi_dask.metric.eigenfunction import Eigenfunctions, fit_eigenfunctions
from mi_dask.metric.manifolds import Edges, reads_source
from mi_dask.numeric import Array, distinct, spans_of
from mi_dask.registry import MANIFOLDS, find
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.runtime.tasks import block_readers
from mi_dask.settings.common import MetricSettings
from mi_dask.store.rows import Rows, load, save

ALL, TRAINING = 0, 1
_MOST_EDGES, _MOST_GATHERED = 6_000_000, 1 << 28  # for one task; the second counts values
_BLOCKS_READ_DIRECTLY = 48  # up to here that is quicker than delivering the rows


@dataclass(frozen=True)
class Views:
    """Two views show the same samples, and `held_out` marks those that choices are judged on."""

    identity: str
    source_identity: str
    source: Rows
    target: Rows
    held_out: Rows | None = None

    def held(self, span: slice) -> Array:
        if self.held_out is None:
            return np.zeros(span.stop - span.start, bool)
        return self.held_out[span]


@dataclass(frozen=True)
class Scatters:
    stage: Stage
    neighbors: Sequence[int | None]  # None where there is no graph

    def of(self, neighbors: int | None, rows: int) -> Array:
        """Return the scatter of ALL rows, or of the TRAINING rows if any were held out."""
        return load(self.stage.folder / "scatters", (self.neighbors.index(neighbors), rows))


def scatter_steps(
    views: Step[Views],
    target_width: int,
    neighbors: Sequence[Step[int] | int],
    settings: MetricSettings,
) -> tuple[Step[Scatters], Step[Facts] | None]:
    """Return the step that adds up the scatters by the settings' solver, and its graph's summary.

    `views` has the source's shape, and the largest number of `neighbors` comes first.
    """
    memory = min(8 * views.shape[0] * target_width, 1e9)
    stages = [Estimate("metric", 32 * target_width**2, 0, memory)]
    if settings.solver == "eigenfunction":
        unused = sorted({"graph", "manifold", "neighbors", "recall"} & settings.model_fields_set)
        return Step(sum_over_eigenfunctions, RUN, views, unused, stages=stages), None
    source = views.get("source", views.shape)
    graph = graph_step(source, views.get("source_identity"), neighbors[0], settings)
    scatters = Step(
        sum_over_graph, RUN, views, graph, settings.manifold, list(neighbors), stages=stages
    )
    return scatters, graph.get("summary")


def sum_over_graph(
    run: Run, views: Views, graph: Graph, manifold: str, neighbors: Sequence[int]
) -> Scatters:
    """Sum one scatter for each number of neighbours, from the start of each graph list."""

    def build(folder: UPath) -> Facts:
        scales = {k: graph.mean_squared(k) for k in neighbors}
        arrays = [views.target, views.source][: 1 + reads_source(find(MANIFOLDS, manifold))]
        width, lists = sum(array.shape[1] for array in arrays), graph.lists
        is_large = len(views.target) * width > _MOST_GATHERED
        # In a large array, every edge may bring another row.
        edges = min(_MOST_EDGES, _MOST_GATHERED // width) if is_large else _MOST_EDGES
        step = max(1, min(views.target.layout.block, edges // lists.k))
        spans = spans_of(len(views.target), step)
        gathered: Sequence[Fetched | None] = [None] * len(spans)
        if is_large and len(views.target.blocks()) > _BLOCKS_READ_DIRECTLY:
            requests = [partial(_wanted, lists, span) for span in spans]
            gathered = gather(run.tasks, arrays, requests, step * lists.k, folder / SCRATCH)
        partial_sum = partial(_graph_share, views, lists, manifold, scales)
        work = list(zip(spans, gathered, strict=True))
        save(folder / "scatters", run.tasks.fold("imitating the graph", partial_sum, work))
        return {}

    inputs = [views.identity, graph.stage.identity, manifold, neighbors]
    return Scatters(run.stage("metric", inputs, build), neighbors)


def sum_over_eigenfunctions(run: Run, views: Views, unused_options: Sequence[str] = ()) -> Scatters:
    for option in unused_options[:1]:
        run.note(f"the eigenfunction solver has no graph, so --{option} has no effect.")

    def build(folder: UPath) -> Facts:
        total = run.tasks.total("fitting eigenfunctions", block_readers(views.source), 3)
        functions = fit_eigenfunctions(total)
        partial_sum = partial(_eigenfunction_share, views, functions)
        partial_sums = run.tasks.fold(
            "imitating the eigenfunctions", partial_sum, views.target.blocks()
        )
        save(
            folder / "scatters",
            np.array([[functions.scatter(partial_sum) for partial_sum in partial_sums]]),
        )
        return {}

    return Scatters(run.stage("metric", [views.identity, "eigenfunction"], build), [None])


def _wanted(lists: StoredNeighbors, span: slice) -> Array:
    return np.unique_counts(lists.indices[span]).values  # this sorts, which beats hashing here


def _graph_share(
    views: Views,
    lists: StoredNeighbors,
    manifold: str,
    scales: dict[int, float],
    work: tuple[slice, Fetched | None],
) -> Array:
    span, gathered = work
    found, target, held = lists.read([span]), views.target[span], views.held(span)
    wanted, places = distinct(found.indices)
    pool, *sources = gathered() if gathered else [views.target.take(wanted)]
    source = cache(
        lambda: (views.source[span], sources[0] if sources else views.source.take(wanted), places)
    )
    partial_sums = []
    for k, scale in scales.items():
        weights = find(MANIFOLDS, manifold)(Edges(found.squared[:, :k], scale, source))
        residuals = residuals_of(target, pool, places, weights)
        partial_sums.append([scatter_of(target, residuals)])
        if views.held_out is not None:
            partial_sums[-1].append(scatter_of(target[~held], residuals[~held]))
    return np.array(partial_sums)


def _eigenfunction_share(views: Views, functions: Eigenfunctions, span: slice) -> Array:
    source, target, held = views.source[span], views.target[span], views.held(span)
    training = functions.partial_sum(source[~held], target[~held])
    return np.array([training + functions.partial_sum(source[held], target[held]), training])
