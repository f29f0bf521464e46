"""The first stage of a generator, which predicts a section's landmarks and the joint's defects.

Without landmarks the decoder averages neighbouring sections, which rounds the rivet tip and underestimates the
interlock. With them it moves the sharp features to the predicted positions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spr_train.corpus.landmarks import NECK_EXCESSES
from spr_train.networks.blocks import MlpEnsemble, zero_parameters
from spr_train.networks.scaling import build_selection_matrix
from spr_train.networks.spec import ModelSpec

TARGET_SCALE_MM = 0.3  # a typical landmark's standard deviation
LOGIT_SCALE = 3.0
# The first landmarks describe the leg. The members disagree most on them where a rivet is about to collapse.
DISAGREEMENT_LANDMARK_COUNT = 8
DEFECT_SHARPNESS = 6.0  # the decoder is trained only on defect flags of 0 or 1
SCATTER_WIDTH = 32
MAX_LOG_SCATTER_GAIN = 2.0  # a joint's scatter is within a factor of exp(this) of the typical scatter


class LocatorOutput(NamedTuple):
    """Each tensor has one row per joint."""

    guidance: Tensor
    """The decoder's input: the landmarks in mm, then a value near 0 or 1 for each defect."""
    regression_targets: Tensor
    """The predicted values of `spec.regression_targets`."""
    evidence: Tensor
    """The uncertainty head's input: each defect's logit, then the ensemble's disagreement in mm."""
    features: Tensor
    """The locator's input."""


class Locator(nn.Module):
    """An ensemble of residual MLPs, whose mean has a lower error than any member."""

    view: Tensor  # a linear transform of the features, before the ensemble
    centre: Tensor  # the offset of each regression target
    nudge: Tensor  # a landmark offset that compensates for the decoder's rounding of corners
    is_excess: Tensor  # 1 for the landmarks in NECK_EXCESSES
    to_minus_excesses: Tensor  # landmarks -> negated neck excesses
    minus_interlock: Tensor  # -1 for the interlock, 0 for the other landmarks

    def __init__(self, spec: ModelSpec, member_count: int, width: int) -> None:
        super().__init__()
        self.spec = spec
        output_count = len(spec.regression_targets) + len(spec.defects)
        self.ensemble = MlpEnsemble(member_count, spec.feature_count, width, output_count, spec.locator_depth)
        self.of_draft = nn.Parameter(torch.zeros(member_count, 1, width)) if spec.knows_drafts else None
        self.register_buffer("view", torch.eye(spec.feature_count))
        self.register_buffer("centre", torch.zeros(len(spec.regression_targets)))
        self.register_buffer("nudge", torch.zeros(len(spec.landmarks)))
        to_excesses = build_selection_matrix(NECK_EXCESSES, spec.landmarks)
        is_interlock = build_selection_matrix(("interlock_mm",), spec.landmarks).sum(1)
        self.register_buffer("to_minus_excesses", -to_excesses, persistent=False)
        self.register_buffer("is_excess", to_excesses.sum(1), persistent=False)
        self.register_buffer("minus_interlock", -is_interlock, persistent=False)

    def forward_members(self, features: Tensor, is_draft: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each member's regression outputs and defect logits, each of shape (members, batch, columns).

        `features` may have a leading axis of members. `is_draft` has one column, which is 1 for a draft run and 0 for
        a production run. The default is 0.
        """
        bias = None if is_draft is None or self.of_draft is None else is_draft * self.of_draft
        outputs = self.ensemble(features @ self.view, bias)
        target_count = len(self.spec.regression_targets)
        return self.centre + TARGET_SCALE_MM * outputs[..., :target_count], LOGIT_SCALE * outputs[..., target_count:]

    def _constrain_landmarks(self, landmarks: Tensor) -> Tensor:
        """Enforce what holds in every section: the smallest neck excess is 0, and the interlock is not negative."""
        minus_min_excess = (landmarks @ self.to_minus_excesses).amax(1, keepdim=True)
        interlock_deficit = functional.relu(landmarks * self.minus_interlock)
        return landmarks + minus_min_excess * self.is_excess + interlock_deficit

    def forward(self, features: Tensor, scatter: Tensor | None = None) -> LocatorOutput:
        """Average the members, and add `scatter` to the regression outputs."""
        member_values, member_logits = self.forward_members(features)
        values = member_values.mean(0)
        logits = member_logits.mean(0)
        deviations = (member_values - values)[:, :, :DISAGREEMENT_LANDMARK_COUNT]
        disagreement = ((deviations * deviations).mean(0) + 1e-6).sqrt().mean(1, keepdim=True)
        if scatter is not None:
            values = values + scatter
        landmarks = self._constrain_landmarks(values[:, : len(self.spec.landmarks)] + self.nudge)
        guidance = torch.cat([landmarks, functional.sigmoid(DEFECT_SHARPNESS * logits)], dim=1)
        return LocatorOutput(guidance, values, torch.cat([logits, disagreement], dim=1), features)


class ResidualScatter(nn.Module):
    """The scatter between repeats that no hidden condition explains, such as the moment at which a sheet separates.

    It maps the unexplained noise to offsets of the locator's regression outputs; zero noise gives zero offsets.
    The offsets lie along the few `directions` in which repeats differ. Their magnitude depends on the joint and on the
    noise itself, which gives the heavy tails of a sheet that occasionally separates at another position.
    """

    directions: Tensor
    to_unexplained: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        noise_count = len(spec.unexplained_noises)
        self.of_joint = zero_parameters(nn.Linear(spec.feature_count, noise_count, bias=False))
        self.of_noise = nn.Sequential(
            nn.Linear(noise_count, SCATTER_WIDTH), nn.SiLU(), zero_parameters(nn.Linear(SCATTER_WIDTH, noise_count))
        )
        self.register_buffer("directions", torch.zeros(noise_count, len(spec.regression_targets)))
        self.register_buffer(
            "to_unexplained", build_selection_matrix(spec.unexplained_noises, spec.noise), persistent=False
        )

    def compute_coefficients(self, features: Tensor, unexplained: Tensor) -> Tensor:
        """Return the offset along each direction, shape (batch, directions). Before training it is `unexplained`."""
        unbounded_log_gain = self.of_joint(features) + self.of_noise(unexplained * unexplained)
        log_gain: Tensor = MAX_LOG_SCATTER_GAIN * (2 * unbounded_log_gain.sigmoid() - 1)
        return unexplained * log_gain.exp()

    def forward(self, features: Tensor, noise: Tensor) -> Tensor:
        """Return the offsets, shape (batch, len(spec.regression_targets))."""
        return self.compute_coefficients(features, noise @ self.to_unexplained) @ self.directions
