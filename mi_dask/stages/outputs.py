"""The Zarr groups that a run hands to the user. Each appears only when it is whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import zarr
from upath import UPath

from mi_dask.errors import DamagedError
from mi_dask.io import storage
from mi_dask.io.feature_specs import FEATURES_GROUP, array_name
from mi_dask.io.rows import Rows, all_whole, store_at
from mi_dask.runtime.run import Facts, Run
from mi_dask.stages.features import Columns
from mi_dask.stages.graph import Graph
from mi_dask.stages.graph_search import StoredNeighbors

_NAMES_PER_CHUNK = 65_536


def publish_graph(run: Run, graph: Graph, unit: float) -> None:
    lists, facts = graph.lists, {key: graph.stage.facts[key] for key in ("kernel", "recall")}
    shape, layout = lists.indices.shape, lists.indices.layout
    precision = lists.squared.dtype if 1e-30 < unit < 1e30 else np.float64
    with _publishing(run, "graph.zarr", facts) as draft:
        indices = Rows.create(draft / "indices", shape, np.int32, layout)
        distances = Rows.create(draft / "distances", shape, precision, layout)
        export = partial(_export_lists, lists, unit, indices, distances)
        run.tasks.map("writing graph.zarr", export, indices.blocks())


def publish_features(
    run: Run, labels: Sequence[str], columns: Columns, names: Sequence[str], model: str
) -> None:
    """`model` names the folder that describes these rows, so that no reader pairs them wrongly."""
    attributes = {"features": list(map(array_name, labels)), "model": model}
    with _publishing(run, FEATURES_GROUP, attributes) as draft:
        outputs = [
            Rows.create(draft / array_name(label), rows.shape, rows.dtype, rows.layout)
            for label, rows in zip(labels, columns.rows, strict=True)
        ]
        copy = partial(_export_columns, columns, outputs)
        run.tasks.map(f"writing {FEATURES_GROUP}", copy, outputs[0].blocks())
        images = zarr.create_array(
            store_at(draft / "image"), shape=(len(names),), chunks=(_NAMES_PER_CHUNK,), dtype=str
        )
        images[:] = np.array(
            [name.encode(errors="backslashreplace").decode() for name in names], "T"
        )


@contextmanager
def _publishing(run: Run, name: str, attributes: Facts) -> Iterator[UPath]:
    draft = run.folder / "stages" / name
    run.before_replacing()
    storage.remove(draft)
    zarr.create_group(store_at(draft), attributes=attributes)
    yield draft
    sizes = storage.file_sizes(draft)
    if not all_whole(
        draft,
        {key: size for key, size in sizes.items() if "/" in key and not key.startswith("image/")},
    ):
        raise DamagedError(storage.redact(draft))
    run.before_replacing()
    storage.replace_group(draft, run.folder / name)


def _export_lists(
    lists: StoredNeighbors, unit: float, indices: Rows, distances: Rows, block: slice
) -> None:
    indices.write(block.start, lists.indices[block])
    distances.write(block.start, np.sqrt(lists.squared[block].astype(distances.dtype)) * unit)


def _export_columns(columns: Columns, outputs: Sequence[Rows], block: slice) -> None:
    for output, rows in zip(outputs, columns[block], strict=True):
        output.write(block.start, rows)
