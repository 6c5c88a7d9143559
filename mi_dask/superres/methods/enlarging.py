"""Tiled enlargement of images of any sample type, by a model of luma or of colours."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any, Protocol

import numpy as np

from mi_dask.numeric import Array, white_level
from mi_dask.pixels.bands import Bands, bleed_colours
from mi_dask.pixels.luma import BLACK, LUMA, SPAN
from mi_dask.pixels.ranges import Range, type_range
from mi_dask.superres.methods.cascade import loops
from mi_dask.superres.methods.cascade.canvas import cubic_filter
from mi_dask.superres.methods.tiles import Tile, even_tiles

_LARGEST_VALUE = 1e6  # times the range; the compiled loops square their values in float32


class Model(Protocol):
    """Every method of super-resolution provides this interface.

    A model that restores colour also has `enlarge_rgb`, which is like `enlarge` but takes and
    returns float32 of shape (height, width, 3).
    """

    @property
    def scale(self) -> int: ...

    @property
    def reach(self) -> int:
        """Return the radius of the receptive field, in small pixels."""

    def enlarge(self, small: Array) -> Array:
        """Enlarge (height, width) luma from 0 to 1, to (height * scale, width * scale)."""


def enlarge_picture(model: Model, picture: Array, bands: Bands, rows: slice, threads: int) -> Array:
    """Enlarge some `rows` of a picture (height, width, channels), keeping its sample type.

    The model restores luma, and each band of data by itself. Colour and opacity, in which the
    eye sees less, are interpolated. The result is (rows * scale, width * scale, channels).
    """
    height, width, channels = picture.shape
    scale = model.scale
    large = np.empty(((rows.stop - rows.start) * scale, width * scale, channels), picture.dtype)

    def fill(tile: Tile) -> None:
        down, across = tile.inner
        place = slice(down.start - rows.start, down.stop - rows.start), across
        whole = _enlarge_tile(model, picture[tile.outer], bands)
        large[_scaled(place, scale)] = whole[_scaled(tile.inner_of_outer, scale)]

    tiles = even_tiles((height, width), rows, model.reach + bands.reach, threads)
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(fill, tiles))
    return large


def _scaled(region: tuple[slice, slice], scale: int) -> tuple[slice, ...]:
    return tuple(slice(span.start * scale, span.stop * scale) for span in region)


def _enlarge_tile(model: Model, tile: Array, bands: Bands) -> Array:
    if bands.are_classes:
        return _repeated(tile, model.scale)
    holes = bands.holes_in(tile) if bands.no_data is not None else None
    known = tile if holes is None else np.where(holes, 0, tile)
    groups, parts = bands.groups(tile.shape[2]), {}
    opacity = None
    if bands.alpha is not None:
        opacity = np.maximum(known[..., bands.alpha, None], 0).astype(np.float32)
        parts[bands.alpha] = _interpolate_alpha(opacity, model.scale, bands, tile.dtype)
    for group, extent in zip(groups, bands.ranges or repeat(type_range(tile.dtype)), strict=False):
        values = _above_black(known[..., group], extent)
        if holes is not None:
            values = np.where(
                holes[..., group], bleed_colours(values, 1.0 - holes[..., group]), values
            )
        if opacity is not None and group.start < bands.alpha:
            values = bleed_colours(values, opacity)
        parts[group.start] = _restore(
            model, values.astype(np.float32, copy=False), extent, tile.dtype
        )
    large = np.dstack([parts[first] for first in sorted(parts)]) if len(parts) > 1 else parts[0]

    if bands.no_data is not None and tile.dtype.kind != "f":
        mistaken = large == bands.no_data
        if mistaken.any():  # or else the value may not even fit the type
            large[mistaken] = bands.no_data + (-1 if bands.no_data > 0 else 1)
    if holes is not None:
        np.copyto(large, _repeated(tile, model.scale), where=_repeated(holes, model.scale))
    return large


def _repeated(samples: Array, scale: int) -> Array:
    return samples.repeat(scale, axis=0).repeat(scale, axis=1)


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    """Return whether float32 holds such samples in their own unit. Others are rescaled."""
    return dtype.kind == "u" and dtype.itemsize <= 2


def _above_black(samples: Array, extent: Range) -> Array:
    values = samples.astype(np.result_type(samples, np.float32))
    if extent.low:
        values -= extent.low
    if not _is_narrow(samples.dtype):
        with np.errstate(over="ignore"):
            values /= extent.span
        values.clip(-_LARGEST_VALUE, _LARGEST_VALUE, out=values)
    return values


def _restore(model: Model, values: Array, extent: Range, dtype: np.dtype[Any]) -> Array:
    """Enlarge grey or RGB `values` from `_above_black`, and give them their unit again."""
    white = extent.span if _is_narrow(dtype) else 1
    if values.shape[2] == 3 and hasattr(model, "enlarge_rgb"):
        large = model.enlarge_rgb(values / np.float32(white)) * np.float32(white)
    elif _is_narrow(dtype):
        luma, detail = _enlarge_luma(model, values, white)
        if extent.low:
            detail += np.float32(extent.low)
        return _paint(values, luma, detail, dtype)
    else:
        large = _paint(values, *_enlarge_luma(model, values, white), np.dtype(np.float32))
    large = large.astype(np.result_type(dtype, np.float32), copy=False)
    large *= extent.span / white
    large += extent.low
    return cast_samples(large, dtype)


def _interpolate_alpha(opacity: Array, scale: int, bands: Bands, dtype: np.dtype[Any]) -> Array:
    height, width, _ = opacity.shape
    flat = np.zeros((height * scale, width * scale), np.float32)
    large = _paint(opacity, flat[:height, :width], flat, flat.dtype)
    return cast_samples(large.clip(0, bands.opaque_in(dtype)), dtype)


def cast_samples(values: Array, dtype: np.dtype[Any]) -> Array:
    """Round and clip `values` to the sample type `dtype`."""
    if dtype.kind == "f":
        largest = np.finfo(dtype).max
        values = values.clip(-largest, largest) if dtype != values.dtype else values
        return values.astype(dtype, copy=False)
    # The largest wide integers would round up, and so wrap around.
    highest = np.nextafter(values.dtype.type(np.iinfo(dtype).max + 1), 0)
    return np.asarray(np.rint(values).clip(np.iinfo(dtype).min, highest).astype(dtype))


def _enlarge_luma(model: Model, colours: Array, white: float) -> tuple[Array, Array]:
    """Return the small and the enlarged luma, in the picture's units."""
    if colours.shape[2] == 1:
        luma, black, gain = colours[..., 0], 0.0, 1 / white
    else:
        # Not a matrix product, whose rounding could depend on a pixel's place in its tile.
        red, green, blue = LUMA.astype(np.float32)
        luma = red * colours[..., 0] + green * colours[..., 1] + blue * colours[..., 2]
        black, gain = BLACK, SPAN / white
    large = model.enlarge(luma * np.float32(gain) + np.float32(black))
    large -= np.float32(black)
    large /= np.float32(gain)
    return luma, large


def _paint(values: Array, luma: Array, detail: Array, dtype: np.dtype[Any]) -> Array:
    large = np.empty((*detail.shape, values.shape[2]), dtype)
    limits = (-np.inf, np.inf, 0.0) if dtype.kind == "f" else (0.0, float(white_level(dtype)), 0.5)
    scale = len(detail) // len(luma)
    loops.paint(*cubic_filter(values - luma[..., None], scale), detail, limits, large)
    return large
