"""Enlarging pictures of any sample type with a model of luma, tile by tile."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from mi_dask.numeric import Array, white_of
from mi_dask.superres import loops
from mi_dask.superres.bands import Bands, bled
from mi_dask.superres.canvas import cubic_filter
from mi_dask.superres.luma import BLACK, LUMA, SPAN
from mi_dask.superres.tiles import Tile, even_tiles


class Model(Protocol):
    @property
    def scale(self) -> int: ...

    @property
    def reach(self) -> int:
        """Small pixels beyond which an input has no effect on an output."""

    def enlarge(self, small: Array) -> Array:
        """Luma from 0 to 1."""


def enlarge_picture(model: Model, picture: Array, bands: Bands, rows: slice, threads: int) -> Array:
    """Some `rows` of a picture (rows, columns, channels), enlarged.

    The model restores luma. Colour and opacity, in which the eye sees less, are interpolated.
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
    if bands.no_data is None:
        return _enlarge_bands(model, tile.astype(np.float32), bands, tile.dtype)
    holes = bands.holes_in(tile)
    filled = bled(np.where(holes, 0, tile).astype(np.float32), (~holes).astype(np.float32))
    large = _enlarge_bands(model, filled, bands, tile.dtype)
    if (mistaken := large == bands.no_data).any() and tile.dtype.kind != "f":
        large[mistaken] = bands.no_data + (-1 if bands.no_data > 0 else 1)
    if holes.any():
        large[holes.repeat(model.scale, axis=0).repeat(model.scale, axis=1)] = bands.no_data
    return large


def _enlarge_bands(model: Model, values: Array, bands: Bands, dtype: np.dtype[Any]) -> Array:
    white, colours, others = white_of(dtype), *np.split(values, [bands.colours], axis=2)
    if bands.has_alpha:
        colours = bled(colours, np.maximum(others, 0))
    luma, detail = _detail(model, colours, white)
    parts = [_paint(colours, luma, detail, dtype)]
    if bands.has_alpha:
        parts.append(_paint(others, 0 * luma, 0 * detail, dtype).clip(0, white))
    else:
        for band in np.moveaxis(others, 2, 0)[..., None]:
            parts.append(_paint(band, *_detail(model, band, white), dtype))
    return np.dstack(parts) if parts[1:] else parts[0]


def _detail(model: Model, colours: Array, white: int) -> tuple[Array, Array]:
    """Luma in the picture's units, small and enlarged."""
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
    limits = (-np.inf, np.inf, 0.0)
    if dtype.kind != "f":
        # The largest 32-bit integers would round up, and so wrap around.
        highest = float(np.nextafter(np.float32(np.iinfo(dtype).max + 1), np.float32(0)))
        limits = (float(np.iinfo(dtype).min), float(int(highest)), 0.5)
    scale = len(detail) // len(luma)
    loops.paint(*cubic_filter(values - luma[..., None], scale), detail, limits, large)
    return large
