"""Finding the range of an image file's samples, and which of its channels are colours."""

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.page import Page
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.listing import ImageFile
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import Extremes, Range, RangeRule, Shared


class Measurer:
    """Find the data ranges of one file's pages, and list them in `found`."""

    def __init__(
        self, rule: RangeRule, pages: Callable[[], Iterable[Page]], no_data: float | None = None
    ) -> None:
        """Prepare to measure `pages`. `no_data` marks holes if the file names no such value."""
        self._rule, self._pages, self._no_data = rule, pages, no_data
        self._pooled, self._measure = cache(self._pool), partial(_extremes, no_data=no_data)
        self.found: dict[str, None] = {}

    def bands(self, page: Page, bands: Bands | None = None) -> Bands:
        """Return the page's bands, or these in their place, with their ranges."""
        bands = bands or page.bands
        if bands.no_data is None:
            bands = bands._replace(no_data=self._no_data)
        if page.has_own_range:
            return bands
        # The dark planes of a stack stay dark, unless only their contrast matters.
        is_pooled = self._rule == "usual" or isinstance(self._rule, Shared)
        extremes = self._pooled(page.dtype, page.channels) if is_pooled else self._measure(page)
        bands = bands.measured(extremes, self._rule)
        self.found |= dict.fromkeys(map(str, bands.ranges))
        return bands

    def _pool(self, dtype: np.dtype[Any], channels: int) -> Extremes:
        alike = (p for p in self._pages() if (p.dtype, p.channels) == (dtype, channels))
        return reduce(operator.add, map(self._measure, alike))


def extents_of(files: Sequence[ImageFile]) -> list[tuple[Range, np.dtype[Any]]]:
    """Return the extent and type of each first page, unless its type gives its range."""
    extents = []
    for file in files:
        with suppress(UnreadableError):  # it is named when it is read
            if not (page := next(pages_of(file.content()))).has_own_range:
                extents.append((_extremes(page).extent(slice(page.bands.colours)), page.dtype))
    return extents


def bands_to_restore(page: Page) -> Bands:
    """Return the page's bands, with red, green and blue apart unless they are colours."""
    if page.bands.colours == 3 and (page.holds_data or _has_unused_channel(page)):
        return page.bands._replace(colours=1)
    return page.bands


def _extremes(page: Page, no_data: float | None = None) -> Extremes:
    pixels = page.shape[0] * page.shape[1]
    bands = page.bands if no_data is None else page.bands._replace(no_data=no_data)
    return reduce(operator.add, (bands.extremes_of(one, pixels) for one in page.strips()))


def _has_unused_channel(page: Page) -> bool:
    """Return whether some of red, green and blue, but not all, are constant.

    Two stains saved as red and green leave blue constant, as no photograph does.
    """
    first = page.samples(slice(0, 1))
    if not (constant := (first == first[0, 0])[0, :, :3].all(axis=0)).any():
        return False
    for strip in page.strips():
        for channel in np.flatnonzero(constant):
            constant[channel] = (strip[..., channel] == first[0, 0, channel]).all()
        if not constant.any():
            return False
    return not constant.all()
