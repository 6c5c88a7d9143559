"""Writing the trained network as an ONNX graph."""

from math import isqrt

import numpy as np

from mi_dask.networks.graph import INPUT, Graph
from mi_dask.numeric import Array
from mi_dask.superres.methods.network.layers import CONTEXT, GAIN, SLOPE, Layers, bicubic_kernel


def write_graph(layers: Layers) -> bytes:
    """Return a graph that enlarges (images, 1, height, width) luma from 0 to 1."""
    graph, (first,), (last,) = Graph(), layers.first, layers.last
    scale = isqrt(len(last))
    padded = graph.add("Pad", INPUT, np.array([0, 0, CONTEXT, CONTEXT] * 2), mode="edge")
    taps = first[:, :-1] - first[:, :-1].mean(axis=1, keepdims=True)
    maps = graph.add("Conv", padded, GAIN * taps.reshape(-1, 1, 5, 5), first[:, -1])
    for matrix in (*layers.hidden, last / GAIN):
        active = graph.add("LeakyRelu", maps, alpha=SLOPE)
        maps = graph.add("Conv", active, *_kernel_and_bias(matrix), pads=[1] * 4)
    cells = graph.add("Add", maps, graph.add("Conv", padded, bicubic_kernel(scale)))
    graph.add("DepthToSpace", cells, blocksize=scale)
    small, large = ("images", 1, "height", "width"), ("images", 1, "large_height", "large_width")
    return graph.serialize(f"mi-dask x{scale}", small, large)


def reach_of(layers: Layers) -> int:
    """Return the radius of the receptive field, in small pixels."""
    return CONTEXT + len(layers.hidden) + 1


def _kernel_and_bias(matrix: Array) -> tuple[Array, Array]:
    return matrix[:, :-1].reshape(len(matrix), -1, 3, 3), matrix[:, -1]
