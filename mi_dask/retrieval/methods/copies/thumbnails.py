"""The small grey image that stands for a picture when it is compared with others."""

import numpy as np

from mi_dask.numeric import Array
from mi_dask.retrieval.methods.copies.planes import resized, shape_with

THUMBNAIL_PIXELS = 192**2

_PLAIN = 12  # grey levels, over which a row of a border may range
_NARROWEST = 32  # pixels that trimming leaves
_SEAM = 8  # pixels beside a border's edge, in which JPEG rings
_FAINTEST = 64  # grey levels; a smaller range is stretched no further than this one


def thumbnail_of(grey: Array) -> tuple[Array, float]:
    """Return a small 8-bit image without plain borders, and the fraction that those leave.

    The values of `grey` run from 0 to 255. Faint images are stretched over that range.
    """
    inner = _trimmed(grey)
    if inner.size < grey.size and min(inner.shape) > _NARROWEST + 2 * _SEAM:
        # A border may lie around a plain background.
        within = inner[_SEAM:-_SEAM, _SEAM:-_SEAM]
        inner = core if (core := _trimmed(within)).size < 0.9 * within.size else inner
    kept = inner.size / grey.size
    if inner.size > THUMBNAIL_PIXELS:
        inner = resized(inner, shape_with(THUMBNAIL_PIXELS, inner.shape))
    gain = 255 / max(float(np.ptp(inner)), _FAINTEST)
    return np.rint((inner - inner.min()) * gain).astype(np.uint8), kept


def _trimmed(grey: Array) -> Array:
    """Cut off the plain rows and columns at an image's edges."""
    rows, columns = (
        slice(busy[0], busy[-1] + 1) if len(busy) and np.ptp(busy) >= _NARROWEST else slice(None)
        for busy in (np.flatnonzero(np.ptp(grey, axis=axis) > _PLAIN) for axis in (1, 0))
    )
    return grey[rows, columns]
