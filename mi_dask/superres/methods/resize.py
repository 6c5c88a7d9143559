"""MATLAB's antialiased bicubic resizing, on which the published scores rest."""

import numpy as np
from PIL import Image

from mi_dask.numeric import Array

_REACH = 2  # of the cubic filter, in pixels of the smaller image


def resize(image: Array, height: int, width: int) -> Array:
    """Resize a 2-D image with Keys' cubic (a = -0.5), mirroring it at its borders."""
    rows, columns = image.shape
    # Pillow has the same filter but cuts it off at the border, so it is given a margin.
    margin = int(np.ceil(_REACH * max(1, rows / height, columns / width)))
    padded = Image.fromarray(np.pad(image.astype(np.float32), margin, mode="symmetric"))
    box = (margin, margin, margin + columns, margin + rows)
    return np.array(padded.resize((width, height), Image.Resampling.BICUBIC, box))


def crop_to_multiple(image: Array, scale: int) -> Array:
    """Crop a 2-D image at the bottom and right, so that its sides are multiples of `scale`."""
    height, width = image.shape
    return image[: height - height % scale, : width - width % scale]


def shrink(image: Array, scale: int) -> Array:
    """Downscale a 2-D image whose sides are multiples of `scale`."""
    return resize(image, image.shape[0] // scale, image.shape[1] // scale)


def enlarge_bicubic(image: Array, scale: int) -> Array:
    """Upscale a 2-D image by `scale`."""
    return resize(image, image.shape[0] * scale, image.shape[1] * scale)


def cubic_weights(scale: int) -> Array:
    """Return the (5, scale) weights from five pixels in a row to those that replace the middle."""
    gaps = np.abs(np.arange(-_REACH, _REACH + 1)[:, None] - (np.arange(scale) + 0.5) / scale + 0.5)
    return keys_cubic(gaps)


def keys_cubic(gaps: Array) -> Array:
    """Return the weights of pixels at these distances."""
    near, far = np.polyval([1.5, -2.5, 0, 1], gaps), np.polyval([-0.5, 2.5, -4, 2], gaps)
    return np.where(gaps <= 1, near, np.where(gaps < 2, far, 0))
