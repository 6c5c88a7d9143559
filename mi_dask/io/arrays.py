"""The user's own arrays: .npy, .npz, .mat and Zarr, one sample a row."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import zarr
from upath import UPath

from mi_dask.errors import InputError, unknown
from mi_dask.io.rows import Layout, spans_of, store_at
from mi_dask.io.storage import is_local, locate, redact
from mi_dask.numeric import Array

MOST_ROWS = 2**31 - 1

_LARGEST = 1e15  # its square must fit float32

_Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class UserArray:
    path: UPath
    key: str  # within a file of several arrays
    shape: tuple[int, int]

    @property
    def sliceable(self) -> bool:
        """Whether some rows can be read without the rest."""
        return self.path.suffix.lower() not in (".npz", ".mat")

    def spans(self) -> list[slice]:
        """The pieces that are best read at a time."""
        count, width = self.shape
        return spans_of(count, Layout.of(count, 4 * width).block if self.sliceable else count)

    def at(self, indices: Array) -> Array:
        """The rows at any `indices`, as float32."""
        rows = np.empty((len(indices), self.shape[1]), np.float32)
        for span in self.spans():
            if (inside := (indices >= span.start) & (indices < span.stop)).any():
                wanted = indices[inside]
                piece = self.read(slice(int(wanted.min()), int(wanted.max()) + 1))[
                    wanted - wanted.min()
                ]
                if max(float(piece.max()), -float(piece.min())) > _LARGEST:
                    raise InputError(f"{self} holds values beyond {_LARGEST:g}. Scale it down.")
                rows[inside] = piece
        return rows

    def read(self, span: slice) -> Array:
        """Rows in their own type, all finite."""
        with _reading(self.path):
            rows = np.asarray(_read(self.path, self.key, span))
        if rows.dtype.kind not in "biuf":
            raise InputError(f"{self} holds {rows.dtype} values. Give real numbers.")
        rows = rows.reshape(len(rows), -1)
        if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
            raise InputError(
                f"row {span.start + bad[0]} of {self} (counting from 0) holds NaN or infinity. "
                "Remove or fill it."
            )
        return rows

    def __str__(self) -> str:
        return redact(self.path) + (f":{self.key}" if self.key else "")


def is_array_name(spec: str) -> bool:
    return bool(re.search(r"\.(npy|npz|mat|zarr)(:|/|$)", spec, re.IGNORECASE))


def open_array(spec: str) -> UserArray:
    """`spec` is a path, or `path:name` to pick one of a file's arrays."""
    path, key = locate(spec), ""
    if not path.exists() and ":" in path.name:
        spec, _, key = spec.rpartition(":")
        path = locate(spec)
    if not path.exists():
        raise InputError(f"{redact(spec)} does not exist. Give a .npy, .npz, .mat or Zarr array.")
    with _reading(path):
        shapes = _shapes(path)
    if not key:
        key = _only_table(path, shapes)
    elif key not in shapes:
        raise unknown(f"array in {redact(path)}:", key, shapes)
    shape = shapes[key]
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(f"{redact(path)} has shape {shape}. Give one row for each sample.")
    if shape[0] > MOST_ROWS:
        raise InputError(f"{redact(path)} has {shape[0]:,} rows, and the limit is {MOST_ROWS:,}.")
    return UserArray(path, key, (shape[0], shape[1] if len(shape) == 2 else 1))


def _only_table(path: UPath, shapes: _Shapes) -> str:
    tables = [key for key, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    candidates = tables or list(shapes)
    if len(candidates) != 1:
        names = ", ".join(candidates) or "none"
        raise InputError(f"pick an array of {redact(path)} as {path.name}:NAME. It holds: {names}.")
    return candidates[0]


def _shapes(path: UPath) -> _Shapes:
    if path.is_dir():
        node = zarr.open(store_at(path, read_only=True), mode="r")
        arrays = node.arrays() if isinstance(node, zarr.Group) else [("", node)]
        return {key: array.shape for key, array in arrays}
    with path.open("rb") as file:
        match path.suffix.lower():
            case ".npy":
                return {"": _npy_header(file)[0]}
            case ".npz":
                archive = zipfile.ZipFile(file)
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return {name[:-4]: _npy_header(archive.open(name))[0] for name in names}
            case ".mat":
                return {key: shape for key, shape, _ in scipy.io.whosmat(file)}
    raise InputError(f"{redact(path)} is not a .npy, .npz, .mat or Zarr array.")


def _read(path: UPath, key: str, span: slice) -> Any:
    if path.is_dir():
        return zarr.open_array(store_at(path, read_only=True), path=key, mode="r")[span]
    if path.suffix.lower() == ".npy" and is_local(path):
        return np.array(np.load(path.path, mmap_mode="r")[span])
    with path.open("rb") as file:
        match path.suffix.lower():
            case ".npz":
                return np.load(file)[key][span]
            case ".mat":
                matrix = scipy.io.loadmat(file, variable_names=[key])[key]
                return (matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)[span]
        shape, by_columns, dtype = _npy_header(file)
        if by_columns:
            file.seek(0)
            return np.load(file)[span]
        row_bytes = dtype.itemsize * int(np.prod(shape[1:]))
        file.seek(span.start * row_bytes, 1)
        count = span.stop - span.start
        return np.frombuffer(file.read(count * row_bytes), dtype).reshape(count, -1)


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


@contextmanager
def _reading(path: UPath) -> Iterator[None]:
    damage = (ValueError, EOFError, OSError, IndexError, zipfile.BadZipFile, zlib.error)
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{redact(path)} is a MATLAB 7.3 file. Save it with -v7.") from error
    except (*damage, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"cannot read {redact(path)} as an array: {error}") from error
