"""The eight flips and rotations of an image, or of a stack of them."""

import numpy as np

from mi_dask.numeric import Array

ORIENTATIONS = 8


def orient(images: Array, orientation: int) -> Array:
    """Flip and rotate (..., height, width) images into an `orientation` from 0 to 7."""
    return np.rot90(images[..., ::-1] if orientation >= 4 else images, orientation, axes=(-2, -1))


def unorient(images: Array, orientation: int) -> Array:
    """Undo `orient`."""
    return orient(images, orientation if orientation >= 4 else -orientation % 4)
