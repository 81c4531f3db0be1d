"""Reads quantized weights from one ONNX graph, and builds another graph with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


class QuantizedTensor(NamedTuple):
    """int8 weights that represent (values - zero_point) * scale."""

    values: NDArray[np.int8]
    scale: NDArray[np.float32]
    zero_point: NDArray[np.int8]

    def dequantize(self) -> NDArray[np.float32]:
        return (self.values.astype(np.float32) - self.zero_point) * self.scale


class OnnxWeights:
    """The initializers of an exported PyTorch model, looked up by the nodes that use them.

    Args:
        path: of the ONNX file.
        prefix: removed from the node names.
    """

    def __init__(self, path: Path, prefix: str = "/") -> None:
        graph = onnx.load(path).graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        branches = [
            attribute.g
            for node in graph.node
            for attribute in node.attribute
            if attribute.name == "else_branch"
        ]
        self._inputs_by_node = {
            node.name.removeprefix(prefix): node.input
            for subgraph in [graph, *branches]
            for node in subgraph.node
        }

    def get_vector(self, node_name: str) -> NDArray[Any]:
        """Return the node's last initializer, flattened: a bias or a normalization gain."""
        *_, name = (name for name in self._inputs_by_node[node_name] if name in self._tensors)
        return numpy_helper.to_array(self._tensors[name]).ravel()

    def concatenate_matrices(self, *modules: str) -> QuantizedTensor:
        """Return the weights of projections of one input, with shape (inputs, total outputs)."""
        names = (self._inputs_by_node[f"{module}/MatMul_quant"][1] for module in modules)
        values, scales, zero_points = zip(
            *(self.get_quantized_tensor(name.removesuffix("_quantized")) for name in names),
            strict=True,
        )
        widths = [part.shape[1] for part in values]
        return QuantizedTensor(
            np.hstack(values), np.repeat(scales, widths), np.repeat(zero_points, widths)
        )

    def get_quantized_tensor(self, name: str) -> QuantizedTensor:
        """Return the initializer `name` as int8, with a scalar scale and zero point."""
        values, scale, zero_point = (
            numpy_helper.to_array(self._tensors[f"{name}_{part}"])
            for part in ("quantized", "scale", "zero_point")
        )
        if values.dtype == np.uint8:  # the signed kernels are faster, and the shift is exact
            values, zero_point = (
                np.asarray(part ^ 128).view(np.int8) for part in (values, zero_point)
            )
        elif zero_point.dtype == np.float32:  # stored as an offset to add after scaling
            zero_point = np.round(-zero_point / scale).astype(np.int8)
        return QuantizedTensor(values, scale.reshape(()), zero_point.reshape(()))


class GraphBuilder:
    """Builds an ONNX graph. Each `add_*` method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self._model = helper.make_model(
            helper.make_graph([], "streamqa", [], []),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
            ir_version=8,
        )
        self._graph = self._model.graph

    def add_input(self, name: str, element_type: int = FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, element_type, None))
        return name

    def add_node(
        self, op_type: str, *arguments: str | NDArray[Any] | Sequence[int], **attributes: Any
    ) -> str:
        """Add an operator. `arguments` are names of values, or arrays that become constants."""
        input_names = [
            argument if isinstance(argument, str) else self._add_constant(argument)
            for argument in arguments
        ]
        output_name = f"node{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op_type, input_names, [output_name], **attributes))
        return output_name

    def add_quantized_matmul(
        self, x: str, weights: QuantizedTensor, bias: NDArray[Any] | None = None
    ) -> str:
        """Add `x @ weights + bias`. `x` is quantized dynamically."""
        bias_inputs = [] if bias is None else [bias]
        return self.add_node(
            "DynamicQuantizeMatMul", x, *weights, *bias_inputs, domain="com.microsoft"
        )

    def add_gelu(self, x: str) -> str:
        return self.add_node("Gelu", x, domain="com.microsoft")

    def add_slice(self, x: str, start: int, stop: int, axis: int = 0) -> str:
        return self.add_node("Slice", x, [start], [stop], [axis])

    def serialize(self, outputs: Sequence[str]) -> bytes:
        """Declare the float `outputs`, and return the model in ONNX's file format."""
        self._graph.output.extend(
            helper.make_tensor_value_info(name, FLOAT, None) for name in outputs
        )
        return bytes(self._model.SerializeToString())

    def _add_constant(self, values: NDArray[Any] | Sequence[int]) -> str:
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        tensor = self._graph.initializer.add()
        tensor.name = f"constant{len(self._graph.initializer)}"
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor.dims.extend(array.shape)
        tensor.raw_data = array.tobytes()
        return str(tensor.name)
