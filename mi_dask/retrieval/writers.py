"""Writing an index's names and embeddings for other tools."""

import io
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, cast

import numpy as np
import zarr
from upath import UPath

from mi_dask.inputs.tables import write_csv
from mi_dask.numeric import Array
from mi_dask.retrieval.features_group import as_text, write_names
from mi_dask.retrieval.image_index import ImageIndex
from mi_dask.store import storage
from mi_dask.store.rows import Layout, store_at

_MARK = {"mi-dask": "export"}  # the attributes of a group that may be replaced


def files_of(path: UPath) -> list[UPath]:
    """Return all that an export to `path` writes."""
    return [path, _names_file(path)] if path.suffix.lower() == ".npy" else [path]


def is_export(folder: UPath) -> bool:
    return bool((storage.read_json(folder / "zarr.json") or {}).get("attributes") == _MARK)


def _names_file(path: UPath) -> UPath:
    return path.with_suffix(".names.csv")


def _write_npy(index: ImageIndex, path: UPath) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(index), index.dimensions)}
    order: list[Array] = []
    with _new_file(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows, points in index.blocks():
            file.write(points.astype("<f4").tobytes())
            order.append(rows)
        lines = ([index.names[row], index.path_of(row)] for row in np.concatenate(order).tolist())
        write_csv(text := io.StringIO(), [("image", "path"), *lines])
        storage.write_atomically(_names_file(path), as_text(text.getvalue()).encode())


def _write_parquet(index: ImageIndex, path: UPath) -> None:
    import pyarrow as pa  # slow to import
    from pyarrow import parquet

    vector = pa.list_(pa.float32(), index.dimensions)
    schema = pa.schema({"image": pa.string(), "path": pa.string(), "embedding": vector})
    with _new_file(path) as file, parquet.ParquetWriter(file, schema, use_dictionary=False) as out:
        for rows, points in index.blocks():
            names = [as_text(index.names[row]) for row in rows]
            paths = [as_text(index.paths[row]) if index.paths else None for row in rows]
            vectors = pa.FixedSizeListArray.from_arrays(points.ravel(), index.dimensions)
            out.write_table(pa.table([names, paths, vectors], schema=schema))


def _write_zarr(index: ImageIndex, path: UPath) -> None:
    draft, shape = _draft_of(path), (len(index), index.dimensions)
    try:
        group = zarr.create_group(store_at(draft), attributes=dict(_MARK))
        chunks = Layout.of(len(index), 4 * index.dimensions).chunk, index.dimensions
        embeddings = group.create_array("embedding", shape=shape, chunks=chunks, dtype="f4")
        order: list[int] = []
        for rows, points in index.blocks():
            embeddings[len(order) : len(order) + len(rows)] = points
            order += rows.tolist()
        write_names(draft / "image", [index.names[row] for row in order])
        if index.paths:
            write_names(draft / "path", [index.paths[row] for row in order])
        storage.replace_group(draft, path)
    finally:
        storage.remove(draft)


@contextmanager
def _new_file(path: UPath) -> Iterator[IO[bytes]]:
    """Yield a file to write, which takes the place of `path` only when it is whole."""
    draft = _draft_of(path)
    try:
        with draft.open("wb") as file:
            yield cast(IO[bytes], file)
        draft.fs.mv(draft.path, path.path)
    finally:
        draft.unlink(missing_ok=True)


def _draft_of(path: UPath) -> UPath:
    return path.with_name(f".{uuid.uuid4().hex}.partial")


WRITERS: dict[str, Callable[[ImageIndex, UPath], None]] = {
    ".npy": _write_npy,
    ".parquet": _write_parquet,
    ".zarr": _write_zarr,
}
