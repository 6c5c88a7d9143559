"""Patches and their features, as in JOR (Dai, Timofte and Van Gool 2015).

A patch is 3 x 3 pixels of the small image and the block of the large one that they cover.
Its features are derivatives of the bicubic enlargement over that block. Enlarging, filtering
and PCA are all linear, so together they are one matrix applied to the 9 x 9 window around the
patch, and no filtered image is ever made.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mi_dask.numeric import Array
from mi_dask.superres.methods.resize import enlarge_bicubic

PATCH = 3
MARGIN = 3  # the filters reach one small pixel, and the cubic two more
WINDOW = PATCH + 2 * MARGIN
FLAT = 1 / 255  # features shorter than one level are noise

_KEPT_ENERGY = 0.999


class FeatureMap(NamedTuple):
    """A feature map turns a window into features, alike for training patches and for queries."""

    scale: int
    projection: Array
    flat: float


class WindowMaps(NamedTuple):
    """These linear maps take a window's 81 pixels as input."""

    bicubic: Array  # to the enlarged block
    derivatives: Array  # to its first and second differences along both axes


@cache
def window_maps(scale: int) -> WindowMaps:
    """Return the maps for this scale, found from the bicubic enlargement of unit impulses."""
    impulses = np.eye(WINDOW**2).reshape(-1, WINDOW, WINDOW)
    enlarged = np.stack([enlarge_bicubic(impulse, scale) for impulse in impulses]).astype(float)

    def block(down: int = 0, right: int = 0) -> Array:
        top, left, side = MARGIN * scale + down, MARGIN * scale + right, PATCH * scale
        return enlarged[:, top : top + side, left : left + side].reshape(len(impulses), -1)

    ahead, behind = (scale + 1) // 2, -(scale // 2)
    derivatives = [
        block(right=ahead) - block(right=behind),
        block(down=ahead) - block(down=behind),
        (block(right=scale) + block(right=-scale)) / 2 - block(),
        (block(down=scale) + block(down=-scale)) / 2 - block(),
    ]
    return WindowMaps(block(), np.hstack(derivatives))


def windows_of(small: Array) -> Array:
    """Return a view of the window around every patch of `small`: (rows, columns, 9, 9)."""
    return sliding_window_view(np.pad(small, MARGIN, mode="symmetric"), (WINDOW, WINDOW))


def blocks_of(large: Array, scale: int) -> Array:
    """Return a view of every patch's block in `large`: (rows, columns, 3 scale, 3 scale)."""
    return sliding_window_view(large, (PATCH * scale,) * 2)[::scale, ::scale]


def contrasts(windows: Array) -> Array:
    """Flatten (..., 9, 9) windows to (n, 81), and subtract each one's middle pixel.

    The features ignore that constant, and float32 gains digits without it.
    """
    middle = windows[..., WINDOW // 2, WINDOW // 2, None, None]
    rows: Array = np.subtract(windows, middle, order="C").reshape(-1, WINDOW**2)
    return rows


def fit_projection(window_gram: Array, scale: int) -> Array:
    """Return the (81, features) map from a window, by uncentred PCA of the derivatives.

    `window_gram` is the (81, 81) Gram matrix of the training windows.
    """
    derivatives = window_maps(scale).derivatives
    energies, axes = np.linalg.eigh(derivatives.T @ window_gram @ derivatives)
    energies, axes = energies[::-1], axes[:, ::-1]
    kept = np.searchsorted(np.cumsum(energies), _KEPT_ENERGY * energies.sum()) + 1
    projection: Array = (derivatives @ axes[:, :kept]).astype(np.float32)
    return projection


def describe(windows: Array, projection: Array, flat: float = FLAT) -> tuple[Array, Array]:
    """Return the L2-normalised features (n, features) of (..., 9, 9) windows, and their norms.

    A flat patch, whose norm is below `flat`, is divided by `flat` instead.
    """
    features = contrasts(windows) @ projection
    lengths = np.maximum(np.linalg.norm(features, axis=1), np.float32(flat))
    return features / lengths[:, None], lengths


def residuals_of(windows: Array, blocks: Array, scale: int) -> Array:
    """Return each block less its bicubic enlargement, as (n, 9 scale²).

    `windows` is (n, 9, 9), and `blocks` is (n, 3 scale, 3 scale).
    """
    bicubic = windows.reshape(len(windows), -1) @ window_maps(scale).bicubic.astype(np.float32)
    residuals: Array = blocks.reshape(len(blocks), -1) - bicubic
    return residuals


def average_blocks(blocks: Array, scale: int) -> Array:
    """Average overlapping `blocks` (rows, columns, 9 scale²) into one large image."""
    rows, columns = blocks.shape[:2]
    cells = blocks.reshape(rows, columns, PATCH, scale, PATCH, scale)
    total = np.zeros((rows + PATCH - 1, scale, columns + PATCH - 1, scale), np.float32)
    counts = np.zeros((rows + PATCH - 1, 1, columns + PATCH - 1, 1), np.float32)
    for down, right in np.ndindex(PATCH, PATCH):
        place = np.s_[down : down + rows, :, right : right + columns]
        total[place] += cells[:, :, down, :, right].transpose(0, 2, 1, 3)
        counts[place] += 1
    image: Array = (total / counts).reshape(total.shape[0] * scale, -1)
    return image
