"""The plane network's encoder stages, in PyTorch and on ONNX Runtime."""

from __future__ import annotations

import os
import threading
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

#: An INT8 activation covers this many of its batch norm's standard deviations on each side of the mean.
_RANGE_DEVIATIONS = 6.0
_SESSION_LOCK = threading.Lock()


class Stages(nn.ModuleList):
    """A sequence of ResNet stages."""

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Return each stage's feature map."""
        maps = [x]
        for stage in self:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def approximate_last_map(self, x: torch.Tensor) -> torch.Tensor:
        """Return the last stage's feature map, possibly in reduced precision."""
        return self(x)[-1]


class CompiledStages(Stages):
    """Frozen stages that run on ONNX Runtime where it is installed and the input is on the CPU, else in PyTorch.

    Construct it before the batch norms are folded, and call it after. Their statistics give the INT8 ranges, so any
    weights can be quantized without calibration images.
    """

    def __init__(self, stages: Stages) -> None:
        super().__init__(stages)
        self._output_ranges = [
            _estimate_output_range(module) for module in self.modules() if isinstance(module, nn.BatchNorm2d)
        ]
        self._is_installed = all(find_spec(name) for name in ("onnx", "onnxruntime"))
        self._sessions: dict[tuple[bool, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_sessions": {}}

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        if not self._is_supported(x) or torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        return self._run_session(x, is_quantized=False)

    def approximate_last_map(self, x: torch.Tensor) -> torch.Tensor:
        return self._run_session(x, is_quantized=True)[0] if self._is_supported(x) else super().approximate_last_map(x)

    def _is_supported(self, x: torch.Tensor) -> bool:
        is_recorded = x.requires_grad or torch.jit.is_tracing() or torch.compiler.is_compiling()
        return self._is_installed and x.is_cpu and x.dtype == torch.float32 and not is_recorded

    def _run_session(self, x: torch.Tensor, is_quantized: bool) -> list[torch.Tensor]:
        # A session's thread count is fixed, and PyTorch's differs between a worker thread and the main one.
        key = (is_quantized, torch.get_num_threads())
        with _SESSION_LOCK:
            if key not in self._sessions:
                self._sessions[key] = self._create_session(*key)
        session = self._sessions[key]
        return [torch.from_numpy(output) for output in session.run(None, {session.get_inputs()[0].name: x.numpy()})]

    def _create_session(self, is_quantized: bool, thread_count: int) -> Any:
        # ONNX Runtime uploads telemetry unless this is set before its import. The call below covers an earlier import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        from monai_fbw.networks.onnx_graph import FloatGraph, QuantizedGraph

        onnxruntime.disable_telemetry_events()
        convs = (module for module in self.modules() if isinstance(module, nn.Conv2d))
        graph = QuantizedGraph(dict(zip(convs, self._output_ranges, strict=True))) if is_quantized else FloatGraph()
        model = graph.build_model(self)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.add_session_config_entry("session.force_spinning_stop", "1")
        kernels = [onnxruntime.OrtValue.ortvalue_from_numpy(kernel) for kernel in graph.kernels.values()]
        options.add_external_initializers(list(graph.kernels), kernels)
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _estimate_output_range(norm: nn.BatchNorm2d) -> tuple[float, float]:
    mean, radius = norm.bias.detach(), _RANGE_DEVIATIONS * norm.weight.detach().abs()
    return min(float((mean - radius).min()), 0.0), max(float((mean + radius).max()), 1e-3)
