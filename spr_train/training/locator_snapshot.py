"""The state of an unfinished fit of the locator, which takes up to an hour on a CPU."""

import time
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import nn
from torch.optim import Optimizer

from spr_runtime.storage import write_atomically
from spr_train.training.tensor_groups import flatten_groups, get_tensor_group, read_tensor_file, restore_optimizers

SNAPSHOT_FILE = "locator.safetensors"
SNAPSHOT_INTERVAL_S = 60.0


class LocatorSnapshot:
    """A temporary file in the directory `run`. It is ignored unless it was saved with the same `run_key`."""

    def __init__(self, run: Path, run_key: str) -> None:
        self._path = run / SNAPSHOT_FILE
        self._metadata = {"run_key": run_key}
        self._saved_at = time.monotonic()

    def restore(self, locator: nn.Module, optimizers: Sequence[Optimizer]) -> int:
        """Load the weights, the optimizers and the CPU's random state, and return the number of completed steps."""
        self._saved_at = time.monotonic()
        try:
            metadata, tensors = read_tensor_file(self._path)
        except (OSError, safetensors.SafetensorError):
            return 0
        if metadata != self._metadata:
            return 0
        locator.load_state_dict(get_tensor_group(tensors, "locator"))
        restore_optimizers(optimizers, tensors)
        torch.set_rng_state(tensors["fit/random_state"])
        return int(tensors["fit/step_count"])

    def save_if_due(self, locator: nn.Module, optimizers: Sequence[Optimizer], step_count: int) -> None:
        if time.monotonic() - self._saved_at >= SNAPSHOT_INTERVAL_S:
            fit = {"random_state": torch.get_rng_state(), "step_count": torch.tensor(step_count)}
            tensors = flatten_groups({"locator": locator.state_dict(), "fit": fit}, optimizers)
            write_atomically(self._path, safetensors.torch.save(tensors, self._metadata))
            self._saved_at = time.monotonic()

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
