"""Capture and replay of CUDA graphs from preallocated buffers, and the one thread that makes all CUDA calls."""

import os
import queue
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from spr_runtime.array_types import Float32s

WARM_UP_RUNS = 4  # onnxruntime allocates during the first runs of a graph, and then captures it


class CapturedGraph:
    """An onnxruntime session's graph for one batch size, with every input and output bound to a device buffer."""

    def __init__(self, ort: Any, session: Any, batch_size: int) -> None:
        self._session = session
        self._binding = session.io_binding()
        self._run_options = ort.RunOptions()
        self._run_options.add_run_config_entry("gpu_graph_id", str(batch_size))
        self._staging = {node.name: np.ones((batch_size, *node.shape[1:]), np.float32) for node in session.get_inputs()}
        self._inputs = {name: ort.OrtValue.ortvalue_from_numpy(rows, "cuda", 0) for name, rows in self._staging.items()}
        self._outputs = {
            node.name: ort.OrtValue.ortvalue_from_shape_and_type([batch_size, *node.shape[1:]], np.float32, "cuda", 0)
            for node in session.get_outputs()
        }
        for name, buffer in self._inputs.items():
            self._binding.bind_ortvalue_input(name, buffer)
        for name, buffer in self._outputs.items():
            self._binding.bind_ortvalue_output(name, buffer)
        for _ in range(WARM_UP_RUNS):
            self._run_graph()

    def replay(self, feeds: Mapping[str, Float32s], row_count: int, output_names: Sequence[str]) -> list[Float32s]:
        """Run `row_count` rows, at most the batch size, and copy the outputs in `output_names` to the host."""
        for name, buffer in self._inputs.items():
            staging = self._staging[name]
            staging[:row_count] = feeds[name]  # the other rows keep earlier values, and their outputs are dropped
            buffer.update_inplace(staging)
        self._run_graph()
        return [self._outputs[name].numpy()[:row_count] for name in output_names]

    def _run_graph(self) -> None:
        # A copy from pageable memory may return before it has reached the device, and the graph has its own stream.
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._run_options)


def call_on_cuda_thread[Output](function: Callable[[], Output]) -> Output:
    """Call `function` on this process's CUDA thread, and wait for its result.

    onnxruntime keeps captured graphs for each thread that runs them, the buffers are shared, and no other CUDA call may
    overlap a capture. One thread for all sessions meets these three constraints.
    """
    replies: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    _get_call_queue().put((function, replies))
    output: Output
    output, error = replies.get()
    if error:
        raise error
    return output


def release_on_cuda_thread(owner: object, graphs: dict[int, CapturedGraph]) -> None:
    """Free `graphs` on the CUDA thread once `owner` is garbage-collected, so that this cannot overlap a capture."""
    # At exit the daemon thread could be stopped in the middle of a CUDA call.
    weakref.finalize(owner, _get_call_queue().put, (graphs.clear, queue.SimpleQueue())).atexit = False


_CallQueue = queue.SimpleQueue[tuple[Callable[[], Any], queue.SimpleQueue[Any]]]
_START_LOCK = threading.Lock()


def _get_call_queue() -> _CallQueue:
    with _START_LOCK:
        return _start_cuda_thread(os.getpid())


@cache
def _start_cuda_thread(process_id: int) -> _CallQueue:
    """Start one thread for each `process_id`, since a forked child does not inherit its parent's."""
    calls = _CallQueue()
    # Unlike an executor's thread, a daemon still serves other threads after the main thread has ended.
    threading.Thread(target=_serve_calls, args=(calls,), name="spr-cuda", daemon=True).start()
    return calls


def _serve_calls(calls: _CallQueue) -> None:
    while True:
        _complete_call(*calls.get())


def _complete_call(function: Callable[[], Any], replies: queue.SimpleQueue[Any]) -> None:
    try:
        replies.put((function(), None))
    except BaseException as error:
        replies.put((None, error))
