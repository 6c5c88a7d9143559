"""Tiled enlargement of images of any sample type, by a model of luma or of colours."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import numpy as np

from mi_dask.numeric import Array, white_level
from mi_dask.pixels.bands import Bands, bleed_colours
from mi_dask.pixels.luma import BLACK, LUMA, SPAN
from mi_dask.pixels.ranges import Range, type_range
from mi_dask.superres.methods.cascade import loops
from mi_dask.superres.methods.cascade.canvas import cubic_filter
from mi_dask.superres.methods.resample import CUBIC, LANCZOS
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.methods.tiles import Region, whole, within
from mi_dask.superres.methods.zoom import Model, Zoom

_LARGEST_VALUE = 1e6  # times the range; the compiled loops square their values in float32


def enlarge_picture(model: Model, picture: Array, bands: Bands, rows: slice, threads: int) -> Array:
    """Enlarge some `rows` of a picture (height, width, channels) by the model's own scale.

    The result is (rows * scale, width * scale, channels).
    """
    height, width, _ = picture.shape
    zoom = Zoom((model,), Stretch.of((height, width), model.scale))
    region = zoom.stretch.rows(slice(rows.start * model.scale, rows.stop * model.scale))
    return enlarge_region(zoom, picture, whole((height, width)), bands, region, threads)


def enlarge_region(
    zoom: Zoom, samples: Array, held: Region, bands: Bands, region: Region, threads: int
) -> Array:
    """Return a `region` of an enlarged picture, in the picture's sample type.

    `samples` (rows, columns, channels) are the `held` region of the picture, which must include
    ``zoom.source(region, bands.reach)``. A model restores luma, and each band of data by itself.
    Colour and opacity, in which the eye sees less, are interpolated.
    """
    if bands.are_classes or not zoom.models:
        return _nearest(zoom.stretch, samples, held, region)
    shape = (span.stop - span.start for span in region)
    large = np.empty((*shape, samples.shape[2]), samples.dtype)

    def fill(tile: Region) -> None:
        source = zoom.source(tile, bands.reach)
        small = samples[within(source, held)]
        large[within(tile, region)] = _enlarge_tile(zoom, small, source, bands, tile)

    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(fill, zoom.tiles(region, threads)))
    return large


def _scaled(region: Region, scale: int) -> Region:
    rows, columns = (slice(span.start * scale, span.stop * scale) for span in region)
    return rows, columns


def _enlarge_tile(zoom: Zoom, tile: Array, held: Region, bands: Bands, region: Region) -> Array:
    holes = bands.holes_in(tile) if bands.no_data is not None else None
    known = tile if holes is None else np.where(holes, 0, tile)
    groups, parts = bands.groups(tile.shape[2]), {}
    opacity = None
    if bands.alpha is not None:
        opacity = np.maximum(known[..., bands.alpha, None], 0).astype(np.float32)
        smooth = _interpolate(zoom, opacity, held, region).clip(0, bands.opaque_in(tile.dtype))
        parts[bands.alpha] = cast_samples(smooth, tile.dtype)
    for group, extent in zip(groups, bands.ranges or repeat(type_range(tile.dtype)), strict=False):
        values = _above_black(known[..., group], extent)
        if holes is not None:
            values = np.where(
                holes[..., group], bleed_colours(values, 1.0 - holes[..., group]), values
            )
        if opacity is not None and group.start < bands.alpha:
            values = bleed_colours(values, opacity)
        values = values.astype(np.float32, copy=False)
        parts[group.start] = _restore(zoom, values, held, region, extent, tile.dtype)
    large = np.dstack([parts[first] for first in sorted(parts)]) if len(parts) > 1 else parts[0]

    if bands.no_data is not None and tile.dtype.kind != "f":
        mistaken = large == bands.no_data
        if mistaken.any():  # or else the value may not even fit the type
            large[mistaken] = bands.no_data + (-1 if bands.no_data > 0 else 1)
    if holes is not None:
        marks, hidden = (_nearest(zoom.stretch, one, held, region) for one in (tile, holes))
        np.copyto(large, marks, where=hidden)
    return large


def _nearest(stretch: Stretch, samples: Array, held: Region, region: Region) -> Array:
    rows, columns = stretch.nearest(region)
    return np.asarray(samples[rows - held[0].start].take(columns - held[1].start, axis=1))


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


def _restore(
    zoom: Zoom, values: Array, held: Region, region: Region, extent: Range, dtype: np.dtype[Any]
) -> Array:
    """Enlarge grey or RGB `values` from `_above_black`, and give them their unit again."""
    white, first = extent.span if _is_narrow(dtype) else 1, zoom.models[0]
    if zoom.is_one_pass and _is_narrow(dtype) and not _takes_colours(first, values):
        luma, detail = _enlarge_luma(first, values, white)  # and round while painting, for speed
        if extent.low:
            detail += np.float32(extent.low)
        return _paint(values, luma, detail, dtype)[within(region, _scaled(held, first.scale))]
    for model, needed in zip(zoom.models, zoom.needs(region)[1:], strict=True):
        values = _one_pass(model, values, white)[within(needed, _scaled(held, model.scale))]
        held = needed
    if zoom.shrinks:
        values = LANCZOS.resample(values, held, zoom.shapes[-1], zoom.stretch.large, region)
    large = values.astype(np.result_type(dtype, np.float32), copy=False)
    large *= extent.span / white
    large += extent.low
    return cast_samples(large, dtype)


def _takes_colours(model: Model, values: Array) -> bool:
    return values.shape[2] == 3 and hasattr(model, "enlarge_rgb")


def _one_pass(model: Any, values: Array, white: float) -> Array:
    if _takes_colours(model, values):
        return np.asarray(model.enlarge_rgb(values / np.float32(white)) * np.float32(white))
    return _paint(values, *_enlarge_luma(model, values, white), np.dtype(np.float32))


def _interpolate(zoom: Zoom, values: Array, held: Region, region: Region) -> Array:
    if not zoom.is_one_pass:
        return CUBIC.resample(values, held, *zoom.stretch, region)
    (height, width, _), scale = values.shape, zoom.models[0].scale
    flat = np.zeros((height * scale, width * scale), np.float32)
    large = _paint(values, flat[:height, :width], flat, flat.dtype)
    return large[within(region, _scaled(held, scale))]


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
