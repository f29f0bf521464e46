"""The small network that predicts the result of a pull test from a joint's features and landmarks.

Few joints have a pull test. The locator learns the section from all of them, so this network only has to learn how the
strength follows from the section and the materials.
"""

import torch
from torch import Tensor, nn

from spr_train.networks.blocks import MlpEnsemble
from spr_train.networks.locator import LocatorOutput
from spr_train.networks.spec import ModelSpec

MEMBER_COUNT, HIDDEN_WIDTH = 3, 32
INTERLOCK_OFFSET_MM = 0.05  # keeps the logarithm of the interlock finite


class PullHead(nn.Module):
    """An ensemble whose outputs are log(strength in kN at the reference shank), then a logit for each failure mode."""

    centre: Tensor
    gain: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self._interlock_index = spec.landmarks.index("interlock_mm")
        input_count = spec.feature_count + spec.guidance_count + 1
        self.ensemble = MlpEnsemble(MEMBER_COUNT, input_count, HIDDEN_WIDTH, 1 + len(spec.failure_modes), depth=1)
        self.register_buffer("centre", torch.zeros(input_count))
        self.register_buffer("gain", torch.ones(input_count))

    def build_inputs(self, located: LocatorOutput) -> Tensor:
        """Return the inputs before standardization. The strength is nearly a power of the interlock."""
        interlock_mm = located.guidance[:, self._interlock_index : self._interlock_index + 1]
        log_interlock = (interlock_mm.relu() + INTERLOCK_OFFSET_MM).log()
        return torch.cat([located.features, located.guidance, log_interlock], dim=1)

    def forward_members(self, inputs: Tensor) -> Tensor:
        """Return shape (members, batch, 1 + failure modes). `inputs` may have a leading axis of members."""
        outputs: Tensor = self.ensemble((inputs - self.centre) * self.gain)
        return outputs

    def forward(self, located: LocatorOutput) -> tuple[Tensor, Tensor]:
        """Return the strength in kN at the reference shank, shape (batch, 1), and each failure mode's probability."""
        outputs = self.forward_members(self.build_inputs(located)).mean(0).exp()
        odds = outputs[:, 1:]
        return outputs[:, :1], odds / odds.sum(1, keepdim=True)
