"""The degradation model that makes a low-resolution image: blur, downscaling, noise and JPEG."""

import io
from dataclasses import dataclass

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

    @property
    def reach(self) -> int:
        """Return the distance, in small pixels, beyond which a large pixel has no effect."""
        blurred = int(np.ceil(4 * self.blur[1])) if self.blur else 0
        return 2 + blurred + (JPEG_BLOCK if self.jpeg else 0)

    def typical(self) -> "Degradation":
        """Return the degradation that always takes the middle of each interval."""
        ranges = self.blur, self.noise, self.jpeg
        return Degradation(self.scale, *(one and (sum(one) / 2, sum(one) / 2) for one in ranges))

    def apply(self, large: Array, is_colour: bool, rng: np.random.Generator) -> Array:
        """Degrade `large` (height * scale, width * scale) to (height, width).

        It is grey, or the luma of a colour image.
        """
        black, span = (BLACK, SPAN) if is_colour else (0, 1)
        if self.blur:
            large = ndimage.gaussian_filter(large, self.scale * rng.uniform(*self.blur))
        small = shrink(large, self.scale)
        if self.noise:
            small += rng.normal(0, span * rng.uniform(*self.noise) / 255, small.shape)
        if self.jpeg:
            pixels = np.clip(np.round((small - black) * (255 / span)), 0, 255).astype(np.uint8)
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG", quality=round(rng.uniform(*self.jpeg)))
            small = np.asarray(Image.open(file), np.float32) * (span / 255) + black
        return small
