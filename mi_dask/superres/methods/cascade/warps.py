"""Random sizes, shapes and slants of a training image, which make more of few images."""

import numpy as np
from scipy import fft

from mi_dask.numeric import Array
from mi_dask.superres.methods.jor.sampling import SIZE_STEP, SIZES
from mi_dask.superres.methods.orientations import ORIENTATIONS, orient
from mi_dask.superres.methods.resize import crop_to_multiple, resize

_STRETCH = 0.1
_SLANTED_SHARE, _STEEPEST = 0.7, 0.5


def warp(image: Array, scale: int, rng: np.random.Generator) -> Array:
    """Never larger than the image, which would blur it. Its sides are multiples of `scale`."""
    image = orient(image, int(rng.integers(ORIENTATIONS)))
    if rng.random() < _SLANTED_SHARE:
        image = shear(image, rng.uniform(-_STEEPEST, _STEEPEST))
    factor = SIZE_STEP ** rng.integers(SIZES)
    factors = factor, min(1, factor * np.exp(rng.uniform(-_STRETCH, _STRETCH)))
    height, width = np.round(np.multiply(image.shape, factors)).astype(int).tolist()
    image = orient(resize(image, height, width), int(rng.integers(ORIENTATIONS)))
    top, left = rng.integers(scale, size=2)
    return crop_to_multiple(image[top:, left:], scale)


def shear(image: Array, slope: float) -> Array:
    """Shift each row in proportion to its height. Shifting phases loses no sharpness."""
    height, width = image.shape
    margin = int(abs(slope) * height / 2) + 8
    length = fft.next_fast_len(width + 2 * margin, real=True)
    padded = np.pad(image, [(0, 0), (margin, length - width - margin)], mode="symmetric")
    shifts = 2 * np.pi * slope * (np.arange(height) - height / 2)
    angles = np.outer(shifts, fft.rfftfreq(length)).astype(np.float32)
    spectrum = fft.rfft(padded) * (np.cos(angles) + 1j * np.sin(angles))
    return np.asarray(fft.irfft(spectrum, length)[:, margin : margin + width])
