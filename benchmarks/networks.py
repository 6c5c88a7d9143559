"""FSRCNN and SRCNN with random weights. A network's time does not depend on its weights."""

from collections.abc import Callable

import cv2
import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

Network = Callable[[np.ndarray], np.ndarray]  # from luma to luma


def on_onnxruntime(name: str, scale: int, threads: int) -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(_model(name, scale), options)
    return lambda luma: session.run(None, {"x0": luma[None, None]})[0][0, 0]


def on_opencv(name: str, scale: int) -> Network:
    """The engine of OpenCV's dnn_superres, on one thread."""
    cv2.setNumThreads(1)
    network = cv2.dnn.readNetFromONNX(np.frombuffer(_model(name, scale), np.uint8))

    def run(luma: np.ndarray) -> np.ndarray:
        network.setInput(luma[None, None])
        return network.forward()[0, 0]

    return run


def _model(name: str, scale: int) -> bytes:
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(kind: str, *shapes: tuple[int, ...], **options) -> None:
        names = [f"w{len(nodes)}-{place}" for place in range(len(shapes))]
        for own, shape in zip(names, shapes, strict=True):
            weights.append(numpy_helper.from_array(rng.normal(0, 0.05, shape).astype("f"), own))
        nodes.append(
            helper.make_node(kind, [f"x{len(nodes)}", *names], [f"x{len(nodes) + 1}"], **options)
        )

    layers = _layers(name, scale)
    for place, (inputs, outputs, side) in enumerate(layers):
        add(
            "Conv",
            (outputs, inputs, side, side),
            (outputs,),
            pads=[side // 2] * 4,
            kernel_shape=[side] * 2,
        )
        if place < len(layers) - 1:
            add("PRelu", (outputs, 1, 1)) if name == "fsrcnn" else add("Relu")
    if name == "fsrcnn":
        add("DepthToSpace", blocksize=scale)

    ends = (
        [
            helper.make_tensor_value_info(
                end, TensorProto.FLOAT, [1, 1, f"{end}-rows", f"{end}-columns"]
            )
        ]
        for end in ("x0", f"x{len(nodes)}")
    )
    graph = helper.make_graph(nodes, name, *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def _layers(name: str, scale: int) -> list[tuple[int, int, int]]:
    """Each convolution's inputs, outputs and side."""
    if name == "srcnn":  # 9-5-5, the one that scores 32.75 dB
        return [(1, 64, 9), (64, 32, 5), (32, 1, 5)]
    # FSRCNN(56, 12, 4). Its 9 x 9 deconvolution is faster as a convolution and a shuffle.
    return [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1), (56, scale**2, 3)]
