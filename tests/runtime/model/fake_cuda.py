"""A stand-in for onnxruntime's CUDA provider. It computes on the CPU, and enforces the rules of CUDA graphs."""

import threading
from dataclasses import dataclass, field

import numpy as np

from spr_runtime.model.session import CPU_PROVIDER, CUDA_PROVIDER, import_onnxruntime

RUNS_BEFORE_CAPTURE = 2


@dataclass
class FakeCuda:
    fault: str | None = None
    is_preloaded: bool = False
    replayed_sizes: list = field(default_factory=list)
    copied_shapes: list = field(default_factory=list)
    threads: set = field(default_factory=set)


def install_fake_cuda(monkeypatch):
    ort, state = import_onnxruntime(), FakeCuda()
    real_session = ort.InferenceSession

    class DeviceBuffer:
        def __init__(self, array):
            self.array = array

        @classmethod
        def ortvalue_from_numpy(cls, array, device, _device_id):
            assert device == "cuda"
            return cls(array.copy())

        @classmethod
        def ortvalue_from_shape_and_type(cls, shape, dtype, device, _device_id):
            assert device == "cuda"
            return cls(np.full(shape, np.nan, dtype))

        def update_inplace(self, array):
            assert (array.shape, array.dtype) == (self.array.shape, self.array.dtype)
            self.array[:] = array

        def numpy(self):
            state.copied_shapes.append(self.array.shape)
            return self.array.copy()

    class Binding:
        def __init__(self):
            self.inputs, self.outputs = {}, {}
            self.bind_ortvalue_input, self.bind_ortvalue_output = self.inputs.__setitem__, self.outputs.__setitem__
            self.synchronize_inputs = lambda: None

    class CudaSession:
        def __init__(self, graph, options, providers, enable_fallback):
            assert state.is_preloaded and not enable_fallback
            expected = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC", "enable_cuda_graph": "1"}
            assert providers == [(CUDA_PROVIDER, expected)]
            if state.fault == "no driver":
                raise RuntimeError("CUDA driver version is insufficient")
            if state.fault == "selects the CPU":
                exec("print('EP Error\\nFalling back')", vars(ort))
            self.cpu = real_session(graph, options, providers=[CPU_PROVIDER])
            self.get_inputs, self.get_outputs, self.io_binding = self.cpu.get_inputs, self.cpu.get_outputs, Binding
            self.may_fall_back = True
            self.run_counts, self.captured = {}, {}

        def disable_fallback(self):
            self.may_fall_back = False

        def get_providers(self):
            return [CUDA_PROVIDER] * (state.fault != "selects the CPU") + [CPU_PROVIDER]

        def run_with_iobinding(self, binding, run_options):
            assert not self.may_fall_back
            if state.fault == "no cuDNN":
                raise RuntimeError("libcudnn.so.9 is missing")
            state.threads.add(threading.get_ident())
            graph_id = run_options.get_run_config_entry("gpu_graph_id")
            self.run_counts[graph_id] = self.run_counts.get(graph_id, 0) + 1
            if self.run_counts[graph_id] <= RUNS_BEFORE_CAPTURE:
                return
            # A replay ignores its binding, and uses the addresses from the capture.
            is_replay = graph_id in self.captured
            inputs, outputs = self.captured.setdefault(graph_id, (dict(binding.inputs), dict(binding.outputs)))
            batch_size = len(inputs["noise"].array)
            if is_replay and state.fault == "stale replay" and batch_size > 1:
                return
            state.replayed_sizes.append(batch_size)
            feeds = {name: buffer.array for name, buffer in inputs.items()}
            for buffer, values in zip(outputs.values(), self.cpu.run(list(outputs), feeds), strict=True):
                buffer.array[:] = values

    def open_session(graph, options, providers, **keywords):
        return (real_session if providers == [CPU_PROVIDER] else CudaSession)(graph, options, providers, **keywords)

    monkeypatch.setattr(ort, "InferenceSession", open_session)
    monkeypatch.setattr(ort, "OrtValue", DeviceBuffer)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CUDA_PROVIDER] * (state.fault != "CPU wheel"))
    monkeypatch.setattr(ort, "preload_dlls", lambda: setattr(state, "is_preloaded", True))
    return state
