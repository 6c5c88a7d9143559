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
from mi_dask.io.images import pages_of, reduced_jpeg
from mi_dask.io.measuring import Measurer
from mi_dask.io.page import ICC, Content, Page, decoding, with_metadata
from mi_dask.io.tiff_pages import looked_up
from mi_dask.numeric import Array, white_of
from mi_dask.ranges import LARGEST_SAMPLE, Range, RangeRule, type_range
from mi_dask.superres.bands import Bands
from mi_dask.superres.luma import BLACK, LUMA, SPAN

_WILDEST = 1e6  # times the range
_FAINTEST = 0.9  # of white; a lighter shape would hardly show on white


class Viewed(NamedTuple):
    pixels: Array  # (rows, columns, 1 or 3) float32 sRGB, from 0 to 1
    shape: tuple[int, int]  # before it was reduced
    found: str | None  # its range, unless its type gives that


class Luma(NamedTuple):
    """The luma of a page's colours, or one band of its data, from 0 to 1."""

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
    if page.format == "jpeg" and max(shape) >= 2 * LARGEST_SIDE:
        fraction = min(1 << (max(shape) // LARGEST_SIDE).bit_length() - 1, 8, min(shape))
        page = reduced_jpeg(content, 1 << fraction.bit_length() - 1)
    with decoding():
        page = _displayed(page)
        image = page.image
        if rule != "type" and not page.has_own_range:
            measurer = Measurer(rule, lambda: [page])
            image = _in_16_bits(page, measurer.bands(page).ranges[0])
            found = next(iter(measurer.found))
        if page.is_inverted and image.format in ("uchar", "ushort"):
            image = image[0].invert().bandjoin(image[1:]) if image.bands > 1 else image.invert()
        white = {"uchar": 255, "ushort": 65535}.get(image.format) or white_of(page.dtype)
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
    for stored in pages_of(content):
        page = _displayed(stored) if stored.bands.are_classes else stored
        bands = measurer.bands(page)
        groups = bands.groups(page.channels)
        extents = bands.ranges or [type_range(page.dtype)] * len(groups)
        for group, extent in zip(groups, extents, strict=True):
            levels = None if page.dtype.kind == "f" else max(round(extent.span), 1)
            behind = None
            if bands.alpha is not None and group.start < bands.alpha:
                with decoding():
                    values = (page.image[group] - extent.low) / extent.span
                    behind = _backdrop(values, page.image[bands.alpha])
            found = str(extent) if str(extent) in measurer.found else None
            read = partial(_luma, page, bands, group, extent, behind, levels)
            yield Luma(page.shape, levels, group.stop - group.start == 3, found, read)


def _displayed(page: Page) -> Page:
    """Return the page as grey or RGB, with any alpha. Of bands of data, the first three show."""
    alpha = page.bands.alpha
    count = 3 if (page.channels if alpha is None else alpha) > 2 else 1
    if page.table is None and page.channels == count + page.bands.has_alpha:
        return replace(page, bands=page.bands._replace(colours=count), decode=lambda: page.image)
    image, dtype, no_data = page.image[:count], page.dtype, page.bands.no_data
    if page.table is not None:
        image, dtype, no_data = looked_up(page.image[0], page.table), np.dtype(np.uint8), None
    bands = Bands(image.bands, None if alpha is None else image.bands, no_data)
    if alpha is not None:
        opacity = page.image[alpha] * (white_of(dtype) / white_of(page.dtype))
        image = image.bandjoin(opacity.cast(image.format))
    image = with_metadata(image, {})
    # The page stays referenced, since its pixels may lie in a temporary file.
    decode = partial(lambda _: image, page)
    return replace(page, channels=image.bands, dtype=dtype, bands=bands, decode=decode, table=None)


def _in_16_bits(page: Page, extent: Range) -> Any:
    """Return a displayed page with that range stretched over 16 bits. Holes become black."""
    colours = page.image[: page.bands.colours]
    known = colours.abs() < LARGEST_SAMPLE
    if page.bands.no_data is not None and np.isfinite(page.bands.no_data):
        known &= colours != page.bands.no_data
    exact = colours.cast("double") if page.dtype.itemsize > 2 else colours
    image = known.ifthenelse(((exact - extent.low) * (65535 / extent.span) + 0.5), 0)
    if page.bands.has_alpha:
        image = image.bandjoin(page.image[-1] * (65535 / white_of(page.dtype)))
    return with_metadata(image.clamp(min=0, max=65535).cast("ushort"), {ICC: page.field(ICC)})


def _backdrop(colours: Any, alpha: Any) -> int:
    """Return 1 for white behind the transparency, or 0 for black behind a nearly white shape."""
    return int((colours * alpha).avg() <= _FAINTEST * alpha.avg())


def _luma(
    page: Page,
    bands: Bands,
    group: slice,
    extent: Range,
    behind: int | None,
    levels: int | None,
    rows: slice,
) -> Array:
    """Return BT.601 luma on the studio range, rounded to the levels. Grey stays as it is."""
    samples = page.samples(rows)
    values = (samples[..., group].astype(np.float64) - extent.low) / extent.span
    if (holes := bands.holes_in(samples[..., group])) is not None:
        values = _filled(values, np.asarray(holes.all(2) | ~np.isfinite(values).all(2)))
    values = values.clip(-_WILDEST, _WILDEST)
    if page.is_inverted:
        values = 1 - values
    if behind is not None:
        opacity = samples[..., bands.alpha, None] / white_of(page.dtype)
        values = behind - (behind - values) * opacity
    luma = values[..., 0] if values.shape[2] == 1 else values @ (SPAN * LUMA) + BLACK
    if levels:
        luma = np.floor(luma * levels + 0.5) / levels
    return np.asarray(luma, np.float32)


def _filled(values: Array, holes: Array) -> Array:
    """Give each hole the values of the nearest pixel that has some."""
    from scipy import ndimage  # slow to import, and most pictures have no holes

    if holes.all():
        return np.zeros_like(values)
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return np.asarray(values[*nearest])
