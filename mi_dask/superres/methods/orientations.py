"""The eight flips and rotations of an image, or of a stack of them."""

import numpy as np

from mi_dask.numeric import Array

ORIENTATIONS = 8


def orient(images: Array, way: int) -> Array:
    return np.rot90(images[..., ::-1] if way >= 4 else images, way, axes=(-2, -1))


def unorient(images: Array, way: int) -> Array:
    return orient(images, way if way >= 4 else -way % 4)
