"""Applying a model to a Dask array lazily, and to a Zarr array a block at a time."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import zarr
from dask.base import is_dask_collection
from dask.delayed import delayed

from mi_dask.errors import InputError
from mi_dask.numeric import Array

_Function = Callable[[Array], Array]

_SAMPLED_BYTES = 512 << 20


def is_chunked(values: object) -> bool:
    """Return whether the values are a Dask or a Zarr array."""
    return isinstance(values, zarr.Array) or is_dask_collection(values)


def map_rows(function: _Function, rows: Any) -> Any:
    """Apply a `function` that treats each row by itself to every block of an array.

    The result is lazy for a Dask array, and a NumPy array for a Zarr array.
    """
    import dask.array as da  # slow to import

    blocks = da.asarray(rows) if is_dask_collection(rows) else da.from_zarr(rows)
    if blocks.ndim != 2:
        raise InputError(f"give one row for each sample, not an array of shape {blocks.shape}.")
    blocks = blocks.rechunk({1: -1}) if blocks.numblocks[1] > 1 else blocks
    nothing = function(np.ones((1, blocks.shape[1]), blocks.dtype))[:0]
    mapped = blocks.map_blocks(
        _apply,
        _as_one_task(lambda block: function(block) if len(block) else nothing),
        chunks=(blocks.chunks[0], *nothing.shape[1:]),
        drop_axis=[1] if nothing.ndim == 1 else [],
        meta=nothing,
    )
    return mapped if is_dask_collection(rows) else mapped.compute(scheduler="sync")


def sum_some_blocks(function: Callable[[Array], Any], array: Any) -> Any:
    """Return the sum of ``function(block)``, as a Dask array without axes.

    Dask holds these blocks until the sum is known, so of a large array they are an even sample.
    """
    import dask.array as da  # slow to import

    blocks = array.to_delayed(optimize_graph=False).ravel()
    count = int(np.clip(len(blocks) * _SAMPLED_BYTES // array.nbytes, 1, len(blocks)))
    drawn = ((np.arange(count) + 0.5) * len(blocks) / count).astype(int)
    total = delayed(_sum)([delayed(function)(block) for block in blocks[drawn]])
    return da.from_delayed(total, (), object, meta=np.empty((), object))


def _sum(terms: list[Any]) -> Array:
    return np.array(reduce(operator.add, terms), object)


def map_tiles(
    function: Callable[[Array, Any], Array], image: Any, argument: Any, reach: int, scale: int
) -> Any:
    """Lazily apply a `function` that enlarges an image, and looks at most `reach` pixels away.

    The function takes a tile, and then the value of `argument`, a Dask array without axes.
    """
    import dask.array as da  # slow to import

    whole = {axis: -1 for axis, side in enumerate(image.shape) if axis == 2 or side <= reach}
    image = image.rechunk(whole)
    depths = {axis: 0 if axis in whole else reach for axis in range(image.ndim)}
    tiles = da.overlap.overlap(image, depths, "none")
    chunks = [tuple(side * scale for side in sides) for sides in tiles.chunks[:2]]
    large = tiles.map_blocks(
        _apply,
        _as_one_task(function),
        argument,
        chunks=(*chunks, *tiles.chunks[2:]),
        meta=np.empty((0,) * image.ndim, image.dtype),
    )
    return da.overlap.trim_internal(large, {a: d * scale for a, d in depths.items()}, "none")


def _as_one_task(function: Callable[..., Array]) -> Any:
    """Wrap the function as one task, so that a worker receives its model once, not per block."""
    return delayed(function, pure=False, traverse=False)


def _apply(block: Array, function: Callable[..., Array], *arguments: Any) -> Array:
    return function(block, *arguments)
