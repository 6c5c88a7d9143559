"""Cutting pairs of images into the shuffled crops that the network learns from."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mi_dask.numeric import Array
from mi_dask.superres.methods.network.layers import CONTEXT

SIDE, BATCH = 24, 16  # small pixels a side, and crops a step
PIXELS_A_STEP = BATCH * SIDE**2

_MOST_FROM_ONE = 8  # crops of a view, so that a batch shows many scenes


def draw_crops(
    views: Iterator[tuple[Array, Array]], count: int, scale: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return `count` crops of (large, small) `views`, half of them as negatives.

    The small ones are (count, 1, side, side), with CONTEXT pixels around SIDE. The large ones are
    (count, scale * scale, SIDE, SIDE), with a channel for each large pixel of a small one.
    """
    side = SIDE + 2 * CONTEXT
    smalls = np.empty((count, 1, side, side), np.float32)
    larges = np.empty((count, scale**2, SIDE, SIDE), np.float32)
    places = rng.permutation(count)
    while len(places):
        large, small = next(views)
        wanted = min(-(-small.size // SIDE**2), _MOST_FROM_ONE)
        (own, places), lacking = (
            np.split(places, [wanted]),
            np.maximum(SIDE - np.array(small.shape), 0),
        )
        small = np.pad(np.pad(small, [(0, more) for more in lacking], "symmetric"), CONTEXT, "edge")
        large = np.pad(large, [(0, scale * more) for more in lacking], "symmetric")
        down, across = (rng.integers(length - side + 1, size=len(own)) for length in small.shape)
        smalls[own, 0] = sliding_window_view(small, (side, side))[down, across]
        blocks = sliding_window_view(large, (scale * SIDE,) * 2)[scale * down, scale * across]
        blocks = blocks.reshape(-1, SIDE, scale, SIDE, scale).transpose(0, 2, 4, 1, 3)
        larges[own] = blocks.reshape(-1, scale**2, SIDE, SIDE)
    for crops in (smalls, larges):
        crops[::2] = 1 - crops[::2]
    return smalls, larges
