"""Uniform local binary patterns (Ojala, Pietikäinen and Mäenpää 2002) on 3 x 3 pixels."""

from functools import partial

import numpy as np

from mi_dask.features.picture import Picture
from mi_dask.numeric import Array, compiled, unit_sum

CODES = 59
_SIDES = (256, 128, 64)


def _uniform_codes() -> Array:
    """Return the bin of each of the 256 patterns.

    The 58 with at most two changes around the ring have a bin each. The rest go in the last.
    """
    patterns = np.arange(256)
    uniform = np.bitwise_count(patterns ^ (patterns >> 1 | (patterns & 1) << 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, CODES - 1)


_CODE_OF = _uniform_codes()


def lbp(picture: Picture) -> Array:
    """Return the histogram of patterns, as (59,)."""
    # On whole grey levels flat areas give ties, which tell objects apart.
    return histogram(np.round(255 * picture.grey_within(_SIDES[0])), 0)


def lbp_pyramid(picture: Picture, margin: float) -> Array:
    """Return the histograms at three sizes of the image, as (177,)."""
    greys = (picture.grey_within(side) for side in _SIDES)
    return unit_sum(np.concatenate([histogram(grey, margin) for grey in greys]))


lbp177 = partial(lbp_pyramid, margin=-1e-5)  # resizing leaves ripples in a flat area
ltp177 = partial(lbp_pyramid, margin=8 / 255)  # the upper half of a ternary pattern


def histogram(grey: Array, margin: float) -> Array:
    """Return the normalised (59,) histogram of `grey` (height, width).

    A neighbour sets its bit if it is at least `margin` brighter than the centre.
    """
    counts = np.bincount(_CODE_OF, _count_patterns(grey, np.float32(margin)), CODES)
    return np.asarray(counts / counts.sum())


@compiled
def _count_patterns(grey: Array, margin: np.float32) -> Array:
    counts = np.zeros(256, np.int64)
    patterns = np.empty(grey.shape[1] - 2, np.int32)
    for y in range(len(grey) - 2):
        above, row, below = grey[y], grey[y + 1], grey[y + 2]
        for x in range(len(patterns)):
            centre = row[x + 1] + margin
            patterns[x] = (
                (above[x] >= centre)
                + 2 * (above[x + 1] >= centre)
                + 4 * (above[x + 2] >= centre)
                + 8 * (row[x + 2] >= centre)
                + 16 * (below[x + 2] >= centre)
                + 32 * (below[x + 1] >= centre)
                + 64 * (below[x] >= centre)
                + 128 * (row[x] >= centre)
            )
        for pattern in patterns:
            counts[pattern] += 1
    return counts
