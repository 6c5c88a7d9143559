"""Data augmentation: a training image is randomly turned, sheared, resized and shifted."""

import numpy as np
from scipy import fft

from mi_dask.numeric import Array
from mi_dask.superres.methods.jor.sampling import SIZE_STEP, SIZES
from mi_dask.superres.methods.orientations import ORIENTATIONS, orient
from mi_dask.superres.methods.resize import crop_to_multiple, resize

_STRETCH = 0.1
_SHEARED_FRACTION, _STEEPEST = 0.7, 0.5


def warp(image: Array, scale: int, rng: np.random.Generator) -> Array:
    """Return a random warp of a 2-D image, with sides that are multiples of `scale`.

    It is never enlarged, which would blur it.
    """
    image = orient(image, int(rng.integers(ORIENTATIONS)))
    if rng.random() < _SHEARED_FRACTION:
        image = shear(image, rng.uniform(-_STEEPEST, _STEEPEST))
    factor = SIZE_STEP ** rng.integers(SIZES)
    factors = factor, min(1, factor * np.exp(rng.uniform(-_STRETCH, _STRETCH)))
    height, width = np.round(np.multiply(image.shape, factors)).astype(int).tolist()
    image = orient(resize(image, height, width), int(rng.integers(ORIENTATIONS)))
    top, left = rng.integers(scale, size=2)
    return crop_to_multiple(image[top:, left:], scale)


def shear(image: Array, slope: float) -> Array:
    """Shift each row in proportion to its height, by Fourier phases, which lose no sharpness."""
    height, width = image.shape
    margin = int(abs(slope) * height / 2) + 8
    length = fft.next_fast_len(width + 2 * margin, real=True)
    padded = np.pad(image, [(0, 0), (margin, length - width - margin)], mode="symmetric")
    shifts = 2 * np.pi * slope * (np.arange(height) - height / 2)
    angles = np.outer(shifts, fft.rfftfreq(length)).astype(np.float32)
    spectrum = fft.rfft(padded) * (np.cos(angles) + 1j * np.sin(angles))
    return np.asarray(fft.irfft(spectrum, length)[:, margin : margin + width])
