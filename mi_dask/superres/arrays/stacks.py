"""Enlarging a stack of pictures, (..., rows, columns, channels), one picture at a time."""

from functools import partial
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from mi_dask.blockwise.lazy import map_tiles, sum_by_picture
from mi_dask.numeric import Array
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import Range, RangeRule, type_range
from mi_dask.superres.methods.enlarging import cast_samples, enlarge_region
from mi_dask.superres.methods.tiles import Region, whole
from mi_dask.superres.methods.zoom import Zoom


def enlarge_stack(zoom: Zoom, stack: Any, bands: Bands, rule: RangeRule, threads: int) -> Any:
    """Enlarge a NumPy, masked or Dask array into one of the same kind."""
    if is_dask_collection(stack):
        return _enlarge_lazily(zoom, stack, bands, rule)
    if isinstance(stack, np.ma.MaskedArray):
        return _enlarge_masked(zoom, stack, bands, rule, threads)
    if stack.ndim == 3:
        held, region = map(whole, zoom.stretch)
        return _enlarge(zoom, threads, stack, held, region, _measured(bands, rule, stack))
    large = np.empty((*stack.shape[:-3], *zoom.stretch.large, stack.shape[-1]), stack.dtype)
    for index in np.ndindex(stack.shape[:-3]):
        large[index] = enlarge_stack(zoom, stack[index], bands, rule, threads)
    return large


def _measured(bands: Bands, rule: RangeRule, picture: Array) -> Bands:
    if rule == "type" and picture.dtype.kind != "f":
        return bands
    return bands.measured(bands.extremes_of(picture, picture[..., 0].size), rule)


def _enlarge_lazily(zoom: Zoom, stack: Any, bands: Bands, rule: RangeRule) -> Any:
    stack, (height, width) = stack.rechunk({stack.ndim - 1: -1}), zoom.stretch.small
    if stack.dtype.kind == "f" and bands.no_data is None:  # whether it has holes is not known yet
        bands = bands._replace(no_data=np.nan)
    extremes = None
    if rule != "type" and not isinstance(rule, Range):
        extremes = sum_by_picture(partial(bands.extremes_of, pixels=height * width), stack)
    else:
        bands = _measured(bands, rule, np.zeros((1, 1, stack.shape[-1]), stack.dtype))

    def enlarge(tile: Array, held: Region, region: Region, found: Any) -> Array:
        return _enlarge(
            zoom, 1, tile, held, region, bands.measured(found, rule) if found else bands
        )

    return map_tiles(enlarge, stack, extremes, zoom.reach + bands.reach, zoom.stretch.large)


def _enlarge_masked(zoom: Zoom, stack: Any, bands: Bands, rule: RangeRule, threads: int) -> Array:
    """Enlarge floats in which NaN stands for the mask."""
    values, dtype = np.where(np.ma.getmaskarray(stack), np.nan, stack.data), stack.dtype
    bands = bands._replace(opaque=bands.opaque_in(dtype))
    rule = type_range(dtype) if rule == "type" else rule
    large = np.ma.masked_invalid(enlarge_stack(zoom, values, bands, rule, threads), copy=False)
    return np.ma.array(cast_samples(large.filled(0), dtype), mask=large.mask)


def _enlarge(
    zoom: Zoom, threads: int, samples: Array, held: Region, region: Region, bands: Bands
) -> Array:
    native = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    large = enlarge_region(zoom, native, held, bands, region, threads)
    return large.astype(samples.dtype, copy=False)
