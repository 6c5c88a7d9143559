"""Applying a model to a Dask array lazily, and to a Zarr array a block at a time."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import zarr
from dask.base import is_dask_collection
from dask.delayed import delayed

from mi_dask.errors import InputError
from mi_dask.numeric import Array

_Function = Callable[[Array], Array]
_Region = tuple[slice, slice]
_TileFunction = Callable[[Array, _Region, _Region, Any], Array]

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


def sum_by_picture(function: Callable[[Array], Any], stack: Any) -> Any:
    """Return the sum of ``function(tile)`` over each picture, as objects of shape (..., 1, 1, 1).

    `stack` is a Dask array (..., rows, columns, channels). Dask holds a picture's blocks until its
    sum is known, so of a large one they are an even sample.
    """
    import dask.array as da  # slow to import

    down, across, _ = stack.numblocks[-3:]
    held = np.prod([*stack.chunksize[:-3], *stack.shape[-3:]], dtype=float) * stack.dtype.itemsize
    wanted = down * across * _SAMPLED_BYTES / held
    rows = int(np.clip(max(np.sqrt(wanted), wanted / across), 1, down))
    for axis, count in [(-3, rows), (-2, int(np.clip(wanted / rows, 1, across)))]:
        drawn = ((np.arange(count) + 0.5) * stack.numblocks[axis] / count).astype(int)
        stack = stack.blocks[(slice(None),) * (stack.ndim + axis) + (drawn.tolist(),)]
    nothing = np.empty((0,) * stack.ndim, object)
    terms = stack.map_blocks(
        partial(_each_picture, function), chunks=(*stack.chunks[:-3], 1, 1, 1), meta=nothing
    )
    axes = stack.ndim - 3, stack.ndim - 2
    return da.reduction(terms, np.sum, np.sum, axes, keepdims=True, dtype=object, meta=nothing)


def _each_picture(function: Callable[[Array], Any], block: Array) -> Array:
    terms = np.empty((*block.shape[:-3], 1, 1, 1), object)
    for index in np.ndindex(block.shape[:-3]):
        terms[index] = function(block[index])
    return terms


def map_tiles(
    function: _TileFunction, stack: Any, arguments: Any, reach: int, shape: tuple[int, int]
) -> Any:
    """Lazily enlarge each picture of a Dask array (..., rows, columns, channels) to `shape`.

    The `function` looks at most `reach` pixels away. It takes a tile, that tile's region, the
    region of the enlargement to return, and its picture's entry in `arguments`, which is None or
    comes from `sum_by_picture`.
    """
    import dask.array as da  # slow to import

    axes, spans, depths = (stack.ndim - 3, stack.ndim - 2), [], {}
    for axis, large in zip(axes, shape, strict=True):
        small, depth = stack.shape[axis], max(reach, 1)
        sides = da.overlap.ensure_minimum_chunksize(min(depth, small), stack.chunks[axis])
        stack, depths[axis] = stack.rechunk({axis: sides}), depth if sides[1:] else 0
        spans.append(
            [
                (
                    slice(max(start - depth, 0), min(stop + depth, small)),
                    slice(start * large // small, stop * large // small),
                )
                for start, stop in pairwise(np.cumsum([0, *sides]).tolist())
            ]
        )
    chunks = [tuple(span.stop - span.start for _, span in line) for line in spans]
    return da.overlap.overlap(stack, depths, "none").map_blocks(
        _enlarge_block,
        _as_one_task(partial(_enlarge_pictures, function, spans)),
        arguments,
        chunks=(*stack.chunks[:-3], *chunks, stack.chunks[-1]),
        meta=np.empty((0,) * stack.ndim, stack.dtype),
    )


def _enlarge_block(
    block: Array, function: Callable[..., Array], arguments: Any, block_id: Any = None
) -> Array:
    return function(block, arguments, *block_id[-3:-1])


def _enlarge_pictures(
    function: _TileFunction,
    spans: list[list[tuple[slice, slice]]],
    block: Array,
    arguments: Array | None,
    down: int,
    across: int,
) -> Array:
    held, region = zip(spans[0][down], spans[1][across], strict=True)
    large = [
        function(block[index], held, region, None if arguments is None else arguments[index].item())
        for index in np.ndindex(block.shape[:-3])
    ]
    sides = (span.stop - span.start for span in region)
    return np.array(large, block.dtype).reshape(*block.shape[:-3], *sides, block.shape[-1])


def _as_one_task(function: Callable[..., Array]) -> Any:
    """Wrap the function as one task, so that a worker receives its model once, not per block."""
    return delayed(function, pure=False, traverse=False)


def _apply(block: Array, function: Callable[..., Array]) -> Array:
    return function(block)
