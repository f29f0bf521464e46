"""The base class of the generators."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from spr_train.networks.blocks import split_into_patches
from spr_train.networks.derived_features import DerivedFeatures
from spr_train.networks.locator import Locator, LocatorOutput, ResidualScatter
from spr_train.networks.scaling import InputScaler

GeneratorInputs = dict[str, Tensor]
"""The arguments of `Generator.forward` by name."""


class TeacherForcing(NamedTuple):
    """What the decoder receives during training, besides the generator's inputs."""

    guidance: Tensor
    """The true values of `LocatorOutput.guidance`, with NaN where one is unknown."""
    jitter: Tensor
    """Noise that is added to the features, so that the decoder learns to rely on `guidance` instead."""


class Generator(nn.Module):
    """Maps (condition, noise, picture) to the class logits and the locator's output."""

    site: Tensor  # `spec.site` in the order of `spec.noise`

    def __init__(self, scaling: InputScaler, locator: Locator) -> None:
        super().__init__()
        self.scaling = scaling
        self.locator = locator
        self.spec = spec = locator.spec
        self.balances = DerivedFeatures(spec) if spec.balances else None
        self.scatter = ResidualScatter(spec).requires_grad_(False) if spec.unexplained_noises else None
        site = torch.tensor([spec.site.get(name, 0.0) for name in spec.noise])
        self.register_buffer("site", site, persistent=False)

    def compute_features(self, condition: Tensor, noise: Tensor, picture: Tensor | None = None) -> Tensor:
        """Return the locator's input, shape (batch, spec.feature_count)."""
        return self._encode_inputs(condition, noise + self.site, picture)

    def _encode_inputs(self, condition: Tensor, noise: Tensor, picture: Tensor | None) -> Tensor:
        scaled = self.scaling.apply_noise(self.scaling(condition), condition, noise)
        if self.balances is None:
            return scaled
        return torch.cat([scaled, self.balances(condition, noise, self.scaling.get_rivet_scale(condition))], dim=1)

    def run_locator(self, features: Tensor, noise: Tensor) -> LocatorOutput:
        """Return the locator's output, shifted by the residual scatter for `noise`."""
        output: LocatorOutput = self.locator(features, None if self.scatter is None else self.scatter(features, noise))
        return output

    @abstractmethod
    def compute_logits(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        """Return the class logits, shape (batch, classes, height, width)."""

    def compute_patch_logits(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        """Return the logits in the shape of `split_into_patches`, on which the training loss is computed."""
        return split_into_patches(self.compute_logits(inputs, features, guidance))

    def forward_teacher_forced(self, inputs: GeneratorInputs, teacher: TeacherForcing) -> Tensor:
        """Return the patch logits for the true guidance. The locator supplies the values that are unknown."""
        with torch.no_grad(), torch.autocast(teacher.jitter.device.type, enabled=False):
            features = self.compute_features(**inputs)
            guidance = torch.where(teacher.guidance.isnan(), self.locator(features).guidance, teacher.guidance)
        return self.compute_patch_logits(inputs, features + teacher.jitter, guidance)

    def forward(self, condition: Tensor, noise: Tensor, picture: Tensor | None = None) -> tuple[Tensor, LocatorOutput]:
        inputs = {"condition": condition, "noise": noise}
        if picture is not None:
            inputs["picture"] = picture
        features = self.compute_features(**inputs)
        locator_output = self.run_locator(features, noise)
        return self.compute_logits(inputs, features, locator_output.guidance), locator_output
