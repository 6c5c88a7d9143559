"""Finding the range of an image file's samples, and which of its channels are colours."""

import operator
from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any

import numpy as np

from mi_dask.io.page import Page
from mi_dask.ranges import Extremes, RangeRule
from mi_dask.superres.bands import Bands


class Measurer:
    """Gives the pages of one file their ranges, and keeps those that it `found`."""

    def __init__(self, rule: RangeRule, pages: Callable[[], Iterable[Page]]) -> None:
        self._rule, self._pages = rule, pages
        self._pooled = cache(self._pool)
        self.found: dict[str, None] = {}

    def bands(self, page: Page, bands: Bands | None = None) -> Bands:
        """Return the page's bands, or these in their place, with their ranges."""
        bands = bands or page.bands
        if page.has_own_range:
            return bands
        # The dark planes of a stack stay dark, unless only their contrast matters.
        is_pooled = self._rule == "usual"
        extremes = self._pooled(page.dtype, page.channels) if is_pooled else _extremes(page)
        bands = bands.measured(extremes, self._rule)
        self.found |= dict.fromkeys(map(str, bands.ranges))
        return bands

    def _pool(self, dtype: np.dtype[Any], channels: int) -> Extremes:
        alike = (p for p in self._pages() if (p.dtype, p.channels) == (dtype, channels))
        return reduce(operator.add, map(_extremes, alike))


def bands_to_restore(page: Page) -> Bands:
    """Return the page's bands, with red, green and blue apart unless they are colours."""
    if page.bands.colours == 3 and (page.holds_data or _has_unused_channel(page)):
        return page.bands._replace(colours=1)
    return page.bands


def _extremes(page: Page) -> Extremes:
    pixels = page.shape[0] * page.shape[1]
    return reduce(operator.add, (page.bands.extremes_of(one, pixels) for one in page.strips()))


def _has_unused_channel(page: Page) -> bool:
    """Two stains saved as red and green leave blue constant, as no photograph does."""
    first = page.samples(slice(0, 1))
    if not (constant := (first == first[0, 0])[0, :, :3].all(axis=0)).any():
        return False
    for strip in page.strips():
        for channel in np.flatnonzero(constant):
            constant[channel] = (strip[..., channel] == first[0, 0, channel]).all()
        if not constant.any():
            return False
    return not constant.all()
