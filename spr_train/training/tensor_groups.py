"""Flat tables of tensors whose names start with a group and a slash, as a safetensors file stores them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors
from torch import Tensor
from torch.optim import Optimizer

Weights = dict[str, Tensor]


def read_tensor_file(path: Path) -> tuple[dict[str, str], Weights]:
    """Return the metadata and the tensors. The tensors are copies, so the file may be replaced."""
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata() or {}, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118


def get_tensor_group(tensors: Weights, group: str) -> Weights:
    """Return the tensors whose names start with `group` and a slash, without that prefix."""
    return {name.removeprefix(f"{group}/"): value for name, value in tensors.items() if name.startswith(f"{group}/")}


def flatten_groups(groups: Mapping[str, Weights], optimizers: Sequence[Optimizer]) -> Weights:
    """Return the tensors of `groups` and the state of `optimizers`, on the CPU."""
    groups = dict(groups)
    for number, optimizer in enumerate(optimizers):
        groups |= {f"optimizer{number}/{index}": state for index, state in optimizer.state_dict()["state"].items()}
    return {f"{group}/{name}": value.cpu().contiguous() for group in groups for name, value in groups[group].items()}


def restore_optimizers(optimizers: Sequence[Optimizer], tensors: Weights) -> None:
    for number, optimizer in enumerate(optimizers):
        current = optimizer.state_dict()
        indices = current["param_groups"][0]["params"]
        states = {index: get_tensor_group(tensors, f"optimizer{number}/{index}") for index in indices}
        optimizer.load_state_dict(current | {"state": {index: state for index, state in states.items() if state}})
