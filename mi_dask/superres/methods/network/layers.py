"""The network's layers as plain matrices, and how they start."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mi_dask.numeric import Array
from mi_dask.superres.methods.resize import cubic_weights

CONTEXT = 2  # the small pixels that the first layer and the bicubic filter see on each side
SLOPE = 0.1  # of the leaky ReLU
GAIN = 8  # brings the differences between pixels near to 1, and the last layer takes it back


class Size(NamedTuple):
    depth: int  # hidden layers
    width: int  # their channels


SIZES = {"small": Size(4, 16), "medium": Size(6, 32), "large": Size(14, 48)}


@dataclass(frozen=True)
class Layers:
    """Each array is (layers, outputs, inputs * taps + 1), with the bias in its last column.

    The first layer has 5 x 5 taps, and the others 3 x 3.
    """

    first: Array
    hidden: Array
    last: Array

    @classmethod
    def start(cls, size: Size, scale: int, rng: np.random.Generator) -> Self:
        """Return layers that add nothing, and whose hidden ones nearly pass their input on."""
        depth, width = size

        def noise(layers: int, inputs: int) -> Array:
            values = rng.uniform(-1, 1, (layers, width, inputs + 1)) / np.sqrt(inputs)
            values[..., -1] = 0
            return np.asarray(values, np.float32)

        hidden, channels = noise(depth, 9 * width) / 2, np.arange(width)
        hidden[:, channels, 9 * channels + 4] += 1
        return cls(noise(1, 25), hidden, np.zeros((1, scale**2, 9 * width + 1), np.float32))


def bicubic_kernel(scale: int) -> Array:
    """Return the (scale * scale, 1, 5, 5) convolution with an output for each large pixel."""
    weights = cubic_weights(scale)
    return np.asarray(np.einsum("ya,xb->abyx", weights, weights), np.float32).reshape(-1, 1, 5, 5)
