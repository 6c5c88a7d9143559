"""Writing the graph to `graph.zarr`, in the user's unit."""

from functools import partial

import numpy as np

from mi_dask.blockwise.publishing import publishing
from mi_dask.graphs.building import Graph
from mi_dask.graphs.search import StoredNeighbors
from mi_dask.runtime.run import Run
from mi_dask.store.rows import Rows


def publish_graph(run: Run, graph: Graph, unit: float) -> None:
    lists, facts = graph.lists, {key: graph.stage.facts[key] for key in ("kernel", "recall")}
    shape, layout = lists.indices.shape, lists.indices.layout
    precision = lists.squared.dtype if 1e-30 < unit < 1e30 else np.float64
    with publishing(run, "graph.zarr", facts) as draft:
        indices = Rows.create(draft / "indices", shape, np.int32, layout)
        distances = Rows.create(draft / "distances", shape, precision, layout)
        export = partial(_export_lists, lists, unit, indices, distances)
        run.tasks.map("writing graph.zarr", export, indices.blocks())


def _export_lists(
    lists: StoredNeighbors, unit: float, indices: Rows, distances: Rows, block: slice
) -> None:
    indices.write(block.start, lists.indices[block])
    distances.write(block.start, np.sqrt(lists.squared[block].astype(distances.dtype)) * unit)
