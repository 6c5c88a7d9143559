"""The arrays and the metadata of an enlarged image's pyramid, and the blocks that fill them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import zarr
from upath import UPath

from mi_dask.inputs.ome_zarr import Image, Volume
from mi_dask.numeric import Array, spans_of
from mi_dask.pixels.bands import Bands
from mi_dask.store.rows import store_at
from mi_dask.superres.methods.enlarging import cast_samples
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.methods.tiles import Region

Box = tuple[slice, ...]

_BLOCK_SIDE, _BLOCK_SAMPLES = 2048, 1 << 24


@dataclass(frozen=True)
class Level:
    """A level is one array of a pyramid. A task writes one block, which is whole chunks."""

    volume: Volume
    block: tuple[int, ...]
    is_labels: bool

    @property
    def spans(self) -> list[list[slice]]:
        """Return how the blocks divide each axis."""
        return list(map(spans_of, self.volume.shape, self.block))

    def boxes(self) -> Iterator[Box]:
        return product(*self.spans)

    def write(self, box: Box, planes: Array) -> None:
        """Write samples that have their rows and columns last."""
        array = zarr.open_array(store_at(self.volume.folder), mode="r+")
        array[box] = np.moveaxis(planes, (-2, -1), self.volume.axes)


def region_of(box: Box, axes: tuple[int, int]) -> Region:
    return box[axes[0]], box[axes[1]]


def with_plane(values: Sequence[Any], axes: tuple[int, int], plane: Sequence[Any]) -> Any:
    """Return the `values`, one for each axis, with new ones for the rows and the columns."""
    return tuple(plane[axes.index(n)] if n in axes else old for n, old in enumerate(values))


def create_levels(
    folder: UPath,
    image: Image,
    stretch: Stretch,
    count: int,
    chunks: Sequence[int],
    is_sharded: bool = False,
    **options: Any,
) -> list[Level]:
    """Create the empty arrays of the enlarged `image`, each half as high and wide as the last."""
    levels, axes = [], image.volume.axes
    for number in range(count):
        shape = with_plane(image.volume.shape, axes, [-(-side >> number) for side in stretch.large])
        chunk, block = _layout(shape, axes, chunks)
        volume = replace(image.volume, folder=folder / str(number), shape=shape)
        shards = block if is_sharded else None
        store = store_at(volume.folder)
        zarr.create_array(
            store, shape=shape, dtype=volume.dtype, chunks=chunk, shards=shards, **options
        )
        levels.append(Level(volume, block, image.is_labels))
    return levels


def _layout(shape: Sequence[int], axes: tuple[int, int], wanted: Sequence[int]) -> Any:
    """Return the shapes of a chunk and of a block. A chunk is as wanted, if a task can hold it."""
    chunk = list(map(min, wanted, shape))
    for axis in axes:
        chunk[axis] = min(chunk[axis], _BLOCK_SIDE)
    while prod(chunk) > _BLOCK_SAMPLES:
        deepest = max((n for n in range(len(chunk)) if n not in axes), key=chunk.__getitem__)
        chunk[deepest] = -(-chunk[deepest] // 2)
    most = int((_BLOCK_SAMPLES / prod(chunk)) ** 0.5)
    sides = [chunk[n] * min(most, _BLOCK_SIDE // chunk[n], -(-shape[n] // chunk[n])) for n in axes]
    return tuple(chunk), with_plane(chunk, axes, sides)


def datasets_of(image: Image, stretch: Stretch, count: int) -> list[dict[str, Any]]:
    """Return the `datasets` of the enlarged image, whose levels all start at its outer corner."""
    datasets, old = [], np.array(image.scale)
    for number in range(count):
        factors = stretch.y / 2**number, stretch.x / 2**number
        scale = old / with_plane([1] * len(old), image.volume.axes, factors)
        centre = image.translation + (scale - old) / 2
        transforms = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": centre.tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    return datasets


def halve(finer: Level, level: Level, box: Box) -> None:
    """Fill a block of a level with the means of the finer one's pixels, or with its labels."""
    axes = level.volume.axes
    doubled = [slice(2 * span.start, 2 * span.stop) for span in region_of(box, axes)]
    planes = finer.volume.read(with_plane(box, axes, doubled))
    halved = planes[..., ::2, ::2].copy()
    for index in () if level.is_labels else np.ndindex(planes.shape[:-2]):
        halved[index] = _means(planes[index])
    level.write(box, halved)


def _means(plane: Array) -> Array:
    """Return the mean of each 2 x 2 pixels. Holes do not count, unless there is nothing else."""
    plane = np.pad(plane, [(0, side % 2) for side in plane.shape], mode="edge")
    corners = [plane[down::2, across::2] for down in (0, 1) for across in (0, 1)]
    total, counts = np.zeros(corners[0].shape), np.full(corners[0].shape, 4, np.uint8)
    for corner in corners:
        if (holes := Bands(1).holes_in(corner)) is not None:
            counts -= holes
        total += corner if holes is None else np.where(holes, 0, corner)
    return np.where(counts, cast_samples(total / np.maximum(counts, 1), plane.dtype), corners[0])
