"""The chunks of a stored array of rows: their bytes, and the objects that hold them.

These are plain Zarr 3. They are moved here, and not by Zarr's codec pipeline, because that hands
each chunk between threads and copies it thrice, which took an eighth of the main job's time. It
also reads a missing chunk as zeros.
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
    path: UPath
    shape: tuple[int, ...]  # of a chunk
    dtype: np.dtype[np.generic]
    each: int  # chunks in an object. Several make it a shard.

    def read(self, numbers: Sequence[int]) -> Iterator[Array]:
        """One chunk after another, read-only."""
        size = int(np.prod(self.shape)) * self.dtype.itemsize + CHECKSUM_BYTES
        reads = _runs(numbers, self.each, max(_BYTES_IN_A_READ // size, 1))
        ranges = [
            (self._name(first), first % self.each * size, count * size if self.each > 1 else None)
            for first, count in reads
        ]
        try:
            for (_, count), content in zip(reads, storage.read_all(self.path, ranges), strict=True):
                for sealed in np.frombuffer(content, np.uint8).reshape(count, size):
                    values = sealed[:-CHECKSUM_BYTES]
                    if _checksum(values) != sealed[-CHECKSUM_BYTES:].tobytes():
                        raise DamagedError(storage.redact(self.path))
                    yield values.view(self.dtype.newbyteorder("<")).reshape(self.shape)
        except (FileNotFoundError, ValueError) as error:
            raise DamagedError(storage.redact(self.path)) from error

    def write(self, first: int, chunks: Iterator[Array]) -> None:
        """`first` opens an object. A short chunk is filled up with zeros."""
        objects = groupby(enumerate(chunks, first), lambda one: one[0] // self.each)
        files = (
            (self._name(number * self.each), self._object([self._whole(c) for _, c in own]))
            for number, own in objects
        )
        storage.write_all(self.path, files)

    def _whole(self, values: Array) -> Array:
        if short := self.shape[0] - len(values):
            values = np.pad(values, [(0, short), *[(0, 0)] * (values.ndim - 1)])
        if values.shape != self.shape:
            raise ValueError(f"a chunk of {self.shape} cannot hold {values.shape}")
        return np.ascontiguousarray(values, self.dtype.newbyteorder("<")).ravel().view(np.uint8)

    def _object(self, chunks: list[Array]) -> bytes:
        if self.each > 1:  # a shard ends with each chunk's offset and length
            size, index = len(chunks[0]) + CHECKSUM_BYTES, np.full((self.each, 2), -1, "<i8")
            index[: len(chunks)] = [(place * size, size) for place in range(len(chunks))]
            chunks = [*chunks, index.ravel().view(np.uint8)]
        return b"".join(piece for chunk in chunks for piece in (chunk.data, _checksum(chunk)))

    def _name(self, chunk: int) -> str:
        return f"c.{chunk // self.each}" + ".0" * (len(self.shape) - 1)


def _checksum(content: Array) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(CHECKSUM_BYTES, "little")


def _runs(numbers: Sequence[int], each: int, most: int) -> list[list[int]]:
    """The first and the count of chunks that follow one another in an object."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == sum(runs[-1]) and number % each and runs[-1][1] < most:
            runs[-1][1] += 1
        else:
            runs.append([number, 1])
    return runs
