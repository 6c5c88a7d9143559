"""Training patches, drawn from an image at many sizes and in all flips and rotations."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array, gram
from mi_dask.superres.methods import patches
from mi_dask.superres.methods.orientations import ORIENTATIONS, orient

SIZES = 20
SIZE_STEP = 0.98


class Patches(NamedTuple):
    """Training patches have `features` (n, width), `residuals` (n, pixels) and `lengths` (n,)."""

    features: Array  # unit length
    residuals: Array  # divided by the features' former length
    lengths: Array


def view_shape(shape: tuple[int, int], size: int) -> tuple[int, int]:
    """Return the shape of an image after `size` steps of shrinking."""
    return round(shape[0] * SIZE_STEP**size), round(shape[1] * SIZE_STEP**size)


def positions_in(shape: tuple[int, int], scale: int) -> int:
    """Return how many patches fit in a large image, flat or not, in one orientation."""
    rows, columns = (max(0, side // scale - patches.PATCH + 1) for side in shape)
    return rows * columns


class View:
    """A view is one training image at one of its sizes, as a 2-D high- and low-resolution pair."""

    def __init__(self, large: Array, small: Array, flat: float = patches.FLAT) -> None:
        scale = len(large) // len(small)
        self._scale, self._flat = scale, flat
        self._windows = patches.windows_of(small)
        self._blocks = patches.blocks_of(large, scale)
        self._contrasts = patches.contrasts(self._windows)
        energy = np.einsum("ij,ij->i", self._contrasts @ _energy_form(scale), self._contrasts)
        self._textured = np.flatnonzero(energy >= flat**2)

    @property
    def capacity(self) -> int:
        """Return the number of patches that are not flat, over all orientations."""
        return len(self._textured) * ORIENTATIONS

    def window_gram(self) -> Array:
        """Return the (81, 81) Gram matrix of the windows, summed over all orientations."""
        upright = gram(self._contrasts)
        pixels = np.arange(patches.WINDOW**2).reshape(patches.WINDOW, patches.WINDOW)
        orders = [orient(pixels, orientation).ravel() for orientation in range(ORIENTATIONS)]
        total: Array = np.sum([upright[np.ix_(order, order)] for order in orders], axis=0)
        return total

    def draw(self, count: int, projection: Array, rng: np.random.Generator) -> Patches:
        """Draw `count` patches without replacement, or all if there are fewer."""
        drawn = rng.choice(self.capacity, min(count, self.capacity), replace=False)
        positions, orientations = np.divmod(drawn, ORIENTATIONS)
        places = np.unravel_index(self._textured[positions], self._windows.shape[:2])
        windows, blocks = self._windows[places], self._blocks[places]
        for orientation in range(1, ORIENTATIONS):
            chosen = orientations == orientation
            windows[chosen] = orient(windows[chosen], orientation)
            blocks[chosen] = orient(blocks[chosen], orientation)
        features, lengths = patches.describe(windows, projection, self._flat)
        residuals = patches.residuals_of(windows, blocks, self._scale)
        return Patches(features, residuals / lengths[:, None], lengths)


@cache
def _energy_form(scale: int) -> Array:
    derivatives = patches.window_maps(scale).derivatives
    form: Array = (derivatives @ derivatives.T).astype(np.float32)
    return form
