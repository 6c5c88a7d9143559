"""The small grey image that stands for a picture when it is compared with others."""

import numpy as np

from mi_dask.numeric import Array
from mi_dask.retrieval.methods.planes import resized, shape_with

THUMBNAIL_PIXELS = 192**2

_PLAIN = 12  # grey levels, over which a row of a border may range
_NARROWEST = 32  # pixels that trimming leaves
_FAINTEST = 64  # grey levels; a smaller range is stretched no further than this one


def thumbnail_of(grey: Array) -> tuple[Array, float]:
    """Return a small 8-bit image without plain borders, and the fraction that those leave.

    The values of `grey` run from 0 to 255. Faint images are stretched over that range.
    """
    inner = grey
    for _ in range(2):  # a border may lie around a plain background
        rows, columns = (np.flatnonzero(np.ptp(inner, axis=axis) > _PLAIN) for axis in (1, 0))
        for axis, busy in enumerate((rows, columns)):
            if len(busy) and busy[-1] - busy[0] >= _NARROWEST:
                inner = inner[(slice(None),) * axis + (slice(busy[0], busy[-1] + 1),)]
    kept = inner.size / grey.size
    if inner.size > THUMBNAIL_PIXELS:
        inner = resized(inner, shape_with(THUMBNAIL_PIXELS, inner.shape))
    gain = 255 / max(float(np.ptp(inner)), _FAINTEST)
    return np.rint((inner - inner.min()) * gain).astype(np.uint8), kept
