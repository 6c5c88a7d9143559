"""A joint histogram of CIELAB colours, with each pixel softly assigned to its nearest bins."""

import numpy as np
from skimage.color import rgb2lab

from mi_dask.features.picture import Picture
from mi_dask.numeric import Array

_LIGHTNESSES, _CHROMAS = 4, 7
_SIDE = 48
_TYPICAL_CHROMA = 30  # most colours in photographs are dull, so bins are finer near grey


def colour(picture: Picture) -> Array:
    """Return the histogram of 4 x 7 x 7 bins, as (196,)."""
    lightness, red, yellow = rgb2lab(picture.rgb(_SIDE, _SIDE)).reshape(-1, 3).T
    a, b = (_binned((np.tanh(axis / _TYPICAL_CHROMA) + 1) / 2, _CHROMAS) for axis in (red, yellow))
    hues = (a[:, :, None] * b[:, None, :]).reshape(_SIDE**2, -1)
    return np.ravel(_binned(lightness / 100, _LIGHTNESSES).T @ hues / _SIDE**2)


def _binned(values: Array, bins: int) -> Array:
    places = np.clip(values, 0, 1)[:, None] * (bins - 1)
    return np.asarray(np.maximum(1 - np.abs(places - np.arange(bins, dtype=np.float32)), 0))
