"""Enlarging pictures of any sample type with a model of luma, tile by tile."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from mi_dask.numeric import Array, white_of
from mi_dask.superres import loops
from mi_dask.superres.canvas import cubic_filter
from mi_dask.superres.luma import BLACK, LUMA, SPAN
from mi_dask.superres.tiles import Tile, even_tiles

BLEED = 8  # pixels that visible colour spreads under transparency

_FAINT = 0.25  # of the opacity nearby; the colour of fainter pixels is not trusted


class Model(Protocol):
    @property
    def scale(self) -> int: ...

    @property
    def reach(self) -> int:
        """Small pixels beyond which an input has no effect on an output."""

    def enlarge(self, small: Array) -> Array:
        """Luma from 0 to 1."""


def enlarge_picture(
    model: Model, picture: Array, has_alpha: bool, rows: slice, threads: int
) -> Array:
    """Some `rows` of a picture (rows, columns, channels), enlarged.

    The model restores luma. Colour and opacity, in which the eye sees less, are interpolated.
    """
    height, width, channels = picture.shape
    scale = model.scale
    large = np.empty(((rows.stop - rows.start) * scale, width * scale, channels), picture.dtype)

    def fill(tile: Tile) -> None:
        down, across = tile.inner
        place = slice(down.start - rows.start, down.stop - rows.start), across
        whole = _enlarge_tile(model, picture[tile.outer], has_alpha)
        large[_scaled(place, scale)] = whole[_scaled(tile.inner_of_outer, scale)]

    tiles = even_tiles((height, width), rows, model.reach + BLEED * has_alpha, threads)
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(fill, tiles))
    return large


def _scaled(region: tuple[slice, slice], scale: int) -> tuple[slice, ...]:
    return tuple(slice(span.start * scale, span.stop * scale) for span in region)


def _enlarge_tile(model: Model, tile: Array, has_alpha: bool) -> Array:
    white, values = white_of(tile.dtype), tile.astype(np.float32)
    if tile.shape[2] % 2:
        return _paint(values, *_detail(model, values, white), tile.dtype)
    if not has_alpha:
        parts = tile[..., :-1], tile[..., -1:]
        return np.dstack([_enlarge_tile(model, part, False) for part in parts])
    colours, opacity = _bled(values[..., :-1], np.maximum(values[..., -1:], 0)), values[..., -1:]
    luma, detail = _detail(model, colours, white)
    visible = _paint(colours, luma, detail, tile.dtype)
    cover = _paint(opacity, np.zeros_like(luma), np.zeros_like(detail), tile.dtype)
    return np.dstack([visible, np.clip(cover, 0, white)])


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


def _bled(colours: Array, opacity: Array) -> Array:
    """Colours in which what transparency hides is replaced by what is visible nearby."""
    from scipy import ndimage  # slow to import, and most pictures are opaque

    near = ndimage.maximum_filter(opacity, (5, 5, 1))
    trust = np.minimum(opacity / np.maximum(_FAINT * near, 1e-30), 1)
    spread = np.dstack([colours * opacity, opacity])
    for axis in (0, 1):  # falling steeply, so that the nearest visible pixels decide
        falloff = 0.1 ** np.abs(np.arange(-BLEED, BLEED + 1))
        spread = ndimage.convolve1d(spread, falloff, axis, mode="constant")
    nearby = spread[..., :-1] / np.maximum(spread[..., -1:], 1e-30)
    return np.asarray(trust * colours + (1 - trust) * nearby)
