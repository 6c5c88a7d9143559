"""The meaning of an image's channels, and the filling of its transparent or missing pixels."""

from typing import Any, NamedTuple

import numpy as np

from mi_dask.numeric import Array, white_level
from mi_dask.pixels.ranges import LARGEST_SAMPLE, Extremes, Range, RangeRule

_BLEED = 8  # pixels that visible colour spreads under transparency
_FAINT = 0.25  # of the opacity nearby; the colour of fainter pixels is not trusted


class Bands(NamedTuple):
    """Bands say what an image's channels mean.

    Grey or RGB comes first. Each other channel is alpha, or holds data of its own.
    """

    colours: int
    alpha: int | None = None  # its channel; it covers those before it
    no_data: float | None = None  # marks a hole, as NaN and infinity do; NaN if only they do
    are_classes: bool = False  # whether values are labels, which have no order
    ranges: tuple[Range, ...] = ()  # of each group; by default that of the sample type
    opaque: float | None = None  # the value of full opacity, if it is not the type's white

    @classmethod
    def usual(cls, channels: int) -> "Bands":
        """Return the bands of grey or RGB, with or without alpha."""
        return cls(3 if channels > 2 else 1, channels - 1 if channels in (2, 4) else None)

    @property
    def has_alpha(self) -> bool:
        return self.alpha is not None

    @property
    def reach(self) -> int:
        """Return the distance in pixels from which filling takes values."""
        return _BLEED * (self.has_alpha + (self.no_data is not None))

    def opaque_in(self, dtype: np.dtype[Any]) -> float:
        """Return the alpha value of full opacity in this sample type."""
        return self.opaque or white_level(dtype)

    def groups(self, channels: int) -> list[slice]:
        """Return the channels that are restored together: the colours, and each band of data."""
        bands = (band for band in range(self.colours, channels) if band != self.alpha)
        return [slice(0, self.colours), *(slice(band, band + 1) for band in bands)]

    def holes_in(self, samples: Array) -> Array | None:
        """Return a mask, shaped like `samples`, of those that hold no value, or None if all do."""
        holes = None if self.no_data is None else samples == self.no_data
        if samples.dtype.kind == "f":
            wild = ~(np.abs(samples) < np.float32(LARGEST_SAMPLE))
            holes = wild if holes is None else holes | wild
        return holes if holes is not None and holes.any() else None

    def extremes_of(self, samples: Array, pixels: int) -> Extremes:
        """Measure a part, (rows, columns, channels), of an image with so many `pixels`."""
        return Extremes.of(samples, self.holes_in(samples), pixels)

    def measured(self, extremes: Extremes, rule: RangeRule) -> "Bands":
        """Return these bands with their ranges, and with `no_data` set if holes were found."""
        groups = self.groups(len(extremes.tails))
        ranges = [extremes.range_of(group, rule) for group in groups]
        no_data = np.nan if self.no_data is None and extremes.has_holes else self.no_data
        return self._replace(no_data=no_data, ranges=tuple(ranges))


def bleed_colours(colours: Array, opacity: Array) -> Array:
    """Replace the colours that transparency hides by those visible nearby (alpha bleeding).

    `colours` and the result are (rows, columns, channels). `opacity` has that shape, or one
    channel.
    """
    from scipy import ndimage  # slow to import, and most pictures are opaque

    def spread(values: Array) -> Array:
        falloff = 0.1 ** np.abs(np.arange(-_BLEED, _BLEED + 1))  # so the nearest pixels decide
        for axis in (0, 1):
            values = ndimage.convolve1d(values, falloff, axis, mode="constant")
        return values

    near = ndimage.maximum_filter(opacity, (5, 5, 1))
    trust = np.minimum(opacity / np.maximum(_FAINT * near, 1e-30), 1)
    nearby = spread(colours * opacity) / np.maximum(spread(opacity), 1e-30)
    return np.asarray(trust * colours + (1 - trust) * nearby)
