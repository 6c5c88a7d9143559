"""What a picture's channels mean, and filling in the pixels whose values mean nothing."""

from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array

_BLEED = 8  # pixels that visible colour spreads under transparency
_FAINT = 0.25  # of the opacity nearby; the colour of fainter pixels is not trusted


class Bands(NamedTuple):
    """Grey or RGB comes first. Then comes alpha, or any number of bands of other data."""

    colours: int
    has_alpha: bool = False
    no_data: float | None = None  # the value that marks a hole

    @classmethod
    def usual(cls, channels: int) -> "Bands":
        return cls(3 if channels > 2 else 1, channels in (2, 4))

    @property
    def shown(self) -> int:
        return self.colours + self.has_alpha

    @property
    def has_holes(self) -> bool:
        return self.no_data is not None

    @property
    def reach(self) -> int:
        """Pixels from which filling takes values."""
        return _BLEED * (self.has_alpha + self.has_holes)

    def holes_in(self, samples: Array) -> Array:
        assert self.no_data is not None
        return np.asarray(np.isnan(samples) if np.isnan(self.no_data) else samples == self.no_data)


def bled(colours: Array, opacity: Array) -> Array:
    """Colours in which what transparency hides is replaced by what is visible nearby."""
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
