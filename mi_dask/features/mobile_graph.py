"""Writing MobileNetV3 (Howard et al. 2019) as an ONNX graph, straight from timm's weights."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from mi_dask.errors import InputError
from mi_dask.networks.graph import INPUT, Graph
from mi_dask.numeric import Array


class _Architecture(NamedTuple):
    """This holds what the shapes of a network's weights do not tell."""

    repository: str
    revision: str
    halving: tuple[int, ...]  # the stages whose first block has a stride of 2
    first_swish: int  # the stages before it use ReLU


_ARCHITECTURES = {
    "large": _Architecture(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        (1, 2, 3, 5),
        3,
    ),
    "small": _Architecture(
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        (0, 1, 2, 4),
        2,
    ),
}
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
_TEXTURE_WEIGHT = 0.4  # of the earliest layer, against the others' 1


def fetch_weights(size: str) -> dict[str, Array]:
    """Return the weights of the "large" or "small" network, which are downloaded only once."""
    repository, revision, *_ = _ARCHITECTURES[size]
    try:
        return load_file(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # the hub's client passes on the errors of several libraries
        raise InputError(
            f"cannot download {repository} from Hugging Face ({type(error).__name__}). Check the "
            "connection and HF_HOME, or use the features `rich`, which need no download."
        ) from error


def write_graph(weights: dict[str, Array], size: str, side: int) -> bytes:
    """Return a graph that maps sRGB `pixels` (1, 3, side, side) to one row of length 1.

    The row joins four layers. The last before the classifier tells what is shown, and the quarters
    of the last bottleneck tell where. The channel means of two earlier layers tell textures apart,
    and one object from another of its kind.
    """
    graph, architecture = _Graph(weights), _ARCHITECTURES[size]
    maps = graph.add("Div", graph.add("Sub", INPUT, _MEAN), _DEVIATION)
    maps = graph.add("HardSwish", graph.convolve(maps, "conv_stem", "bn1", stride=2))
    blocks = sorted({tuple(name.split(".")[1:3]) for name in weights if name.startswith("blocks")})
    for stage, members in groupby(blocks[:-1], key=lambda block: int(block[0])):
        textures = maps  # which ends as the last stage's input
        activation = "HardSwish" if stage >= architecture.first_swish else "Relu"
        for _, number in members:
            stride = 2 if number == "0" and stage in architecture.halving else 1
            maps = graph.bottleneck(maps, f"blocks.{stage}.{number}", activation, stride)

    cells, last = side // 32, "blocks." + ".".join(blocks[-1])
    window = {"kernel_shape": [(cells + 1) // 2] * 2, "strides": [cells // 2] * 2}
    quarters = graph.add("AveragePool", maps, **window)
    maps = graph.add("HardSwish", graph.convolve(maps, f"{last}.conv", f"{last}.bn1"))
    head = graph.add("HardSwish", graph.convolve(graph.add("GlobalAveragePool", maps), "conv_head"))
    layers = (
        head,
        quarters,
        graph.means[f"blocks.{stage}.0"],
        graph.add("GlobalAveragePool", textures),
    )
    *parts, earliest = map(graph.unit, layers)
    parts.append(graph.add("Mul", earliest, np.array(_TEXTURE_WEIGHT)))
    graph.unit(graph.add("Concat", *parts, axis=1))
    return graph.serialize("mobilenet", [1, 3, side, side], [1, "width"])


class _Graph(Graph):
    """Each of these methods adds some nodes, and returns the name of their output."""

    def __init__(self, weights: dict[str, Array]) -> None:
        super().__init__()
        self._weights = weights
        self.means: dict[str, str] = {}  # what each block's squeeze-and-excitation pools

    def unit(self, maps: str) -> str:
        return self.add("LpNormalization", self.add("Flatten", maps), axis=1)

    def convolve(self, maps: str, layer: str, norm: str | None = None, stride: int = 1) -> str:
        """Add a convolution, with its batch normalisation folded in."""
        kernel, bias = self._weights[f"{layer}.weight"], self._weights.get(f"{layer}.bias")
        if norm:
            parts = ("weight", "bias", "running_mean", "running_var")
            gain, shift, mean, variance = (self._weights[f"{norm}.{part}"] for part in parts)
            gain = gain / np.sqrt(variance + 1e-5)
            kernel, bias = kernel * gain[:, None, None, None], shift - mean * gain
        assert bias is not None
        groups, padding = len(kernel) if kernel.shape[1] == 1 else 1, [kernel.shape[2] // 2] * 4
        return self.add(
            "Conv", maps, kernel, bias, group=groups, pads=padding, strides=[stride] * 2
        )

    def bottleneck(self, inputs: str, block: str, activation: str, stride: int) -> str:
        """Add an inverted residual block. The network's first has no expansion."""
        expands = f"{block}.conv_pwl.weight" in self._weights
        layers = ["conv_pw", "conv_dw", "conv_pwl"] if expands else ["conv_dw", "conv_pw"]
        maps = inputs
        for number, layer in enumerate(layers[:-1], start=1):
            step = stride if layer == "conv_dw" else 1
            maps = self.convolve(maps, f"{block}.{layer}", f"{block}.bn{number}", step)
            maps = self.add(activation, maps)
        if f"{block}.se.conv_reduce.weight" in self._weights:
            self.means[block] = self.add("GlobalAveragePool", maps)
            squeezed = self.add("Relu", self.convolve(self.means[block], f"{block}.se.conv_reduce"))
            excited = self.convolve(squeezed, f"{block}.se.conv_expand")
            maps = self.add("Mul", maps, self.add("HardSigmoid", excited, alpha=1 / 6, beta=0.5))
        maps = self.convolve(maps, f"{block}.{layers[-1]}", f"{block}.bn{len(layers)}")
        first, last = (self._weights[f"{block}.{layers[end]}.weight"] for end in (0, -1))
        keeps_shape = stride == 1 and len(last) == (first.shape[1] if expands else len(first))
        return self.add("Add", inputs, maps) if keeps_shape else maps
