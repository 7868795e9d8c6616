"""ONNX graphs of ResNet stages, in float32 or INT8, built from their modules, since an export takes seconds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torchvision.models.resnet import BasicBlock

INPUT_NAME = "input"
#: Without VNNI, x86 sums two products of uint8 and int8 in 16 bits, which overflow if a weight exceeds this.
_MAX_QUANTIZED_WEIGHT = 63
#: The range of a standardised image, in standard deviations.
_INPUT_RANGE = (-3.0, 9.0)


class FloatGraph:
    """Builds one float32 graph with an output for each stage. The stages' batch norms must be folded.

    Attributes:
        kernels: The convolution weights by name. The model refers to them as external data.
    """

    def __init__(self) -> None:
        self.kernels: dict[str, NDArray] = {}
        self._nodes: list[Any] = []
        self._initializers: list[TensorProto] = []

    def build_model(self, stages: Iterable[nn.Module]) -> bytes:
        """Return the serialized model. Its input and outputs have shape (batch, channel, height, width)."""
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self._add_stages(stages)]
        images = helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, ["batch", 1, "height", "width"])
        graph = helper.make_graph(self._nodes, "stages", [images], outputs, self._initializers)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

    def _add_stages(self, stages: Iterable[nn.Module]) -> list[str]:
        return self._add_sequence(stages, INPUT_NAME)

    def _add_sequence(self, modules: Iterable[nn.Module], x: str) -> list[str]:
        return [x := self._add_module(module, x) for module in modules]

    def _add_module(self, module: nn.Module, x: str) -> str:
        match module:
            case nn.Sequential():
                return self._add_sequence(module, x)[-1]
            case BasicBlock():
                shortcut = x if module.downsample is None else self._add_conv(module.downsample[0], x, has_relu=False)
                residual = self._add_conv(module.conv2, self._add_conv(module.conv1, x, has_relu=True), has_relu=False)
                return self._add_rectified_sum(residual, shortcut)
            case nn.Conv2d():  # the stem, which includes the ReLU after it
                return self._add_conv(module, x, has_relu=True)
            case nn.ReLU() | nn.Identity():
                return x
            case nn.MaxPool2d(kernel_size=size, stride=stride, padding=padding):
                return self._add_pool(x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[padding] * 4)
        raise TypeError(f"{type(module).__name__} has no ONNX translation.")

    def _add_conv(self, conv: nn.Conv2d, x: str, has_relu: bool) -> str:
        kernel, bias = _get_parameters(conv)
        inputs = [x, self._add_kernel(kernel), self._add_constant(bias)]
        x = self._add_node("Conv", inputs, strides=conv.stride, pads=conv.padding * 2)
        return self._add_node("Relu", [x]) if has_relu else x

    def _add_rectified_sum(self, first: str, second: str) -> str:
        return self._add_node("Relu", [self._add_node("Add", [first, second])])

    def _add_pool(self, x: str, **attributes: Any) -> str:
        return self._add_node("MaxPool", [x], **attributes)

    def _add_node(self, operator: str, inputs: list[str], **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [name := f"node{len(self._nodes)}"], **attributes))
        return name

    def _add_constant(self, value: NDArray | np.generic) -> str:
        name = f"constant{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _add_kernel(self, kernel: NDArray) -> str:
        name, data_type = f"kernel{len(self.kernels)}", helper.np_dtype_to_tensor_dtype(kernel.dtype)
        tensor = TensorProto(name=name, dims=kernel.shape, data_type=data_type, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value=name)
        self._initializers.append(tensor)
        self.kernels[name] = kernel
        return name


class QuantizedGraph(FloatGraph):
    """Builds one INT8 graph, whose only output is the last stage's.

    Args:
        output_ranges: The (low, high) of each convolution's output. Values outside it are clipped.
    """

    def __init__(self, output_ranges: Mapping[nn.Module, tuple[float, float]]) -> None:
        super().__init__()
        self._output_ranges = output_ranges
        self._ranges: dict[str, tuple[float, float]] = {}

    def _add_stages(self, stages: Iterable[nn.Module]) -> list[str]:
        x = self._add_sequence(stages, self._add_quantized_node("QuantizeLinear", [INPUT_NAME], _INPUT_RANGE))[-1]
        return [self._add_node("DequantizeLinear", self._get_operand(x))]

    def _add_conv(self, conv: nn.Conv2d, x: str, has_relu: bool) -> str:
        kernel, bias = _get_parameters(conv)
        # One scale for each output channel. The lower limit keeps the bias of a dead channel within int32.
        scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / _MAX_QUANTIZED_WEIGHT, 1e-6)
        inputs = [
            *self._get_operand(x),
            self._add_kernel(np.rint(kernel / scales[:, None, None, None]).astype(np.int8)),
            self._add_constant(scales),
            self._add_constant(np.zeros(len(scales), np.int8)),
        ]
        bias_name = self._add_constant(np.rint(bias / scales / _compute_scale(self._ranges[x])).astype(np.int32))
        low, high = self._output_ranges[conv]
        # Clipping at a range that starts from 0 is the ReLU.
        value_range = (0.0 if has_relu else low, high)
        return self._add_quantized_node(
            "QLinearConv", inputs, value_range, bias_name, strides=conv.stride, pads=conv.padding * 2
        )

    def _add_rectified_sum(self, first: str, second: str) -> str:
        inputs = [*self._get_operand(first), *self._get_operand(second)]
        high = float(np.hypot(self._ranges[first][1], self._ranges[second][1]))
        return self._add_quantized_node("QLinearAdd", inputs, (0.0, high), domain="com.microsoft")

    def _add_pool(self, x: str, **attributes: Any) -> str:
        self._ranges[name := super()._add_pool(x, **attributes)] = self._ranges[x]
        return name

    def _add_quantized_node(
        self, operator: str, inputs: list[str], value_range: tuple[float, float], *last_inputs: str, **attributes: Any
    ) -> str:
        name = self._add_node(operator, [*inputs, *self._add_quantization(value_range), *last_inputs], **attributes)
        self._ranges[name] = value_range
        return name

    def _get_operand(self, x: str) -> list[str]:
        return [x, *self._add_quantization(self._ranges[x])]

    def _add_quantization(self, value_range: tuple[float, float]) -> list[str]:
        """Add the scale and the zero point that map `value_range` to uint8."""
        scale = _compute_scale(value_range)
        return [self._add_constant(np.float32(scale)), self._add_constant(np.uint8(round(-value_range[0] / scale)))]


def _compute_scale(value_range: tuple[float, float]) -> float:
    return (value_range[1] - value_range[0]) / 255


def _get_parameters(conv: nn.Conv2d) -> tuple[NDArray, NDArray]:
    return conv.weight.contiguous().numpy(force=True), conv.get_parameter("bias").numpy(force=True)
