"""Dense SIFT, and its locality-constrained linear coding (LLC; Wang et al. 2010)."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from mi_dask.features.picture import Picture
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import kmeans
from mi_dask.numeric import Array, unit_rows

LLC_WORDS = 1024
PYRAMID = (1, 2, 4)

_SIDE, _STEP = 300, 6
_CELL, _CELLS, _ORIENTATIONS = 4, 4, 8
_CLIP = 0.2
_FAINT = 0.5  # shorter descriptors are mostly noise, and are not stretched to length 1
_LLC_NEIGHBORS, _LLC_RIDGE = 5, 1e-4


def dense_sift(grey: Array, step: int) -> tuple[Array, Array]:
    """Describe a 16 x 16 patch at every `step` pixels of `grey` (height, width).

    Returns
    -------
    descriptors : ndarray of shape (patches, 128)
    centres : ndarray of shape (patches, 2)
        x and y, as fractions of the width and height.
    """
    down, across = (ndimage.gaussian_filter(grey, 0.8, order) for order in ((1, 0), (0, 1)))
    places = np.arctan2(down, across) * np.float32(_ORIENTATIONS / (2 * np.pi))
    bins = np.arange(_ORIENTATIONS, dtype=np.float32)[:, None, None]
    gaps = np.abs(places - bins) % _ORIENTATIONS
    planes = np.hypot(down, across) * np.maximum(1 - np.minimum(gaps, _ORIENTATIONS - gaps), 0)

    (rows, ys), (columns, xs) = (_cell_weights(length, step) for length in grey.shape)
    cells = (rows @ planes @ columns.T).reshape(_ORIENTATIONS, len(ys), _CELLS, len(xs), _CELLS)
    descriptors = cells.transpose(1, 3, 2, 4, 0).reshape(len(ys) * len(xs), -1)
    strengths = np.minimum(np.linalg.norm(descriptors, axis=1, keepdims=True) / _FAINT, 1)
    descriptors = unit_rows(np.minimum(unit_rows(descriptors), _CLIP)) * strengths
    return descriptors, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


def learn_codebook(pictures: Iterable[Picture], words: int) -> Array:
    """Return at most `words` visual words, as (words, 128), by k-means on dense SIFT."""
    descriptors = [dense_sift(picture.grey_within(_SIDE), _STEP)[0] for picture in pictures]
    return kmeans(np.concatenate(descriptors), words, np.random.default_rng(0), rounds=10)


def sift_llc(picture: Picture, codebook: Array) -> Array:
    """Return LLC codes over `codebook` (1024, 128), max-pooled on a pyramid to (21 * 1024,)."""
    descriptors, centres = dense_sift(picture.grey_within(_SIDE), _STEP)
    words = nearest(descriptors, codebook, _LLC_NEIGHBORS).indices
    offsets = (codebook[words] - descriptors[:, None]).astype(np.float64)
    grams = offsets @ offsets.transpose(0, 2, 1)
    grams += _LLC_RIDGE * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(_LLC_NEIGHBORS)
    codes = np.linalg.solve(grams, np.ones((len(grams), _LLC_NEIGHBORS, 1)))[..., 0]
    codes /= codes.sum(axis=1, keepdims=True)

    side = PYRAMID[-1]
    columns, rows = (centres * side).astype(int).T
    finest = np.zeros(side * side * LLC_WORDS)
    slots = (rows * side + columns)[:, None] * LLC_WORDS + words
    np.maximum.at(finest, slots.ravel(), codes.ravel())
    return max_pyramid(finest.reshape(side, side, -1))


def max_pyramid(maps: Array) -> Array:
    """Max-pool `maps` (rows, columns, n) over the 21 regions of a spatial pyramid, to (21 n,)."""

    def spans(length: int, parts: int) -> list[slice]:
        return [slice(i * length // parts, -(-(i + 1) * length // parts)) for i in range(parts)]

    return np.concatenate(
        [
            maps[rows, columns].max(axis=(0, 1))
            for parts in PYRAMID
            for rows in spans(maps.shape[0], parts)
            for columns in spans(maps.shape[1], parts)
        ]
    )


def _cell_weights(length: int, step: int) -> tuple[Array, Array]:
    """Return, along one axis, the bilinear weights of each patch's cells, and the patch centres."""
    patch = _CELL * _CELLS
    starts = np.arange((length - patch) % step // 2, length - patch + 1, step)
    middles = starts[:, None] + (np.arange(_CELLS) + 0.5) * _CELL - 0.5
    weights = np.maximum(1 - np.abs(np.arange(length) - middles.reshape(-1, 1)) / _CELL, 0)
    return weights.astype(np.float32), (starts + patch / 2) / length
