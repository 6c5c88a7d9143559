"""One decoded image, and the resized copies that its features share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mi_dask.numeric import Array

LARGEST_SIDE = 512  # no feature looks closer, so a decoder may shrink images to this

_GREY = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass
class Picture:
    """A picture holds a decoded image, and caches the work that its features have in common."""

    pixels: Array  # (height, width, 1 or 3) float32 sRGB from 0 to 1
    landmarks: Array | None = None  # (points, 2) x and y, as fractions of the width and height
    data_range: str | None = None  # of its file, unless the sample type gave that
    _cache: dict[Hashable, Array] = field(default_factory=dict)

    def shared(self, key: Hashable, make: Callable[[], Array]) -> Array:
        """Return ``make()``, computing it only once for each `key`."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def grey(self, height: int, width: int) -> Array:
        """Return the image in grey, resized to (height, width)."""

        def whole() -> Array:
            return self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels @ _GREY

        return self.shared(
            (height, width), lambda: _resized(self.shared("grey", whole), height, width)
        )

    def grey_within(self, side: int, least: int = 16) -> Array:
        """Return the image in grey and in its own proportions, with a longer side of `side`."""
        factor = side / max(self.pixels.shape[:2])
        height, width = (max(least, round(length * factor)) for length in self.pixels.shape[:2])
        return self.grey(height, width)

    def rgb(self, height: int, width: int) -> Array:
        """Return the image in RGB, resized to (height, width, 3)."""
        if self.pixels.shape[2] == 1:
            return np.dstack([self.grey(height, width)] * 3)
        return np.dstack([_resized(self.pixels[..., band], height, width) for band in range(3)])


def _resized(plane: Array, height: int, width: int) -> Array:
    return np.array(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))
