"""Zarr arrays that tasks read and write by rows, and that never hide a lost chunk."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import DTypeLike
from upath import UPath
from zarr.abc.store import ByteRequest, Store
from zarr.codecs import BytesCodec, Crc32cCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore

from mi_dask.errors import DamagedError
from mi_dask.numeric import Array, distinct, spans_of, unit_rows
from mi_dask.store.chunks import CHECKSUM_BYTES, Chunks
from mi_dask.store.storage import is_local, redact, write_atomically

_BLOCK_BYTES = 48 << 20
_CHUNKS_PER_BLOCK = 32
_IMAGE_CHUNK = 512
_METADATA = "zarr.json"
_CODECS = [(BytesCodec(endian=order), Crc32cCodec()) for order in ("little", None)]


@dataclass(frozen=True)
class Layout:
    """A layout divides an array's rows into blocks and chunks.

    A task works on one block. A block is a whole number of chunks.
    """

    block: int
    chunk: int
    sharded: bool = False  # whether a block's chunks share one object

    @classmethod
    def of(cls, rows: int, row_bytes: int) -> "Layout":
        """Return the layout for an array of this size.

        It depends on the data alone, because block boundaries decide how sums round.
        """
        most = max(_BLOCK_BYTES // row_bytes, 1)
        block = 1 << min(max(rows // 8, 2048), most).bit_length() - 1
        return cls(block, max(block // _CHUNKS_PER_BLOCK, min(block, 1024)))

    @property
    def object_rows(self) -> int:
        """Return the number of rows in one stored object."""
        return self.block if self.sharded else self.chunk

    def padded(self, rows: Array) -> Array:
        """Return the row counts rounded up to whole objects."""
        return np.asarray(rows + -rows % self.object_rows)


@dataclass(frozen=True)
class Rows:
    """This handle refers to a stored array. It is small, so tasks take it as an argument."""

    path: UPath
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: Layout

    @classmethod
    def create(cls, path: UPath, shape: tuple[int, ...], dtype: DTypeLike, layout: Layout) -> Self:
        shape = tuple(int(side) for side in shape)
        shards = (layout.object_rows, *shape[1:]) if layout.object_rows > layout.chunk else None
        _create(path, shape, dtype, (layout.chunk, *shape[1:]), {"block": layout.block}, shards)
        return cls(path, shape, np.dtype(dtype), layout)

    @classmethod
    def open(cls, path: UPath) -> Self:
        with _checked(path) as array:
            layout = Layout(array.metadata.attributes["block"], array.chunks[0])
            return cls(path, array.shape, array.dtype, layout)

    def __len__(self) -> int:
        return self.shape[0]

    def blocks(self) -> list[slice]:
        return spans_of(len(self), self.layout.block)

    def __getitem__(self, span: slice) -> Array:
        return self.join([span])

    def join(self, spans: list[slice]) -> Array:
        """Return the rows of several spans, concatenated."""
        spans = [slice(*span.indices(len(self))[:2]) for span in spans]
        count = sum(max(span.stop - span.start, 0) for span in spans)
        return self.read_into(np.empty((count, *self.shape[1:]), self.dtype), spans)

    def read_into(self, out: Array, spans: list[slice]) -> Array:
        """Fill `out` with the rows of the spans, in order, and return it."""
        step, filled = self.layout.chunk, 0
        pieces = [
            (first // step, max(span.start - first, 0), span.stop - first)
            for span in spans
            if span.stop > span.start
            for first in range(span.start - span.start % step, span.stop, step)
        ]
        chunks = self._chunks.read([number for number, _, _ in pieces])
        for (_, start, stop), chunk in zip(pieces, chunks, strict=True):
            own = chunk[start:stop]
            out[filled : filled + len(own)] = own
            filled += len(own)
        return out

    def take(self, indices: Array) -> Array:
        """Return the rows at `indices`, which must be sorted."""
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(self):
            raise IndexError(f"rows {indices.min()} to {indices.max()} are not among {len(self)}")
        taken, step = np.empty((len(indices), *self.shape[1:]), self.dtype), self.layout.chunk
        starts = np.flatnonzero(np.diff(indices // step, prepend=-1))
        chunks = self._chunks.read((indices[starts] // step).tolist())
        for (start, stop), chunk in zip(pairwise([*starts, len(indices)]), chunks, strict=True):
            taken[start:stop] = chunk[indices[start:stop] % step]
        return taken

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.take(self.sample_indices(count, rng))

    def sample_indices(self, count: int, rng: np.random.Generator) -> Array:
        return np.sort(rng.choice(len(self), min(count, len(self)), replace=False))

    def at(self, indices: Array) -> Array:
        """Return the rows at `indices`, which may be in any order and may repeat."""
        pool, places = self.unique_rows(indices)
        return np.asarray(pool[places])

    def unique_rows(self, indices: Array) -> tuple[Array, Array]:
        """Return the distinct rows at `indices`, and the position of each index among them."""
        wanted, places = distinct(indices)
        return self.take(wanted), places

    def forward_reader(self) -> Callable[[int, int], Array]:
        """Return a reader for many short spans in ascending order, which fetches no chunk twice."""
        kept = 0, np.empty(0)

        def read(start: int, stop: int) -> Array:
            nonlocal kept
            first, held = kept  # as one value, which another thread cannot change halfway
            if start < first or stop > first + len(held):
                first = int(start - start % self.layout.chunk)
                held = self[first : max(int(stop), first + 8 * self.layout.chunk)]
                kept = first, held
            return held[start - first : stop - first]

        return read

    def caching_reader(self) -> Callable[[int, int], Array]:
        """Return a reader that fetches each span once, and then answers from memory."""
        return cache(lambda start, stop: self[start:stop])

    def write(self, start: int, values: Array, order: Array | None = None) -> None:
        """Write ``values[order]`` in whole objects, so that two writers never share one."""
        if start % self.layout.object_rows:
            raise ValueError(
                f"row {start} does not start a chunk of {self.layout.object_rows} rows"
            )
        if start + (count := len(values if order is None else order)) > len(self):
            raise IndexError(f"{count} rows from {start} on do not fit {len(self)}")
        spans = spans_of(count, self.layout.chunk)
        chunks = (values[span if order is None else order[span]] for span in spans)
        self._chunks.write(int(start) // self.layout.chunk, chunks)

    @property
    def _chunks(self) -> Chunks:
        shape = self.layout.chunk, *self.shape[1:]
        return Chunks(self.path, shape, self.dtype, self.layout.object_rows // self.layout.chunk)


class UnitRows(Rows):
    """Scale stored rows to length 1 as they are read."""

    def join(self, spans: list[slice]) -> Array:
        return unit_rows(super().join(spans))

    def take(self, indices: Array) -> Array:
        return unit_rows(super().take(indices))


def save(path: UPath, values: Array) -> None:
    """Store a small array in one chunk."""
    _create(path, values.shape, values.dtype, values.shape)
    _writable(path)[...] = values


def save_plane(path: UPath, shape: tuple[int, int], read: Callable[[slice], Array]) -> None:
    """Store a float image of any size, asking `read` for a strip of rows at a time."""
    chunks = tuple(-(-side // -(-side // _IMAGE_CHUNK)) for side in shape)
    _create(path, shape, np.float32, chunks)
    array = _writable(path)
    for top in range(0, shape[0], chunks[0]):
        strip = slice(top, min(top + chunks[0], shape[0]))
        array[strip] = read(strip)


def load(path: UPath, region: Any = ...) -> Array:
    """Return a stored array, or a `region` of it, after verifying its checksums."""
    with _checked(path) as array:
        return np.asarray(array[region])


def is_own(array: Any) -> bool:
    """Tell whether a Zarr array is stored as `Rows.create` stores it, with every chunk written."""
    metadata = array.metadata
    return (
        isinstance(metadata.attributes.get("block"), int)
        and getattr(metadata, "codecs", None) in _CODECS
        and metadata.encode_chunk_key((0,)) == "c.0"
    )


def arrays_among(files: Iterable[str]) -> list[str]:
    """Return the paths of the Zarr arrays among these file names."""
    return [name.removesuffix(_METADATA) for name in files if name.endswith(_METADATA)]


def is_intact(path: UPath) -> bool:
    """Return whether every chunk of an array is present and matches its checksum."""
    try:
        with _checked(path) as array:
            for span in spans_of(array.shape[0], _CHUNKS_PER_BLOCK * array.chunks[0]):
                array[span]
    except DamagedError:
        return False
    return True


def all_complete(folder: UPath, sizes: dict[str, int]) -> bool:
    """Return whether the files' `sizes` show every chunk of the arrays below `folder` complete."""
    for name in arrays_among(sizes):
        with _checked(folder / name) as array:
            full = np.prod(array.chunks) * array.dtype.itemsize + CHECKSUM_BYTES
            keys = map(array.metadata.encode_chunk_key, np.ndindex(array.cdata_shape))
            if any(sizes.get(name + key) != full for key in keys):
                return False
    return True


def store_at(path: UPath, *, read_only: bool = False) -> Store:
    if is_local(path):
        return LocalStore(path.path, read_only=read_only)  # unlike fsspec's, it writes atomically
    return FsspecStore.from_url(str(path), dict(path.storage_options), read_only=read_only)


def _create(
    path: UPath,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    chunks: tuple[int, ...],
    attributes: dict[str, Any] | None = None,
    shards: tuple[int, ...] | None = None,
) -> None:
    """Write an array's metadata. Chunks that a resumed stage has already written are kept."""
    # Features hardly compress, so the only codec is a checksum.
    files: dict[str, Buffer] = {}
    zarr.create_array(
        MemoryStore(files),
        shape=shape,
        dtype=np.dtype(dtype),
        chunks=tuple(max(side, 1) for side in chunks),
        shards=shards,
        compressors=Crc32cCodec(),
        chunk_key_encoding={"name": "default", "separator": "."},
        attributes=attributes,
    )
    write_atomically(path / _METADATA, files[_METADATA].to_bytes())


def _writable(path: UPath) -> Any:
    return zarr.open_array(store_at(path), mode="r+", zarr_format=3).with_config(
        {"write_empty_chunks": True}
    )


class _NoGaps(WrapperStore[Store]):
    """This store raises an error for a missing chunk, which Zarr would read as zeros.

    This package writes every chunk, so a gap is damage.
    """

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return _present(key, await super().get(key, prototype, byte_range))

    def get_sync(self, key: str, **options: Any) -> Buffer | None:
        """Read a key for Zarr's fused pipeline. Older releases of Zarr lack this method."""
        wrapped: Any = self._store
        return _present(key, wrapped.get_sync(key, **options))


def _present(key: str, found: Buffer | None) -> Buffer:
    if found is None:
        raise FileNotFoundError(key)
    return found


@contextmanager
def _checked(path: UPath) -> Iterator[Any]:
    try:
        array: Any = zarr.open_array(
            _NoGaps(store_at(path, read_only=True)), mode="r", zarr_format=3
        )
        # Any other codec could skip the checksum, or decode by running code.
        if array.metadata.codecs not in _CODECS:
            raise DamagedError(redact(path))
        yield array
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(redact(path)) from error
