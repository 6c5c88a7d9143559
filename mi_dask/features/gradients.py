"""Histograms of oriented gradients: HOG (Dalal and Triggs 2005) and PHOG (Bosch et al. 2007)."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mi_dask.features.picture import Picture
from mi_dask.numeric import Array, compiled, unit_sum

HOG_SIZES = {"hog": (256, 256, 16), "hog-shoes": (96, 144, 8)}  # height, width and cell
HOG_ORIENTATIONS = 9
_PHOG_ORIENTATIONS = 8
_CLIP = 0.2
_TINY = 1e-10


def phog(picture: Picture, levels: int = 2) -> Array:
    """Return the orientation histograms of the whole image, its quarters, and so on, joined."""
    finest = 2 ** (levels - 1)
    cells = cell_histograms(picture.grey_within(256), finest, finest, _PHOG_ORIENTATIONS)
    pyramid = [
        cells.reshape(side, finest // side, side, finest // side, -1).sum(axis=(1, 3)).ravel()
        for side in (2**level for level in range(levels))
    ]
    return unit_sum(np.concatenate(pyramid))


def hog(picture: Picture, size: tuple[int, int, int]) -> Array:
    """Return HOG as a vector: overlapping blocks of 2 x 2 cells, normalised by L2-Hys.

    `size` is the height and width to which the image is resized, and the side of a cell.
    """
    height, width, cell = size
    grey = picture.grey(height, width)
    cells = cell_histograms(grey, height // cell, width // cell, HOG_ORIENTATIONS) / cell**2
    blocks = sliding_window_view(cells, (2, 2), axis=(0, 1)).transpose(0, 1, 3, 4, 2)
    blocks = blocks.reshape(-1, 4 * HOG_ORIENTATIONS)
    for limit in (_CLIP, 1):
        blocks = np.minimum(blocks / np.sqrt((blocks**2).sum(axis=1, keepdims=True) + _TINY), limit)
    return blocks.ravel()


phog168 = partial(phog, levels=3)
square_hog = partial(hog, size=HOG_SIZES["hog"])
shoe_hog = partial(hog, size=HOG_SIZES["hog-shoes"])


def cell_strengths(weights: Array, rows: int, columns: int) -> Array:
    """Return the RMS weight of each cell, as (rows, columns), given weights on a HOG vector."""
    energy = (weights.reshape(rows - 1, columns - 1, 2, 2, -1) ** 2).mean(axis=4)
    total, cover = np.zeros((2, rows, columns))
    for down, right in np.ndindex(2, 2):
        place = np.s_[down : rows - 1 + down, right : columns - 1 + right]
        total[place] += energy[:, :, down, right]
        cover[place] += 1
    return np.asarray(np.sqrt(total / cover))


def cell_histograms(grey: Array, rows: int, columns: int, orientations: int) -> Array:
    """Sum the gradient magnitudes of `grey` (height, width) by cell and unsigned orientation.

    The result is (rows, columns, orientations).
    """
    edges = np.pi * np.arange(1, orientations) / orientations
    cosines, sines = (np.round(part(edges), 9).astype(np.float32) for part in (np.cos, np.sin))
    return _cell_histograms(grey, rows, columns, cosines, sines)


@compiled
def _cell_histograms(grey: Array, rows: int, columns: int, cosines: Array, sines: Array) -> Array:
    height, width = grey.shape
    cells = np.zeros((rows, columns, len(sines) + 1))
    column_of = np.arange(width) * columns // width
    across, down = np.zeros(width, np.float32), np.zeros(width, np.float32)
    magnitudes, bins = np.empty(width, np.float32), np.empty(width, np.int32)
    for y in range(height):
        row = grey[y]
        above, below = (grey[y - 1], grey[y + 1]) if 0 < y < height - 1 else (row, row)
        for x in range(width - 2):
            across[x + 1] = row[x + 2] - row[x]
        for x in range(width):
            rise = below[x] - above[x]
            backward = rise < 0 or (rise == 0 and across[x] < 0)
            across[x] = -across[x] if backward else across[x]
            down[x] = abs(rise)
            magnitudes[x] = np.sqrt(across[x] * across[x] + rise * rise)
            bins[x] = 0
        # Counting the bin edges that a gradient has passed vectorises; an arctangent does not.
        for edge in range(len(sines)):
            for x in range(width):
                bins[x] += down[x] * cosines[edge] >= across[x] * sines[edge]
        strip = cells[y * rows // height]
        for x in range(width):
            strip[column_of[x], bins[x]] += magnitudes[x]
    return cells
