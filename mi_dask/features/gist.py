"""GIST (Oliva and Torralba 2001): Gabor energy on a grid, after normalising local contrast."""

from functools import cache, partial

import numpy as np
from scipy import fft

from mi_dask.features.picture import Picture
from mi_dask.numeric import Array

_SIDE, _MARGIN = 112, 8  # the margin keeps opposite borders apart under the transform
_PADDED = _SIDE + 2 * _MARGIN
_WIDTH = 4 / np.sqrt(np.log(2))  # of the low-pass filter, in cycles an image
_SOFTENING = np.float32(0.2)


def gist(picture: Picture, orientations: tuple[int, ...] = (8, 8, 4), grid: int = 1) -> Array:
    """Return the GIST descriptor, of shape (sum(orientations) * grid²,).

    `orientations` gives the number of filters at each scale, from fine to coarse.
    """
    spectrum = picture.shared("gist spectrum", lambda: _spectrum(picture.grey(_SIDE, _SIDE)))
    energies = []
    for scale, count in enumerate(orientations):
        filters, rows, columns = _filters(scale, count)
        responses = np.abs(fft.ifft2(spectrum[rows, columns] * filters, norm="forward"))
        pooling = _pooling(responses.shape[1], grid)
        energies.append((pooling @ responses @ pooling.T).ravel())
    return np.concatenate(energies)


gist320 = partial(gist, grid=4)
gist512 = partial(gist, orientations=(8, 8, 8, 8), grid=4)


def _spectrum(grey: Array) -> Array:
    image = np.log1p(255 * np.pad(grey, _MARGIN, mode="symmetric"))
    detail = image - _blurred(image)
    contrast = np.sqrt(np.abs(_blurred(detail**2)))
    return np.asarray(fft.fft2(detail / (_SOFTENING + contrast), norm="forward"))


def _blurred(image: Array) -> Array:
    return np.asarray(fft.irfft2(fft.rfft2(image) * _low_pass()))


@cache
def _low_pass() -> Array:
    down, across = fft.fftfreq(_PADDED, 1 / _PADDED)[:, None], fft.rfftfreq(_PADDED, 1 / _PADDED)
    return np.asarray(np.exp(-(down**2 + across**2) / _WIDTH**2), np.float32)


@cache
def _filters(scale: int, count: int) -> tuple[Array, Array, Array]:
    """Return each Gabor filter on the square of frequencies around its peak, and the squares.

    Moving a band changes only the phase of its response, so a small transform gives its energy.
    """
    peak = 0.3 / 1.85**scale * _PADDED
    side = max(_PADDED >> scale + 1, 16)
    angles = np.pi * np.arange(count)[:, None, None] / count
    offsets = np.arange(side) - side // 2
    rows = np.round(peak * np.sin(angles)).astype(int) + offsets[:, None]
    columns = np.round(peak * np.cos(angles)).astype(int) + offsets
    turn = np.angle(np.exp(1j * (np.arctan2(rows, columns) - angles)))
    radial = 3.5 * (np.hypot(rows, columns) / peak - 1) ** 2
    filters = np.exp(-radial - 2 * np.pi * (count / 8) ** 2 * turn**2)
    return filters.astype(np.float32), rows % _PADDED, columns % _PADDED


@cache
def _pooling(side: int, grid: int) -> Array:
    """Return the matrix that averages each grid cell along one axis, without the margin."""
    places = (np.arange(side) + 0.5) * _PADDED / side - _MARGIN
    inside = np.floor(places / _SIDE * grid) == np.arange(grid)[:, None]
    return np.asarray(inside / inside.sum(axis=1, keepdims=True), np.float32)
