"""An exported model on its device, verified against its stored cases."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from spr_runtime.array_types import Float32s
from spr_runtime.errors import DeviceError, InputError, ModelError
from spr_runtime.model.card import Case, compute_probe
from spr_runtime.model.features import encode_inputs
from spr_runtime.model.loader import MEASURES_FILE, MODEL_FILE, read_model, read_network
from spr_runtime.model.session import Device, Session, Tensors
from spr_runtime.recipe.joint import Joint

CASE_TOLERANCE = 2e-3
DIRECT_OUTPUTS = ("half_width", "risk", "measures", "calibrated_half_width")

# On a CPU a batch of sections is no faster, and would change the last digits.
GENERATOR_BATCH_SIZES = {"cpu": (1,), "cuda": (1, 8, 32)}
# onnxruntime never releases the memory of its largest batch.
DIRECT_BATCH_SIZES = {"cpu": (256,), "cuda": (16, 256, 2048, 16384)}


class Network:
    """The model in `directory`. Construction fails unless its bytes match its card and it reproduces a stored case."""

    def __init__(self, directory: Path, device: Device) -> None:
        if device not in get_args(Device):
            raise InputError(f"device must be auto, cpu or cuda, not {device!r}", "invalid_device", device=repr(device))
        self.directory = directory
        self.card, graph = read_model(directory)
        self.why_not_cuda: str | None = None
        self._direct_session: Session | None = None
        self._loading_lock: AbstractContextManager[object] = nullcontext()
        if device != "cpu":
            try:
                self._open_generator(graph, "cuda")
                self._loading_lock = threading.Lock()  # not on the CPU, where a forked child could inherit it locked
                return
            except DeviceError as error:
                if device == "cuda":
                    raise
                self.why_not_cuda = str(error)
        self._open_generator(graph, "cpu")

    def _open_generator(self, graph: bytes, device: Literal["cpu", "cuda"]) -> None:
        try:
            self.session = Session(graph, list(self.card.output_shapes), device, GENERATOR_BATCH_SIZES[device])
            self.check_case(self.card.cases[0])
        except ModelError as error:
            raise error.with_context(f"{self.directory / MODEL_FILE} is refused") from error

    def __reduce__(self) -> tuple[Callable[..., "Network"], tuple[Any, ...]]:
        return _reopen_network, (self.directory, self.session.device, self.card.sha256)

    def run(self, joints: Sequence[Joint], noise: ArrayLike, output_names: Sequence[str] | None = None) -> Tensors:
        """Run the generator on `joints`, each with its row of `noise`. The card names the outputs' columns."""
        return self.session.run(encode_inputs(joints, noise, self.card.inputs, self.card.picture), output_names)

    @property
    def direct_batch_size(self) -> int:
        """The row count that `run_directly` processes most efficiently."""
        return DIRECT_BATCH_SIZES[self.session.device][-1]

    def run_measures(
        self, condition: Float32s, noise: Float32s, output_names: Sequence[str] = DIRECT_OUTPUTS
    ) -> Tensors:
        """Run `measures.onnx`, which decodes no section, on any number of rows. The card must have `measures`."""
        return self._load_direct_session().run({"condition": condition, "noise": noise}, output_names)

    def _load_direct_session(self) -> Session:
        """Return the session of `measures.onnx`. It is loaded on first use, since most programs never need it."""
        if self._direct_session is None:
            with self._loading_lock:
                if self._direct_session is None:
                    graph = read_network(self.directory / MEASURES_FILE, self.card.measures_sha256)
                    device = self.session.device
                    session = Session(graph, DIRECT_OUTPUTS, device, DIRECT_BATCH_SIZES[device])
                    self._check_direct_session(session, self.card.cases[0])
                    self._direct_session = session
        return self._direct_session

    def check_case(self, case: Case) -> float:
        """Run a stored case in every batch size, and return its largest deviation. Raise if that is too large."""
        feeds = encode_inputs([Joint.from_dict(case.joint)], [case.noise], self.card.inputs, self.card.picture)
        return self._check_session(self.session, feeds, case, self.session.batch_sizes)

    def check_measures_case(self, case: Case) -> float:
        """As `check_case`, for `measures.onnx`."""
        return self._check_direct_session(self._load_direct_session(), case)

    def _check_direct_session(self, session: Session, case: Case) -> float:
        feeds = {"condition": np.array([case.condition], np.float32), "noise": np.array([case.noise], np.float32)}
        return self._check_session(session, feeds, case, session.batch_sizes if session.device == "cuda" else (1,))

    def _check_session(
        self, session: Session, feeds: Mapping[str, Float32s], case: Case, batch_sizes: Sequence[int]
    ) -> float:
        stored = {"logits": case.probe, "half_width": case.half_width, "risk": case.risk, "measures": case.measures}
        shapes = self.card.output_shapes
        deviations = []
        for size in batch_sizes:
            outputs = session.run({name: row.repeat(size, axis=0) for name, row in feeds.items()})
            for name, output in outputs.items():
                if output.shape != (expected_shape := (size, *shapes[name])):
                    text = f"output {name} has shape {output.shape}; card.json specifies {expected_shape}"
                    raise ModelError(text, "output_shape_mismatch", output=name)
                if name in stored:
                    actual = np.array([compute_probe(row) for row in output]) if name == "logits" else output
                    deviations.append(np.max(np.abs(actual - stored[name]) / (1 + np.abs(stored[name]))))
        deviation = float(np.max(deviations))
        if not deviation < CASE_TOLERANCE:  # NaN fails this too
            error_type = ModelError if session.device == "cpu" else DeviceError
            text = (
                f"a stored case is off by {deviation:.2g} on {session.device}, where {CASE_TOLERANCE:g} is allowed: "
                "try another device or release of onnxruntime"
            )
            raise error_type(text, "stored_case_mismatch", device=session.device, tolerance=CASE_TOLERANCE)
        return deviation


@lru_cache(maxsize=4)
def _reopen_network(directory: Path, device: Device, sha256: str) -> Network:
    """Load a pickled network. Every result from a worker process refers to one, and they share it."""
    network = Network(directory, device)
    if network.card.sha256 != sha256:
        raise ModelError(f"{directory} no longer holds the model {sha256}", "model_replaced", sha256=sha256)
    return network
