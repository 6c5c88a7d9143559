"""Reading and writing the chunks of a stored array directly, with their checksums.

The chunks are plain Zarr 3. They bypass Zarr's codec pipeline, because that hands each chunk
between threads and copies it three times, which took an eighth of the main job's time. It also
reads a missing chunk as zeros.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import google_crc32c
import numpy as np
from upath import UPath

from mi_dask.errors import DamagedError
from mi_dask.numeric import Array
from mi_dask.store import storage

CHECKSUM_BYTES = 4

_BYTES_IN_A_READ = 4 << 20


@dataclass(frozen=True)
class Chunks:
    """Read and write one stored array's chunks. An object is a file that holds one or more."""

    path: UPath
    shape: tuple[int, ...]  # of a chunk
    dtype: np.dtype[np.generic]
    per_object: int  # chunks in an object. Several make it a shard.

    def read(self, numbers: Sequence[int]) -> Iterator[Array]:
        """Yield the chunks with these numbers, in order, as read-only arrays."""
        size = int(np.prod(self.shape)) * self.dtype.itemsize + CHECKSUM_BYTES
        reads = _merged_reads(numbers, self.per_object, max(_BYTES_IN_A_READ // size, 1))
        step = self.per_object
        ranges = [
            (self._name(first), first % step * size, count * size if step > 1 else None)
            for first, count in reads
        ]
        try:
            for (_, count), content in zip(reads, storage.read_all(self.path, ranges), strict=True):
                for stored in np.frombuffer(content, np.uint8).reshape(count, size):
                    values = stored[:-CHECKSUM_BYTES]
                    if _checksum(values) != stored[-CHECKSUM_BYTES:].tobytes():
                        raise DamagedError(storage.redact(self.path))
                    yield values.view(self.dtype.newbyteorder("<")).reshape(self.shape)
        except (FileNotFoundError, ValueError) as error:
            raise DamagedError(storage.redact(self.path)) from error

    def write(self, first: int, chunks: Iterator[Array]) -> None:
        """Write consecutive chunks, of which number `first` must be the first of an object.

        A short chunk is padded with zeros.
        """
        objects = groupby(enumerate(chunks, first), lambda one: one[0] // self.per_object)
        files = ((self._name(n * self.per_object), self._object(own)) for n, own in objects)
        storage.write_all(self.path, files)

    def _padded_bytes(self, values: Array) -> Array:
        if short := self.shape[0] - len(values):
            values = np.pad(values, [(0, short), *[(0, 0)] * (values.ndim - 1)])
        if values.shape != self.shape:
            raise ValueError(f"a chunk of {self.shape} cannot hold {values.shape}")
        return np.ascontiguousarray(values, self.dtype.newbyteorder("<")).ravel().view(np.uint8)

    def _object(self, numbered: Iterator[tuple[int, Array]]) -> bytes:
        chunks = [self._padded_bytes(chunk) for _, chunk in numbered]
        if self.per_object > 1:  # a shard ends with each chunk's offset and length
            size, index = len(chunks[0]) + CHECKSUM_BYTES, np.full((self.per_object, 2), -1, "<i8")
            index[: len(chunks)] = [(place * size, size) for place in range(len(chunks))]
            chunks = [*chunks, index.ravel().view(np.uint8)]
        return b"".join(piece for chunk in chunks for piece in (chunk.data, _checksum(chunk)))

    def _name(self, chunk: int) -> str:
        return f"c.{chunk // self.per_object}" + ".0" * (len(self.shape) - 1)


def _checksum(content: Array) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(CHECKSUM_BYTES, "little")


def _merged_reads(numbers: Sequence[int], per_object: int, most: int) -> list[list[int]]:
    """Return (first chunk, count) for each series of consecutive chunks within one object."""
    reads: list[list[int]] = []
    for number in numbers:
        if reads and number == sum(reads[-1]) and number % per_object and reads[-1][1] < most:
            reads[-1][1] += 1
        else:
            reads.append([number, 1])
    return reads
