"""The small network that predicts interval widths and defect probabilities."""

import math

import torch
from torch import Tensor, nn

from spr_train.networks.blocks import MlpEnsemble, zero_parameters
from spr_train.networks.scaling import InputScaler, build_selection_matrix
from spr_train.networks.spec import ModelSpec

MEMBER_COUNT, HIDDEN_WIDTH = 4, 48
TYPICAL_DISAGREEMENT_MM = 0.03
TYPICAL_LOG_VARIANCE = -7.0
NEGLIGIBLE_LOG_STD = -15.0


def split_evidence(evidence: Tensor) -> tuple[Tensor, Tensor]:
    """Return the locator's defect logits, and its ensemble's disagreement relative to TYPICAL_DISAGREEMENT_MM."""
    return evidence[:, :-1], evidence[:, -1:] / TYPICAL_DISAGREEMENT_MM


class UncertaintyHead(nn.Module):
    """Predicts errors in the units of `Readout.compute_error_units`, with one column for each of `spec.intervals`.

    The variance is a sum of terms: the model's own, one for each assumed yield strength, and one for a plant's
    frictions while they are unknown. A spec without direct measures has no friction term.
    """

    factors: Tensor  # mean absolute error -> half width of the 90% interval
    calibrated_factors: Tensor  # the same with known frictions
    doubt_powers: Tensor  # the exponent with which each width grows with the locator's disagreement
    risk_weights: Tensor  # the coefficients of a defect's logit and of the disagreement, then the bias
    to_assumed: Tensor

    def __init__(self, spec: ModelSpec, scaling: InputScaler) -> None:
        super().__init__()
        self.scaling = scaling
        self.has_friction_term = bool(spec.measures)
        interval_count = len(spec.intervals)
        term_count = 1 + len(spec.assumption_flags) + self.has_friction_term
        self._terms_shape = (term_count, interval_count)
        self.spread = MlpEnsemble(MEMBER_COUNT, spec.scaled_count, HIDDEN_WIDTH, term_count * interval_count, depth=1)
        self.register_buffer("factors", torch.ones(interval_count))
        self.register_buffer("calibrated_factors", torch.ones(interval_count), persistent=self.has_friction_term)
        self.register_buffer("doubt_powers", torch.zeros(interval_count))
        self.register_buffer("risk_weights", torch.tensor([1.0, 0.0, 0.0]))
        self.register_buffer("to_assumed", build_selection_matrix(spec.assumption_flags, spec.inputs), persistent=False)

    @torch.no_grad()
    def set_constant_widths(self, half_widths: Tensor) -> None:
        """Make the half widths, shape (intervals,), the same for every joint."""
        bias = zero_parameters(self.spread.last).bias.view(MEMBER_COUNT, *self._terms_shape)
        bias[:, 1:] = NEGLIGIBLE_LOG_STD
        for factors in (self.factors, self.calibrated_factors):
            factors.copy_(half_widths / math.exp(TYPICAL_LOG_VARIANCE / 2))

    @torch.no_grad()
    def copy_variances(self, source_index: int, target_index: int) -> None:
        """Make the variance terms of one of the intervals equal to those of another."""
        for parameter in self.spread.last.parameters():
            terms = parameter.view(MEMBER_COUNT, -1, *self._terms_shape)
            terms[..., target_index] = terms[..., source_index]

    def _compute_variances(self, condition: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the variance with known frictions and the friction term, each of shape (members, batch, intervals)."""
        features = self.scaling.apply_noise(self.scaling(condition), condition, noise)
        terms = (2 * self.spread(features) + TYPICAL_LOG_VARIANCE).exp().reshape(MEMBER_COUNT, -1, *self._terms_shape)
        is_assumed = condition @ self.to_assumed
        yield_terms = terms[:, :, 1 : 1 + self.to_assumed.shape[1]] * is_assumed[:, :, None]
        return terms[:, :, 0] + yield_terms.sum(2), terms[:, :, -1] * float(self.has_friction_term)

    def forward_members(self, condition: Tensor, noise: Tensor, is_friction_unknown: Tensor) -> Tensor:
        """Return each member's mean absolute errors. `is_friction_unknown` is one column of 0 or 1."""
        base_variance, friction_variance = self._compute_variances(condition, noise)
        return (base_variance + is_friction_unknown * friction_variance).sqrt()

    def forward(self, condition: Tensor, noise: Tensor, evidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the half widths of the 90% intervals, those with known frictions, and each defect's probability."""
        logits, disagreement = split_evidence(evidence)
        inflation = (self.doubt_powers * disagreement.log()).exp()
        base_variance, friction_variance = self._compute_variances(condition, noise)
        widths = (base_variance + friction_variance).sqrt().mean(0) * self.factors * inflation
        calibrated_widths = base_variance.sqrt().mean(0) * self.calibrated_factors * inflation
        logit_weight, disagreement_weight, bias = self.risk_weights[:1], self.risk_weights[1:2], self.risk_weights[2:]
        return widths, calibrated_widths, (logit_weight * logits + disagreement_weight * disagreement + bias).sigmoid()
