"""One vector for all of an image's keypoints, near to that of any image which shares some.

It is the sum of the descriptors' random Fourier features, so a product of two signatures estimates
a Gaussian kernel summed over all pairs of their keypoints (Bo and Sminchisescu 2009).
"""

import numpy as np

from mi_dask.numeric import Array, unit_rows
from mi_dask.retrieval.methods.copies.keypoints import DESCRIPTOR_WIDTH, Keypoints

SIGNATURE_WIDTH = 512

_SHARPNESS = 3.0  # the inverse of the kernel's width


def draw_frequencies(rng: np.random.Generator) -> Array:
    return _SHARPNESS * rng.standard_normal((DESCRIPTOR_WIDTH, SIGNATURE_WIDTH // 2), np.float32)


def signatures_of(packed: Array, frequencies: Array) -> Array:
    """Return a row of length 1 for each image's packed keypoints, or of zeros if it has none."""
    sums = np.empty((len(packed), SIGNATURE_WIDTH), np.float32)
    for row, keypoints in enumerate(map(Keypoints.unpack, packed)):
        phases = keypoints.descriptors @ frequencies
        weights = np.sqrt(keypoints.places[:, 2], dtype=np.float32)  # large ones survive more edits
        sums[row] = np.concatenate([weights @ np.cos(phases), weights @ np.sin(phases)])
    return unit_rows(sums)
