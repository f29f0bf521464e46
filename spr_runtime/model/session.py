"""Running an ONNX graph on the CPU or on CUDA. This is the only module that imports onnxruntime."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import metadata
from typing import Any, Literal

import numpy as np

from spr_runtime.array_types import Float32s
from spr_runtime.errors import DeviceError, ModelError
from spr_runtime.model.cuda_graphs import CapturedGraph, call_on_cuda_thread, release_on_cuda_thread
from spr_runtime.model.forks import ForkGate
from spr_runtime.model.graph_rewriting import rewrite_graph, unfold_patches

Device = Literal["auto", "cpu", "cuda"]
Tensors = dict[str, Float32s]
"""Inputs or outputs by their names in the ONNX file, each with a row for each joint."""

WHEELS = CPU_WHEEL, GPU_WHEEL = ("onnxruntime", "onnxruntime-gpu")
CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC", "enable_cuda_graph": "1"}
LOG_WARNING, LOG_FATAL = 2, 4
PRINTING_MODULES = ("onnxruntime", "onnxruntime.capi.onnxruntime_inference_collection")

INSTALL_ADVICE = 'in the project\'s directory run pip install ".[cpu]", or ".[gpu]" for CUDA'
REINSTALL_ADVICE = f"pip uninstall -y {' '.join(WHEELS)}, then {INSTALL_ADVICE}"
WINDOWS_ADVICE = "install Microsoft's Visual C++ Redistributable, which onnxruntime needs. If it is installed"
CUDA_ADVICE = 'Check the card and its driver with nvidia-smi; pip install ".[gpu]" brings CUDA and cuDNN'

_FORK_GATE = ForkGate()


def get_installed_wheels() -> dict[str, str]:
    """Return the version of each installed onnxruntime wheel."""
    versions = {}
    for wheel in WHEELS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[wheel] = metadata.version(wheel)
    return versions


def import_onnxruntime() -> Any:
    """Return the module with its telemetry disabled, or raise a `DeviceError` that says how to repair it."""
    wheels = get_installed_wheels()
    if len(wheels) > 1:
        raise DeviceError(f"{' and '.join(WHEELS)} overwrite each other: {REINSTALL_ADVICE}", "conflicting_wheels")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; nothing stops the telemetry later
    try:
        with _FORK_GATE:
            import onnxruntime
    except ImportError as error:
        advice = REINSTALL_ADVICE if wheels else INSTALL_ADVICE
        if wheels and sys.platform == "win32":
            advice = f"{WINDOWS_ADVICE}: {advice}"
        raise DeviceError(f"onnxruntime cannot be imported ({error}): {advice}", "onnxruntime_missing") from error
    if not hasattr(onnxruntime, "InferenceSession"):
        raise DeviceError(f"onnxruntime is partly uninstalled: {REINSTALL_ADVICE}", "onnxruntime_incomplete")
    onnxruntime.disable_telemetry_events()  # the Windows wheels ignore the variable
    return onnxruntime


class Session:
    """An ONNX graph on one device, which it never leaves. It is thread-safe.

    `run` splits its rows into batches of the last of `batch_sizes`, which ascend. On CUDA a graph is captured for each
    size, and a batch is padded to the next one. Only the outputs in `output_names` are computed.
    """

    def __init__(
        self, graph: bytes, output_names: Sequence[str], device: Literal["cpu", "cuda"], batch_sizes: Sequence[int]
    ) -> None:
        self.device = device
        self.output_names = tuple(output_names)
        self.batch_sizes = tuple(batch_sizes)
        self._process_id = os.getpid()
        ort = import_onnxruntime()
        self.version: str = ort.__version__
        if device == "cuda" and CUDA_PROVIDER not in ort.get_available_providers():
            text = f'this wheel has no CUDA: pip uninstall -y {CPU_WHEEL}, then pip install ".[gpu]"'
            raise DeviceError(text, "wheel_without_cuda")
        try:
            graph, self._folded_outputs = rewrite_graph(graph, output_names, defer_pixel_shuffle=device == "cpu")
            with _FORK_GATE:
                if device == "cpu":
                    self._session = _create_session(ort, graph, CPU_PROVIDER, has_one_row=self.batch_sizes == (1,))
                else:
                    call_on_cuda_thread(partial(self._capture_graphs, ort, graph))
        except Exception as error:  # onnxruntime's errors have no common base class
            if device == "cuda":
                text = f"CUDA did not start ({_get_first_line(error)}). {CUDA_ADVICE}"
                raise DeviceError(text, "cuda_start_failed") from error
            raise ModelError(f"onnxruntime {self.version} cannot load it: {error}", "graph_load_failed") from error

    def run(self, feeds: Mapping[str, Float32s], output_names: Sequence[str] | None = None) -> Tensors:
        """Return the outputs for one or more rows: all of them, or only those in `output_names`."""
        names = output_names or self.output_names
        row_count = len(next(iter(feeds.values())))
        batch_size = self.batch_sizes[-1]
        if row_count <= batch_size:
            outputs = self._run_batch(feeds, row_count, names)
        else:
            batches = []
            for start in range(0, row_count, batch_size):
                rows = {name: tensor[start : start + batch_size] for name, tensor in feeds.items()}
                batches.append(self._run_batch(rows, min(batch_size, row_count - start), names))
            outputs = list(map(np.concatenate, zip(*batches, strict=True)))
        return dict(zip(names, outputs, strict=True))

    def _run_batch(self, feeds: Mapping[str, Float32s], row_count: int, names: Sequence[str]) -> list[Float32s]:
        if self.device == "cuda":
            return self._replay_graph(feeds, row_count, names)
        try:
            with _FORK_GATE:
                outputs: list[Float32s] = self._session.run(names, feeds)
        except Exception as error:
            raise ModelError(f"onnxruntime {self.version} cannot run it: {error}", "graph_run_failed") from error
        for name in self._folded_outputs.intersection(names):
            index = names.index(name)
            outputs[index] = unfold_patches(outputs[index])
        return outputs

    def _capture_graphs(self, ort: Any, graph: bytes) -> None:
        with _collect_messages(ort) as messages:
            ort.preload_dlls()
            session = _create_session(ort, graph, (CUDA_PROVIDER, CUDA_OPTIONS), has_one_row=False)
        if CUDA_PROVIDER not in session.get_providers():
            raise RuntimeError(messages[0] if messages else "onnxruntime selected the CPU")
        self._graphs = {size: CapturedGraph(ort, session, size) for size in self.batch_sizes}
        release_on_cuda_thread(self, self._graphs)

    def _replay_graph(self, feeds: Mapping[str, Float32s], row_count: int, names: Sequence[str]) -> list[Float32s]:
        if os.getpid() != self._process_id:
            text = 'CUDA does not survive a fork: start worker processes with the "spawn" method'
            raise DeviceError(text, "cuda_after_fork")
        graph = next(graph for size, graph in self._graphs.items() if size >= row_count)
        try:
            with _FORK_GATE:
                return call_on_cuda_thread(partial(graph.replay, feeds, row_count, names))
        except Exception as error:
            text = f"the model failed on CUDA ({_get_first_line(error)}). {CUDA_ADVICE}"
            raise DeviceError(text, "cuda_run_failed") from error


def _create_session(ort: Any, graph: bytes, provider: str | tuple[str, dict[str, str]], has_one_row: bool) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = LOG_FATAL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    if has_one_row:  # the shapes are then computed once
        options.enable_mem_reuse = False  # the buffers are planned in one block anyway, and this is 3% faster
        options.add_free_dimension_override_by_name("batch", 1)
    session = ort.InferenceSession(graph, options, providers=[provider], enable_fallback=0)
    session.disable_fallback()
    return session


@contextlib.contextmanager
def _collect_messages(ort: Any) -> Iterator[list[str]]:
    """Collect what onnxruntime prints while it looks for CUDA, and disable its log.

    It prints to standard output, which may carry JSON. Shadowing `print` in its modules affects no other code.
    """
    messages: list[str] = []
    namespaces = [vars(sys.modules[name]) for name in PRINTING_MODULES if name in sys.modules]
    ort.set_default_logger_severity(LOG_FATAL)
    for namespace in namespaces:
        namespace["print"] = lambda *parts, **_: messages.append(" ".join(map(str, parts)))
    try:
        yield messages
    finally:
        for namespace in namespaces:
            del namespace["print"]
        ort.set_default_logger_severity(LOG_WARNING)


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
