"""Image files as an eye sees them: pictures for features, and luma for training."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyvips

from mi_dask.errors import UnreadableError
from mi_dask.features.picture import LARGEST_SIDE
from mi_dask.inputs.images.measuring import Measurer
from mi_dask.inputs.images.page import ICC, Content, Page, decoding, with_metadata
from mi_dask.inputs.images.readers import pages_of, pictures_in, reduced_jpeg
from mi_dask.inputs.images.tiff_pages import looked_up
from mi_dask.numeric import Array, white_level
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.luma import BLACK, LUMA, SPAN
from mi_dask.pixels.ranges import LARGEST_SAMPLE, Range, RangeRule, type_range

_WILDEST = 1e6  # times the range
_FAINTEST = 0.9  # of white; a lighter shape would hardly show on white


class Viewed(NamedTuple):
    pixels: Array  # (rows, columns, 1 or 3) float32 sRGB, from 0 to 1
    shape: tuple[int, int]  # before it was reduced
    found: str | None  # its range, unless its type gives that


class Luma(NamedTuple):
    """This gives the luma of a page's colours, or one band of its data, from 0 to 1."""

    shape: tuple[int, int]
    levels: int | None  # steps between black and white, if samples are integers
    is_colour: bool
    found: str | None  # its range, unless its type gives that
    read: Callable[[slice], Array]


def picture_of(content: Content, rule: RangeRule = "usual") -> Viewed:
    """Return the first page in sRGB, no larger than features need.

    The rule `type` gives what models of format 1 saw, with white behind any transparency.
    """
    page = next(pages_of(content))
    shape, found = page.shape, None
    if page.format == "jpeg" and page.dtype == np.uint8 and max(shape) >= 2 * LARGEST_SIDE:
        shrink = min(1 << (max(shape) // LARGEST_SIDE).bit_length() - 1, 8, min(shape))
        page = reduced_jpeg(content, 1 << shrink.bit_length() - 1)
    with decoding():
        if rule != "type" and not page.has_own_range:
            page, found = _in_16_bits(page, rule)
        page = _displayed(page)
        image = page.image
        if page.is_inverted and image.format in ("uchar", "ushort"):
            image = image[0].invert().bandjoin(image[1:]) if image.bands > 1 else image.invert()
        white = white_level(page.dtype)
        if page.field(ICC) and image.format in ("uchar", "ushort"):
            with suppress(pyvips.Error):  # like a browser, ignore a profile that does not fit
                image = image.icc_transform("srgb", embedded=True, depth=white.bit_length())
        if page.bands.has_alpha:
            colours, alpha = image[:-1], image[-1]
            behind = white if rule == "type" else white * _backdrop(colours / white, alpha)
            image = (behind - (behind - colours) * alpha / white).cast(image.format)
        if (excess := max(image.width, image.height) / LARGEST_SIDE) > 1:
            factors = (min(excess, image.width), min(excess, image.height))
            image = image.reduce(*factors, kernel="linear", gap=2)
        pixels = image.numpy().reshape(image.height, image.width, -1) / white
    if image.format in ("float", "double") and not np.abs(pixels).max() < _WILDEST:
        raise UnreadableError("it holds NaN, infinity or values far from the range 0 to 1")
    return Viewed(np.clip(pixels, 0, None).astype(np.float32), shape, found)


def lumas_of(content: Content, rule: RangeRule = "usual") -> Iterator[Luma]:
    """Yield the luma of each page, followed by its bands of data."""
    measurer = Measurer(rule, partial(pages_of, content))
    for _, stored in pictures_in(content):
        is_legend = stored.bands.are_classes and stored.table is not None
        page = _displayed(stored) if is_legend else stored
        bands = measurer.bands(page)
        groups = bands.groups(page.channels)
        extents = bands.ranges or [type_range(page.dtype)] * len(groups)
        for group, extent in zip(groups, extents, strict=True):
            found = str(extent) if str(extent) in measurer.found else None
            yield _luma(page, bands, group, extent, found)


def _displayed(page: Page) -> Page:
    """Return the page as grey or RGB, with any alpha. Of bands of data, the first three show."""
    alpha = page.bands.alpha
    count = 3 if (page.channels if alpha is None else alpha) > 2 else 1
    is_plain = page.table is None and not page.bands.opaque
    if is_plain and page.channels == count + page.bands.has_alpha:
        return replace(page, bands=page.bands._replace(colours=count), decode=lambda: page.image)
    image, dtype = page.image[:count], page.dtype
    if page.table is not None:
        image, dtype = looked_up(page.image[0], page.table), np.dtype(np.uint8)
    if alpha is not None:
        opacity = page.image[alpha] * (white_level(dtype) / page.bands.opaque_in(page.dtype))
        image = image.bandjoin(opacity.cast(image.format))
    return _showing(page, with_metadata(image, {}), dtype)


def _in_16_bits(page: Page, rule: RangeRule) -> tuple[Page, str]:
    """Return what shows of a page, with its range stretched over 16 bits, and that range.

    Holes become black. Of two bands of data, the second shows as both green and blue.
    """
    bands, planes = Measurer(rule, lambda: [page]).bands(page), []
    shown = 3 if bands.colours == 3 else min(bands.alpha or page.channels, 3)
    for group, extent in zip(bands.groups(page.channels), bands.ranges, strict=True):
        if group.start < shown:
            values = page.image[group]
            known = values.abs() < LARGEST_SAMPLE
            if bands.no_data is not None and np.isfinite(bands.no_data):
                known &= values != float(np.array(bands.no_data).astype(page.dtype))
            exact = values.cast("double") if page.dtype.itemsize > 2 else values
            planes.append(known.ifthenelse((exact - extent.low) * (65535 / extent.span) + 0.5, 0))
    planes += planes[1:] if shown == 2 else []
    if bands.has_alpha:
        planes.append(page.image[bands.alpha] * (65535 / bands.opaque_in(page.dtype)))
    image = planes[0].bandjoin(planes[1:]) if planes[1:] else planes[0]
    image = with_metadata(image.clamp(min=0, max=65535).cast("ushort"), {ICC: page.field(ICC)})
    return _showing(page, image, np.dtype(np.uint16)), str(bands.ranges[0])


def _showing(page: Page, image: Any, dtype: np.dtype[Any]) -> Page:
    """Return a page of this grey or RGB image, which was made from the given page's."""
    decode = partial(lambda _: image, page)  # whose pixels may lie in its temporary file
    bands = Bands.usual(image.bands)
    return replace(page, channels=image.bands, dtype=dtype, bands=bands, decode=decode, table=None)


def _backdrop(colours: Any, alpha: Any) -> int:
    """Return 1 for white behind the transparency, or 0 for black behind a nearly white shape."""
    return int((colours * alpha).avg() <= _FAINTEST * alpha.avg())


def _luma(page: Page, bands: Bands, group: slice, extent: Range, found: str | None) -> Luma:
    """Return BT.601 luma on the studio range, rounded to the levels. Grey stays as it is."""
    levels = None if page.dtype.kind == "f" else max(round(extent.span), 1)
    behind = None
    if bands.alpha is not None and group.start < bands.alpha:
        with decoding():
            colours = (page.image[group] - extent.low) / extent.span
            behind = _backdrop(colours, page.image[bands.alpha])

    def read(rows: slice) -> Array:
        samples = page.samples(rows)
        values = (samples[..., group].astype(np.float64) - extent.low) / extent.span
        if (holes := bands.holes_in(samples[..., group])) is not None:
            values = _filled(values, np.asarray(holes.all(2) | ~np.isfinite(values).all(2)))
        values = values.clip(-_WILDEST, _WILDEST)
        if page.is_inverted:
            values = 1 - values
        if behind is not None:
            opacity = samples[..., bands.alpha, None] / bands.opaque_in(page.dtype)
            values = behind - (behind - values) * opacity
        luma = values[..., 0] if values.shape[2] == 1 else values @ (SPAN * LUMA) + BLACK
        if levels:
            luma = np.floor(luma * levels + 0.5) / levels
        return np.asarray(luma, np.float32)

    return Luma(page.shape, levels, group.stop - group.start == 3, found, read)


def _filled(values: Array, holes: Array) -> Array:
    """Give each hole the values of the nearest pixel that has some."""
    from scipy import ndimage  # slow to import, and most pictures have no holes

    if holes.all():
        return np.zeros_like(values)
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return np.asarray(values[*nearest])
