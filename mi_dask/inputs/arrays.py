"""The user's own arrays: .npy, .npz, .mat and Zarr, one sample a row."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import zarr
from upath import UPath

from mi_dask.errors import InputError, unknown
from mi_dask.numeric import Array, spans_of
from mi_dask.store.rows import Layout, Rows, is_own, store_at
from mi_dask.store.runs import command_of
from mi_dask.store.storage import is_local, locate, read_all, redact
from mi_dask.store.unwritten import unwritten_chunks

MOST_ROWS = 2**31 - 1

_LARGEST = 1e15  # its square must fit float32

_Shapes = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]  # with the types


@dataclass(frozen=True)
class UserArray:
    """Read a two-dimensional array on demand from a file of the user's."""

    path: UPath
    key: str  # within a file of several arrays
    shape: tuple[int, int]
    precision: np.dtype[Any]  # float32 if that holds every value of its type, or else float64

    @property
    def sliceable(self) -> bool:
        """Return whether some rows can be read without going through the rest."""
        return self.path.suffix.lower() not in (".npz", ".mat")

    def spans(self) -> list[slice]:
        """Return the spans of rows that are best read at a time."""
        count, width = self.shape
        return spans_of(count, Layout.of(count, 4 * width).block if self.sliceable else count)

    def notice(self) -> str | None:
        """Return what to tell the user of chunks that are not in the store, if there are any."""
        if not self.path.is_dir():
            return None
        with _reading(self.path):
            array = open_zarr_array(self.path, self.key)
            if is_own(array):
                return None
            missing, total = unwritten_chunks(array, self.path / self.key)
        if not missing:
            return None
        return (
            f"{self} lacks {missing:,} of its {total:,} chunks, which read as "
            f"{array.fill_value or 0}. Unless they held only that, they were never written."
        )

    def at(self, indices: Array) -> Array:
        """Return the rows at `indices`, which may be in any order, in the array's precision."""
        rows = np.empty((len(indices), self.shape[1]), self.precision)
        for start, piece in self.stream(slice(int(indices.min()), int(indices.max()) + 1), indices):
            inside = (indices >= start) & (indices < start + len(piece))
            wanted = piece[indices[inside] - start]
            if inside.any() and max(float(wanted.max()), -float(wanted.min())) > _LARGEST:
                raise InputError(f"{self} holds values beyond {_LARGEST:g}. Scale it down.")
            rows[inside] = wanted
        return rows

    def read(self, span: slice) -> Array:
        """Return a span of rows in their stored type, after checking that they are finite."""
        return np.concatenate([piece for _, piece in self.stream(span)])

    def stream(self, span: slice, needed: Array | None = None) -> Iterator[tuple[int, Array]]:
        """Yield the span in pieces, each with the number of its first row.

        Pieces that hold none of the `needed` rows are left out.
        """
        step = Layout.of(self.shape[0], 4 * self.shape[1]).block
        starts: Iterable[int] = range(span.start, span.stop, step)
        if needed is not None:
            starts = (span.start + step * np.unique((needed - span.start) // step)).tolist()
        with _reading(self.path), _opened(self.path, self.key) as read:
            for start in starts:
                rows = np.asarray(read(slice(start, min(start + step, span.stop))))
                yield start, self._checked(start, rows)

    def changed(self) -> InputError:
        return InputError(f"{self} changed while it was being read. Run again once it is complete.")

    def _checked(self, start: int, rows: Array) -> Array:
        if rows.dtype.kind not in "biuf":
            raise InputError(f"{self} holds {rows.dtype} values. Give real numbers.")
        rows = rows.reshape(len(rows), -1)
        if rows.shape[1] != self.shape[1]:
            raise self.changed()
        if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
            raise InputError(
                f"row {start + bad[0]} of {self} (counting from 0) holds NaN or infinity. "
                "Remove that row."
            )
        return rows

    def __str__(self) -> str:
        return redact(self.path) + (f":{self.key}" if self.key else "")


def is_array_name(spec: str) -> bool:
    return bool(re.search(r"\.(npy|npz|mat|zarr)(:|/|$)", spec, re.IGNORECASE))


def open_array(spec: str) -> UserArray:
    """Open the array at `spec`, which is a path, or `path:name` for one of a file's arrays."""
    path, key = locate(spec), ""
    if not path.exists() and ":" in path.name:
        spec, _, key = spec.rpartition(":")
        path = locate(spec)
    if not path.exists():
        raise InputError(f"{redact(spec)} does not exist. Give a .npy, .npz, .mat or Zarr array.")
    if maker := command_of(spec):
        inside = f", such as {redact(path)}/features.zarr:NAME" if maker == "features" else ""
        raise InputError(f"{redact(spec)} is a run of `mi-dask {maker}`. Give an array{inside}.")
    with _reading(path):
        shapes = _shapes(path)
    if not key:
        key = _only_table(path, shapes)
    elif key not in shapes:
        raise unknown(f"array in {redact(path)}:", key, shapes)
    shape, dtype = shapes[key]
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(f"{redact(path)} has shape {shape}. Give one row for each sample.")
    if shape[0] > MOST_ROWS:
        raise InputError(f"{redact(path)} has {shape[0]:,} rows, and the limit is {MOST_ROWS:,}.")
    precision = np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)
    return UserArray(path, key, (shape[0], shape[1] if len(shape) == 2 else 1), precision)


def _only_table(path: UPath, shapes: _Shapes) -> str:
    tables = [key for key, (shape, _) in shapes.items() if len(shape) == 2 and min(shape) > 1]
    candidates = tables or list(shapes)
    if len(candidates) != 1:
        names = ", ".join(candidates) or "none"
        raise InputError(f"pick an array of {redact(path)} as {path.name}:NAME. It holds: {names}.")
    return candidates[0]


def _shapes(path: UPath) -> _Shapes:
    if path.is_dir():
        node = zarr.open(store_at(path, read_only=True), mode="r")
        arrays = node.arrays() if isinstance(node, zarr.Group) else [("", node)]
        return {key: (array.shape, array.dtype) for key, array in arrays}
    with path.open("rb") as file:
        match path.suffix.lower():
            case ".npy":
                return {"": _npy_header(file)[::2]}
            case ".npz":
                archive = zipfile.ZipFile(file)
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return {name[:-4]: _npy_header(archive.open(name))[::2] for name in names}
            case ".mat":
                return {
                    key: (shape, np.dtype(np.sctypeDict.get(kind, float)))
                    for key, shape, kind in scipy.io.whosmat(file)
                }
    raise InputError(f"{redact(path)} is not a .npy, .npz, .mat or Zarr array.")


@contextmanager
def _opened(path: UPath, key: str) -> Iterator[Callable[[slice], Any]]:
    """Yield a function that reads spans of rows, in ascending order."""
    if path.is_dir():
        array = open_zarr_array(path, key)
        # In a user's array a missing chunk means zeros. In one of this package's, damage.
        yield (Rows.open(path / key) if is_own(array) else array).__getitem__
        return
    with path.open("rb") as file:
        if path.suffix.lower() == ".mat":
            matrix = scipy.io.loadmat(file, variable_names=[key])[key]
            yield (matrix.toarray() if scipy.sparse.issparse(matrix) else matrix).__getitem__
        elif key:
            with zipfile.ZipFile(file) as archive, archive.open(f"{key}.npy") as member:
                yield _npy_reader(member, None)
        else:
            yield _npy_reader(file, path)


def open_zarr_array(path: UPath, key: str) -> Any:
    array = zarr.open_array(store_at(path, read_only=True), path=key, mode="r")
    if any(type(codec).__name__ == "Pickle" for codec in (*array.filters, *array.compressors)):
        raise InputError(f"{redact(path)} holds pickles, which can run code. Save numbers.")
    return array


def _npy_reader(file: Any, path: UPath | None) -> Callable[[slice], Array]:
    """Return a function that reads a span of rows from an open .npy file.

    A member of an archive has no `path`, and is unpacked again after every backward seek.
    """
    shape, by_columns, dtype = _npy_header(file)
    if dtype.hasobject or (by_columns and path is None):
        file.seek(0)
        return np.lib.format.read_array(file).__getitem__
    first, width = file.tell(), int(np.prod(shape[1:]))

    def read_at(start: int, length: int) -> bytes:
        file.seek(start)
        return bytes(file.read(length))

    def read_rows(span: slice) -> Array:
        count, row_bytes = span.stop - span.start, width * dtype.itemsize
        content = read_at(first + span.start * row_bytes, count * row_bytes)
        return np.frombuffer(content, dtype).reshape(count, width)

    def read_columns(span: slice) -> Array:
        count, size = span.stop - span.start, dtype.itemsize
        starts = [first + (column * shape[0] + span.start) * size for column in range(width)]
        if path and not is_local(path):  # its file would read megabytes ahead for each column
            pieces = read_all(path.parent, [(path.name, start, count * size) for start in starts])
        else:
            pieces = (read_at(start, count * size) for start in starts)
        return np.frombuffer(b"".join(pieces), dtype).reshape(width, count).T

    return read_columns if by_columns else read_rows


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


@contextmanager
def _reading(path: UPath) -> Iterator[None]:
    damage = (ValueError, EOFError, IsADirectoryError, IndexError, zipfile.BadZipFile, zlib.error)
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{redact(path)} is a MATLAB 7.3 file. Save it with -v7.") from error
    except (*damage, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"cannot read {redact(path)} as an array: {error}") from error
