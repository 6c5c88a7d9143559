"""Writing an ONNX graph of one input and one output, a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mi_dask.numeric import Array

INPUT = "pixels"

Shape = Sequence[int | str]  # a name stands for any length


class Graph:
    """A graph collects nodes, which start from the value INPUT."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node, and return the name of its output. Arrays become constants."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def serialize(self, name: str, input_shape: Shape, output_shape: Shape) -> bytes:
        """Return the file of a float32 model, whose result is that of the last node."""
        self._nodes[-1].output[0] = "result"
        pixels = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, input_shape)
        result = helper.make_tensor_value_info("result", TensorProto.FLOAT, output_shape)
        graph = helper.make_graph(self._nodes, name, [pixels], [result], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(model.SerializeToString())

    def _constant(self, values: Array) -> str:
        name = f"constant{len(self._constants)}"
        typed = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(typed, name))
        return name
