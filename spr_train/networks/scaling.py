"""Normalization of a joint's physical inputs to network features."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spr_runtime.model.features import HEAD, SCALE_EXPONENTS, SHANK
from spr_runtime.model.input_domain import Ranges
from spr_runtime.model.noises import INPUT_NOISES
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM
from spr_train.networks.spec import ModelSpec

# The inputs that each noise multiplies or, for the head height, adds to.
PERTURBED_INPUTS = {
    "upper_thickness": ("top_thickness_mm", "middle_thickness_mm"),
    "upper_strength": ("top_uts_mpa", "middle_uts_mpa"),
    "bottom_thickness": ("bottom_thickness_mm",),
    "bottom_strength": ("bottom_uts_mpa",),
    "rivet_hardness": ("rivet_hardness_hv",),
    HEAD: (HEAD,),
}
LOGARITHMIC_SUFFIXES = ("thickness_mm", "uts_mpa", "hardness_hv", "fracture_strain", "clamp_kn")
# Inputs with little effect on the joint are scaled down. At full scale they would mostly help the network to memorize
# its examples. The first suffix that matches applies.
WEIGHTS_BY_SUFFIX = {
    "poisson": 0.06,
    "yield_ratio": 0.5,
    HEAD: 0.5,
    SHANK: 0.05,
    "bottom_fracture_strain": 0.0,  # it only divides the button damage
    "fracture_strain": 0.5,
    "radius_mm": 0.35,
    "web_mm": 0.4,
    "head_diameter_mm": 0.4,
    "head_rim_mm": 0.4,
    "head_cone_mm": 0.4,
    "pip_rise_mm": 0.5,
    "pip_base_mm": 0.5,
    "pip_top_mm": 0.4,
    "clamp_kn": 0.6,
    "adhesive": 0.4,
    "sheet_count": 0.6,
}
FRICTION_WEIGHTS = {"rivet_friction": 1.5, "sheet_friction": 0.75, "tool_friction": 0.75}
MODULUS_SPAN_GPA = 150.0  # from aluminium to steel; within one metal the modulus has little effect
MIN_SPAN = 0.015
# The inputs of a part that the joint lacks have weight 0. Each entry names the gating input, and its value from which
# the weight is 1.
GATES_BY_PREFIX = {
    "middle_": ("middle_thickness_mm", 0.01),
    "die_pip_base": ("die_pip_mm", 0.4),
    "die_pip_top": ("die_pip_mm", 0.4),
}


def build_linear_map(names: Sequence[str], combinations: Sequence[Mapping[str, float]]) -> Tensor:
    """Return the matrix, shape (names, combinations), of linear combinations that give coefficients by name."""
    return torch.tensor([[float(coefficients.get(name, 0)) for coefficients in combinations] for name in names])


def build_selection_matrix(selected: tuple[str, ...], names: tuple[str, ...]) -> Tensor:
    """Return the matrix that selects columns by name, shape (names, selected). A name not in `names` selects 0."""
    return build_linear_map(names, [{name: 1} for name in selected])


def build_noise_matrix(noise_names: Sequence[str], input_names: Sequence[str]) -> Tensor:
    """Return the change of each input per standard deviation of each noise, shape (noises, inputs)."""
    return torch.tensor(
        [
            [INPUT_NOISES[noise].deviation * (name in PERTURBED_INPUTS.get(noise, ())) for name in input_names]
            for noise in noise_names
        ]
    )


def _compute_centre_and_gain(name: str, ranges: Ranges) -> tuple[float, float]:
    low, high = map(math.log, ranges[name]) if name.endswith(LOGARITHMIC_SUFFIXES) else ranges[name]
    weight = next((weight for suffix, weight in WEIGHTS_BY_SUFFIX.items() if name.endswith(suffix)), 1.0)
    span = max(high - low, MODULUS_SPAN_GPA) if name.endswith("modulus_gpa") else high - low
    return (low + high) / 2, 2 * weight / span if span > MIN_SPAN else 0.0


def _build_gate_matrix(spec: ModelSpec) -> Tensor:
    """Return GATES_BY_PREFIX as a matrix of shape (inputs, quantities)."""
    gates = torch.zeros(len(spec.inputs), len(spec.quantities))
    for column, name in enumerate(spec.quantities):
        for prefix, (gating_input, saturation) in GATES_BY_PREFIX.items():
            if name.startswith(prefix):
                gates[spec.inputs.index(gating_input), column] = 1 / saturation
    return gates


class InputScaler(nn.Module):
    """Converts the condition to the reference shank, normalizes it to about -1 to 1, and applies the noise."""

    centre: Tensor
    gain: Tensor
    friction_gain: Tensor
    to_quantities: Tensor
    to_frictions: Tensor
    powers: Tensor  # the exponent with which each quantity grows with the rivet scale
    logarithmic: Tensor  # 1 for the quantities that are normalized as logarithms
    scatter: Tensor  # noise -> change of each quantity
    gates: Tensor
    ungated: Tensor

    def __init__(self, spec: ModelSpec, ranges: Ranges) -> None:
        super().__init__()
        names = spec.quantities
        centres, gains = zip(*(_compute_centre_and_gain(name, ranges) for name in names), strict=True)
        self.register_buffer("centre", torch.tensor(centres))
        is_used = torch.tensor([name not in spec.ignored_inputs for name in names])
        self.register_buffer("gain", torch.tensor(gains) * is_used)
        friction_gains = [FRICTION_WEIGHTS[name] / INPUT_NOISES[name].max_site_deviations for name in spec.frictions]
        self.register_buffer("friction_gain", torch.tensor(friction_gains))

        gates = _build_gate_matrix(spec)
        self._shank_index = spec.inputs.index(SHANK) if SHANK in spec.inputs else None
        constants = {
            "to_quantities": build_selection_matrix(names, spec.inputs),
            "to_frictions": build_selection_matrix(spec.frictions, spec.noise),
            "powers": torch.tensor([float(SCALE_EXPONENTS[name]) for name in names]),
            "logarithmic": torch.tensor([float(name.endswith(LOGARITHMIC_SUFFIXES)) for name in names]),
            "scatter": build_noise_matrix(spec.noise, names),
            "gates": gates,
            "ungated": (gates.sum(0) == 0).float(),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def get_rivet_scale(self, condition: Tensor) -> Tensor:
        """Return the shank diameter over the reference, shape (batch, 1). It is 1 for a model without that input."""
        if self._shank_index is None:
            return 1 + 0 * condition[:, :1]
        return condition[:, self._shank_index : self._shank_index + 1] / REFERENCE_SHANK_MM

    def _compute_gate_weights(self, condition: Tensor) -> Tensor:
        """Return each quantity's weight from 0 to 1, shape (batch, quantities)."""
        unclipped = condition @ self.gates + self.ungated
        return unclipped - functional.relu(unclipped - 1)

    def forward(self, condition: Tensor) -> Tensor:
        """Return the normalized quantities, shape (batch, quantities)."""
        values = condition @ self.to_quantities * (-self.powers * self.get_rivet_scale(condition).log()).exp()
        gate_weights = self._compute_gate_weights(condition)
        linear = 1 - self.logarithmic
        # The logarithm is 0 for a linear quantity, and for one whose part is absent.
        logarithms = (self.logarithmic * (values + 1 - gate_weights) + linear).log()
        return (logarithms + linear * values - self.centre) * self.gain * gate_weights

    def apply_noise(self, scaled: Tensor, condition: Tensor, noise: Tensor) -> Tensor:
        """Return the `scaled` quantities perturbed by `noise`, then the frictions: shape (batch, spec.scaled_count)."""
        perturbed = scaled + noise @ self.scatter * self.gain * self._compute_gate_weights(condition)
        return torch.cat([perturbed, noise @ self.to_frictions * self.friction_gain], dim=1)
