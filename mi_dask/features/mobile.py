"""Features from a small pretrained network, which onnxruntime runs without torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mi_dask.features.picture import Picture
from mi_dask.networks.session import open_session
from mi_dask.numeric import Array, compiled, packed


class Variant(NamedTuple):
    """A variant names a MobileNetV3, the side of its square input, and its features' width."""

    size: str
    side: int
    width: int


# Stored models hold the network itself, so a better one may take over a name.
VARIANTS = {
    "mobilenet": Variant("large", 160, 2704),
    "mobilenet-fast": Variant("small", 160, 1744),
    "mobilenet-fine": Variant("large", 224, 2704),
}


def fetch_graph(name: str) -> Array:
    """Return the bytes of a variant's ONNX graph."""
    from mi_dask.features import mobile_graph  # slow to import, and stored models need none of it

    size, side, _ = VARIANTS[name]
    graph = mobile_graph.write_graph(mobile_graph.fetch_weights(size), size, side)
    return np.frombuffer(graph, np.uint8)


def features_of(pictures: Sequence[Picture], graph: Array, digest: str) -> Array:
    """Return (pictures, width) features, given the bytes of an ONNX `graph` and their `digest`."""
    session = open_session(graph.data, digest)
    side = session.get_inputs()[0].shape[-1]
    # Batches gain little on one core, and would make a row's rounding depend on its batch.
    inputs = ({"pixels": _planes(packed(picture.pixels), side)} for picture in pictures)
    return np.concatenate([session.run(None, one)[0] for one in inputs])


def _planes(pixels: Array, side: int) -> Array:
    """Squeeze (height, width, 1 or 3) pixels into (1, 3, side, side), as `Picture.rgb` would.

    Pillow's resizing takes nearly as long as the network, and this a tenth of that.
    """
    height, width, bands = pixels.shape
    columns = _resized(pixels.reshape(height, -1), side).T
    planes = _resized(packed(columns).reshape(width, -1), side).reshape(side, bands, side)
    return packed(np.broadcast_to(planes.transpose(1, 2, 0), (1, 3, side, side)))


@compiled
def _resized(rows: Array, count: int) -> Array:
    """Resample (n, width) `rows` to (count, width), with a triangle filter that antialiases."""
    resized = np.zeros((count, rows.shape[1]), np.float32)
    step = len(rows) / count
    reach = max(step, 1.0)
    for index in range(count):
        centre, output = (index + 0.5) * step, resized[index]
        total = np.float32(0)
        first, stop = int(centre - reach + 0.5), int(centre + reach + 0.5)
        for near in range(max(first, 0), min(stop, len(rows))):
            weight, row = np.float32(max(1 - abs(near + 0.5 - centre) / reach, 0)), rows[near]
            total += weight
            for column in range(len(output)):
                output[column] += weight * row[column]
        for column in range(len(output)):
            output[column] /= total
    return resized
