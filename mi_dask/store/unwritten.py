"""The chunks that a user's Zarr array lacks, and that Zarr reads as its fill value.

Zarr's own count takes every shard for full, and its time grows with the square of the chunks.
"""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from upath import UPath

from mi_dask.store import storage
from mi_dask.store.chunks import CHECKSUM_BYTES


def unwritten_chunks(array: Any, folder: UPath) -> tuple[int, int]:
    """Return the number of chunks that are not stored, and that of all chunks."""
    grid, sizes = _grid(array.shape, array.chunks), _sizes(folder)
    stored = {
        key: place
        for place in np.ndindex(_grid(array.shape, array.shards or array.chunks))
        if (key := array.metadata.encode_chunk_key(place)) in sizes
    }
    total = math.prod(grid)
    if array.shards is None:
        return total - len(stored), total
    # A shard's index has an offset and a length for each chunk, with all bits set if it is absent.
    sharding, inner = array.metadata.codecs[0], _grid(array.shards, array.chunks)
    length = 16 * math.prod(inner)
    with_checksum = length + CHECKSUM_BYTES * (len(sharding.index_codecs) - 1)
    is_last = sharding.to_dict()["configuration"]["index_location"] == "end"
    ranges = [(key, sizes[key] - with_checksum if is_last else 0, length) for key in stored]
    written = 0
    for place, index in zip(stored.values(), storage.read_all(folder, ranges), strict=True):
        inside = tuple(map(slice, np.subtract(grid, np.multiply(place, inner))))
        offsets = np.frombuffer(index, np.int64)[::2].reshape(inner)
        written += int(np.count_nonzero(offsets[inside] != -1))
    return total - written, total


def _sizes(folder: UPath) -> dict[str, int]:
    """Return the sizes of the files below `folder`, following links.

    Tools that version data keep chunks as links, which fsspec's listing does not follow.
    """
    if not storage.is_local(folder):
        return storage.file_sizes(folder)
    walk = os.walk(folder.path, followlinks=True)
    files = (Path(parent, name) for parent, _, names in walk for name in names)
    return {f.relative_to(folder.path).as_posix(): f.stat().st_size for f in files if f.exists()}


def _grid(shape: tuple[int, ...], piece: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-side // step) for side, step in zip(shape, piece, strict=True))
