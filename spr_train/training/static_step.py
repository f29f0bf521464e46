"""A training step on static input buffers, which CUDA replays from a graph."""

import warnings
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

WARM_UP_CALLS = 3  # these create the optimizers' state and the libraries' workspaces, which a graph must not do

Tensors = dict[str, Tensor]


class CaptureWarning(RuntimeWarning):
    """A step could not be captured as a CUDA graph."""


class StaticStep:
    """Calls `function` on the same buffers each time, and on CUDA replays its kernels from a captured graph.

    The networks are small, so launching a kernel takes longer than running it. A graph repeats only tensor operations:
    whatever changes between calls, such as the learning rate, must be an input, and the shapes must not change.
    Warm-up calls are real steps, so the number of updates equals the number of calls.
    """

    def __init__(self, function: Callable[[Tensors], Tensors], device: torch.device, use_graph: bool = True) -> None:
        self._function = function
        self._device = device
        self._use_graph = use_graph and device.type == "cuda"
        self._buffers: Tensors = {}
        self._outputs: Tensors = {}
        self._graph: torch.cuda.CUDAGraph | None = None
        self._call_count = 0

    def __call__(self, inputs: Mapping[str, Tensor | float]) -> Tensors:
        """Run one step, and return copies of its outputs. `function` receives a float as a scalar tensor."""
        self._fill_buffers(inputs)
        if self._use_graph and self._call_count == WARM_UP_CALLS:
            self._capture_graph()
        if self._graph is not None:
            self._graph.replay()
        elif self._use_graph:
            self._warm_up()
        else:
            self._run_function()
        self._call_count += 1
        return {name: value.detach().clone() for name, value in self._outputs.items()}

    def _fill_buffers(self, inputs: Mapping[str, Tensor | float]) -> None:
        if not self._buffers:
            self._buffers = {
                name: torch.empty_like(value if isinstance(value, Tensor) else torch.zeros(()), device=self._device)
                for name, value in inputs.items()
            }
        for name, buffer in self._buffers.items():
            value = inputs[name]
            if not isinstance(value, Tensor):
                buffer.fill_(value)
            elif value.shape == buffer.shape:
                buffer.copy_(value, non_blocking=True)
            else:  # copy_ would broadcast it
                raise ValueError(f"input {name} has shape {tuple(value.shape)}; expected {tuple(buffer.shape)}")

    def _run_function(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            self._outputs = self._function(self._buffers)

    def _warm_up(self) -> None:
        """Run on a side stream, as the capture will."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._run_function()
        torch.cuda.current_stream().wait_stream(stream)

    def _capture_graph(self) -> None:
        """Record the kernels without running them. If that fails, the remaining steps are eager."""
        try:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self._run_function()
            self._graph = graph
        except RuntimeError as error:
            self._use_graph = False
            warnings.warn(f"CUDA graph capture failed, so training is slower: {error}", CaptureWarning, stacklevel=2)
