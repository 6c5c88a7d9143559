"""Writing extracted features to `features.zarr`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import zarr
from upath import UPath

from mi_dask.blockwise.publishing import publishing
from mi_dask.imitation.provider import Columns
from mi_dask.inputs.feature_specs import FEATURES_GROUP, array_name
from mi_dask.runtime.run import Run
from mi_dask.store.rows import Rows, store_at

_NAMES_PER_CHUNK = 65_536


def publish_features(
    run: Run, labels: Sequence[str], columns: Columns, names: Sequence[str], model: str
) -> None:
    """Publish the rows with the name of their `model` folder, so that no reader mixes two up."""
    attributes = {"features": list(map(array_name, labels)), "model": model}
    with publishing(run, FEATURES_GROUP, attributes) as draft:
        outputs = [
            Rows.create(draft / array_name(label), rows.shape, rows.dtype, rows.layout)
            for label, rows in zip(labels, columns.rows, strict=True)
        ]
        copy = partial(_export_columns, columns, outputs)
        run.tasks.map(f"writing {FEATURES_GROUP}", copy, outputs[0].blocks())
        write_names(draft / "image", names)


def write_names(path: UPath, names: Sequence[str]) -> None:
    array = zarr.create_array(
        store_at(path), shape=(len(names),), chunks=(_NAMES_PER_CHUNK,), dtype=str
    )
    array[:] = np.array(list(map(as_text, names)), "T")


def as_text(name: str) -> str:
    """Return a file's name with escapes for any bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def _export_columns(columns: Columns, outputs: Sequence[Rows], block: slice) -> None:
    for output, rows in zip(outputs, columns[block], strict=True):
        output.write(block.start, rows)
