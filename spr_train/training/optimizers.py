"""Optimizers that a CUDA graph can capture, their learning rate schedule, and mixed precision.

Muon makes the update of each weight matrix nearly orthogonal. `torch.optim.Muon` takes only two-dimensional weights,
which excludes convolutions and ensembles.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # the quintic of torch.optim.Muon
NEWTON_SCHULZ_ITERATIONS = 5
WARM_UP_FRACTION = 0.02


def select_compute_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if the hardware supports it, and else float32: emulated bfloat16 is far slower."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def create_autocast_factory(device: torch.device) -> Callable[[], torch.autocast]:
    """Query the hardware here, once, because the query would break a compiled graph."""
    return partial(torch.autocast, device.type, torch.bfloat16, enabled=select_compute_dtype(device) == torch.bfloat16)


def orthogonalize_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `matrices`, shape (count, rows, columns), with all singular values near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    norms = matrices.norm(dim=(1, 2), keepdim=True) + 1e-12
    wide: Tensor = ((matrices.mT if is_tall else matrices) / norms).to(dtype)
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.mT if is_tall else wide


class Muon(Optimizer):
    """Muon for linear layers, convolutions and an ensemble's stacks of matrices. Its learning rate is a tensor."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": torch.zeros(()), "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)
            for weight in group["params"]:
                weights_by_shape[weight.shape].append(weight)
            decay_factor = 1 - group["lr"] * group["weight_decay"]
            for weights in weights_by_shape.values():
                self._update_weights(weights, group["lr"], decay_factor)

    def _update_weights(self, weights: list[Tensor], learning_rate: Tensor, decay_factor: Tensor) -> None:
        """Update `weights` of one shape as one batch, which needs fewer kernels."""
        directions = []
        for weight in weights:
            assert weight.grad is not None
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            nesterov = weight.grad.lerp(momentum, MOMENTUM)
            directions.append(nesterov if nesterov.ndim == 3 else nesterov.flatten(1)[None])
        updates = orthogonalize_matrices(torch.cat(directions), self._dtype).float()
        # This factor gives the update the size of Adam's, so that both take the same learning rate.
        factor = -0.2 * max(updates.shape[1:]) ** 0.5
        for weight, update in zip(weights, updates.chunk(len(weights)), strict=True):
            weight.mul_(decay_factor).addcmul_(update.reshape(weight.shape), learning_rate, value=factor)


def create_adam(parameters: Iterable[Tensor], device: torch.device, **options: Any) -> Optimizer:
    return torch.optim.Adam(parameters, fused=True, capturable=device.type == "cuda", **options)


def create_optimizers(parameters: Mapping[str, Tensor], weight_decay: float, device: torch.device) -> list[Optimizer]:
    """Return Adam for the biases and other vectors of `parameters`, and Muon for the weight matrices, if any."""
    matrices = [value for name, value in parameters.items() if name.endswith("weight")]
    others = [value for name, value in parameters.items() if not name.endswith("weight")]
    adam = create_adam(others, device, betas=(0.9, 0.99))
    return [adam, Muon(matrices, weight_decay, select_compute_dtype(device))] if matrices else [adam]


def step_optimizers(optimizers: Iterable[Optimizer], learning_rate: Tensor) -> None:
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()


def compute_learning_rate(peak_rate: float, step: int, step_count: int) -> float:
    """Return the rate of a linear warm-up followed by a linear decay to 0."""
    fraction = (step + 0.5) / step_count
    return peak_rate * min(fraction / WARM_UP_FRACTION, 1 - fraction)
