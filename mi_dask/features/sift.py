"""Dense SIFT, and its locality-constrained linear coding (Wang et al. 2010)."""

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
_CODED_BY, _CODING_RIDGE = 5, 1e-4


def dense_sift(grey: Array, step: int) -> tuple[Array, Array]:
    """Descriptors of 16 x 16 patches, and their centres' x and y as shares of the image."""
    down, across = (ndimage.gaussian_filter(grey, 0.8, order) for order in ((1, 0), (0, 1)))
    places = np.arctan2(down, across) * np.float32(_ORIENTATIONS / (2 * np.pi))
    gaps = (
        np.abs(places - np.arange(_ORIENTATIONS, dtype=np.float32)[:, None, None]) % _ORIENTATIONS
    )
    planes = np.hypot(down, across) * np.maximum(1 - np.minimum(gaps, _ORIENTATIONS - gaps), 0)

    (rows, ys), (columns, xs) = (_cell_weights(length, step) for length in grey.shape)
    cells = (rows @ planes @ columns.T).reshape(_ORIENTATIONS, len(ys), _CELLS, len(xs), _CELLS)
    descriptors = cells.transpose(1, 3, 2, 4, 0).reshape(len(ys) * len(xs), -1)
    strengths = np.minimum(np.linalg.norm(descriptors, axis=1, keepdims=True) / _FAINT, 1)
    descriptors = unit_rows(np.minimum(unit_rows(descriptors), _CLIP)) * strengths
    return descriptors, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


def learn_codebook(pictures: Iterable[Picture], words: int) -> Array:
    descriptors = [dense_sift(picture.grey_within(_SIDE), _STEP)[0] for picture in pictures]
    return kmeans(np.concatenate(descriptors), words, np.random.default_rng(0), rounds=10)


def sift_llc(picture: Picture, codebook: Array) -> Array:
    """Codes, max-pooled over a spatial pyramid."""
    descriptors, centres = dense_sift(picture.grey_within(_SIDE), _STEP)
    words = nearest(descriptors, codebook, _CODED_BY).indices
    offsets = (codebook[words] - descriptors[:, None]).astype(np.float64)
    grams = offsets @ offsets.transpose(0, 2, 1)
    grams += _CODING_RIDGE * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(_CODED_BY)
    codes = np.linalg.solve(grams, np.ones((len(grams), _CODED_BY, 1)))[..., 0]
    codes /= codes.sum(axis=1, keepdims=True)

    side = PYRAMID[-1]
    columns, rows = (centres * side).astype(int).T
    finest = np.zeros(side * side * LLC_WORDS)
    np.maximum.at(
        finest, ((rows * side + columns)[:, None] * LLC_WORDS + words).ravel(), codes.ravel()
    )
    return max_pyramid(finest.reshape(side, side, -1))


def max_pyramid(maps: Array) -> Array:
    """The largest value of each of `maps` (rows, columns, maps) in every region of the pyramid."""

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
    """Along one axis: each patch's cells as rows of bilinear weights, and the patches' centres."""
    patch = _CELL * _CELLS
    starts = np.arange((length - patch) % step // 2, length - patch + 1, step)
    middles = starts[:, None] + (np.arange(_CELLS) + 0.5) * _CELL - 0.5
    weights = np.maximum(1 - np.abs(np.arange(length) - middles.reshape(-1, 1)) / _CELL, 0)
    return weights.astype(np.float32), (starts + patch / 2) / length
