"""The degradation model that makes a low-resolution image: blur, downscaling, noise, JPEG."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from mi_dask.numeric import Array
from mi_dask.pixels.luma import BLACK, SPAN
from mi_dask.superres.methods.resize import shrink

JPEG_BLOCK = 8

Interval = tuple[float, float]


@dataclass(frozen=True)
class Degradation:
    """Each image draws its own strengths from these intervals. By default it is only shrunk."""

    scale: int
    blur: Interval | None = None  # a Gaussian's deviation, in small pixels
    noise: Interval | None = None  # its deviation, where white is 255
    jpeg: Interval | None = None  # quality
    binning: bool = False  # whether a small pixel is the mean of its large ones, as on a sensor
    photons: Interval | None = None  # that a white small pixel counts, which sets the shot noise

    @property
    def reach(self) -> int:
        """Return the distance, in small pixels, beyond which a large pixel has no effect."""
        blurred = int(np.ceil(4 * self.blur[1])) if self.blur else 0
        return 2 + blurred + (JPEG_BLOCK if self.jpeg else 0)

    def typical(self) -> "Degradation":
        """Return the degradation that always takes the middle of each interval."""
        ranges = {name: one for name, one in vars(self).items() if isinstance(one, tuple)}
        middles: dict[str, Any] = {name: (sum(one) / 2,) * 2 for name, one in ranges.items()}
        return replace(self, **middles)

    def apply(self, large: Array, is_colour: bool, rng: np.random.Generator) -> Array:
        """Degrade `large` (height * scale, width * scale) to (height, width).

        It is grey, or the luma of a colour image.
        """
        black, span = (BLACK, SPAN) if is_colour else (0, 1)
        if self.blur:
            large = ndimage.gaussian_filter(large, self.scale * rng.uniform(*self.blur))
        small = _binned(large, self.scale) if self.binning else shrink(large, self.scale)
        if self.photons:
            each = span / rng.uniform(*self.photons)
            counts = rng.poisson(np.maximum(small - black, 0) / each)
            small = (counts * each + black).astype(np.float32)
        if self.noise:
            small += rng.normal(0, span * rng.uniform(*self.noise) / 255, small.shape)
        if self.jpeg:
            pixels = np.clip(np.round((small - black) * (255 / span)), 0, 255).astype(np.uint8)
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG", quality=round(rng.uniform(*self.jpeg)))
            small = np.asarray(Image.open(file), np.float32) * (span / 255) + black
        return small


def _binned(large: Array, scale: int) -> Array:
    cells = large.reshape(len(large) // scale, scale, -1, scale)
    return np.asarray(cells.mean(axis=(1, 3)), np.float32)
