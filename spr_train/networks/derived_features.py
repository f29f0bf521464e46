"""Engineering features of a recipe: volumes, strength ratios and the rivet's penetration.

An MLP can learn these from the dimensions, but then needs about 25% more simulations for the same error.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from spr_runtime.model.features import HEAD, LENGTH, SCALE_EXPONENTS
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM
from spr_train.networks.scaling import build_linear_map, build_noise_matrix, build_selection_matrix
from spr_train.networks.spec import ModelSpec

TARGET_STD = 0.4  # comparable to the scaled inputs, which range from -1 to 1
MIN_STD = 0.02
EPSILON = 1e-6  # replaces the dimensions of a part that the joint lacks
HEAD_OFFSET_MM = 1.0  # added to the head height, so that its logarithm exists
HARDENING_EXPONENT = -0.7  # flow stress at large strains = tensile strength x yield_ratio ** this, approximately
HEAD_DEPTH_MM = 0.7  # of a ring that has the volume of the head outside the shank


class Monomial(NamedTuple):
    """`coefficient` times a product of powers of the inputs."""

    coefficient: float
    exponents: dict[str, float]


Polynomial = list[Monomial]


def _build_monomial(coefficient: float, *names: str) -> Monomial:
    return Monomial(coefficient, {name: names.count(name) for name in names})


def _negate_polynomial(polynomial: Polynomial) -> Polynomial:
    return [Monomial(-coefficient, exponents) for coefficient, exponents in polynomial]


def _build_flow_stress(sheet: str, *factors: str) -> Monomial:
    exponents = _build_monomial(1, f"{sheet}_uts_mpa", *factors).exponents
    return Monomial(1, exponents | {f"{sheet}_yield_ratio": HARDENING_EXPONENT})


def _build_resistance(sheet: str) -> Monomial:
    return _build_flow_stress(sheet, f"{sheet}_thickness_mm")


def _build_frustum_volume(height: str, base_diameter: str, top_diameter: str) -> Polynomial:
    """Return V = pi h (D^2 + D d + d^2) / 12."""
    pairs = ((base_diameter, base_diameter), (base_diameter, top_diameter), (top_diameter, top_diameter))
    return [_build_monomial(math.pi / 12, height, *pair) for pair in pairs]


_QUARTER_PI = math.pi / 4
_BORE, _WEB, _HEAD_DIAMETER = "rivet_bore_mm", "rivet_web_mm", "rivet_head_diameter_mm"
_UPPER_THICKNESS = [_build_monomial(1, "top_thickness_mm"), _build_monomial(1, "middle_thickness_mm")]
_STACK_THICKNESS = [*_UPPER_THICKNESS, _build_monomial(1, "bottom_thickness_mm")]
_TRAVEL = [_build_monomial(1, LENGTH), _build_monomial(-1, HEAD), _build_monomial(HEAD_OFFSET_MM)]
_BORE_DEPTH = [_build_monomial(1, LENGTH), _build_monomial(-1, _WEB)]
_WALL_THICKNESS = [_build_monomial(REFERENCE_SHANK_MM / 2), _build_monomial(-0.5, _BORE)]
_DEPTH_ABOVE_PIP = [_build_monomial(1, "die_depth_mm"), _build_monomial(-1, "die_pip_mm")]
_PIP_VOLUME = _build_frustum_volume("die_pip_mm", "die_pip_base_mm", "die_pip_top_mm")
_SOLID_RIVET_VOLUME = [
    _build_monomial(_QUARTER_PI * REFERENCE_SHANK_MM**2, LENGTH),
    _build_monomial(-_QUARTER_PI * REFERENCE_SHANK_MM**2 * HEAD_DEPTH_MM),
    _build_monomial(_QUARTER_PI * (HEAD_DEPTH_MM + HEAD_OFFSET_MM), _HEAD_DIAMETER, _HEAD_DIAMETER),
    _build_monomial(-_QUARTER_PI, HEAD, _HEAD_DIAMETER, _HEAD_DIAMETER),
]
_BORE_VOLUME = [_build_monomial(_QUARTER_PI, _BORE, _BORE, LENGTH), _build_monomial(-_QUARTER_PI, _BORE, _BORE, _WEB)]

# The keys of POLYNOMIAL_FEATURES and LOG_RATIO_FEATURES are stored in `ModelSpec.balances`.
POLYNOMIAL_FEATURES: dict[str, Polynomial] = {
    "upper_mm": _UPPER_THICKNESS,
    "top_mm": [_build_monomial(1, "top_thickness_mm")],
    "bottom_mm": [_build_monomial(1, "bottom_thickness_mm")],
    "past_upper_mm": _TRAVEL + _negate_polynomial(_UPPER_THICKNESS),
    "past_stack_mm": _TRAVEL + _negate_polynomial(_STACK_THICKNESS),
    "past_die_floor_mm": [*_TRAVEL, *_negate_polynomial(_STACK_THICKNESS), _build_monomial(-1, "die_depth_mm")],
    "bore_past_upper_mm": _BORE_DEPTH + _negate_polynomial(_UPPER_THICKNESS),
    "bore_past_pip_mm": _BORE_DEPTH + _negate_polynomial(_STACK_THICKNESS + _DEPTH_ABOVE_PIP),
    "above_pip_mm": _DEPTH_ABOVE_PIP,
    "pip_mm3": _PIP_VOLUME,
    "tip_slope": [
        Monomial(coefficient, exponents | {"rivet_tip_cone_mm": -1})
        for coefficient, exponents in (*_WALL_THICKNESS, _build_monomial(-1, "rivet_tip_width_mm"))
    ],
}

MAGNITUDES: dict[str, Polynomial] = {
    "die": _build_frustum_volume("die_depth_mm", "die_diameter_mm", "die_floor_mm") + _negate_polynomial(_PIP_VOLUME),
    "solid_rivet": _SOLID_RIVET_VOLUME,
    "rivet": _SOLID_RIVET_VOLUME + _negate_polynomial(_BORE_VOLUME),
    "wall": _WALL_THICKNESS,
    "tip": [_build_monomial(1, "rivet_tip_width_mm")],
    "length": [_build_monomial(1, LENGTH)],
    "hardness": [_build_monomial(1, "rivet_hardness_hv")],
    "upper": _UPPER_THICKNESS,
    "stack": _STACK_THICKNESS,
    "bottom": [_build_monomial(1, "bottom_thickness_mm")],
    "top_stress": [_build_flow_stress("top")],
    "bottom_stress": [_build_flow_stress("bottom")],
    "top_resistance": [_build_resistance("top")],
    "upper_resistance": [_build_resistance("top"), _build_resistance("middle")],
    "resistance": [_build_resistance(sheet) for sheet in ("top", "middle", "bottom")],
}
"""Polynomials that are always positive."""

LOG_RATIO_FEATURES = {
    **{name: {name: 1} for name in ("die", "rivet", "length", "tip", "top_stress", "bottom_stress")},
    **{name: {name: 1} for name in ("top_resistance", "upper_resistance")},
    "bottom_resistance": {"bottom_stress": 1, "bottom": 1},
    "bottom_share": {"bottom": 1, "stack": -1},
    "die_filling": {"rivet": 1, "die": -1},
    "die_filling_with_slug": {"solid_rivet": 1, "die": -1},
    "upper_against_rivet": {"upper_resistance": 1, "upper": -1, "hardness": -1},
    "upper_against_bottom": {"upper_resistance": 1, "upper": -1, "bottom_stress": -1},
    "bottom_against_rivet": {"bottom_stress": 1, "hardness": -1},
    "piercing_load": {"upper_resistance": 1, "hardness": -1, "wall": -1},
    "whole_load": {"resistance": 1, "hardness": -1, "wall": -1},
    "slenderness": {"length": 1, "wall": -1},
    "bluntness": {"tip": 1, "wall": -1},
}
"""Each is the logarithm of a product of MAGNITUDES with these exponents."""

DERIVED_FEATURES = (*POLYNOMIAL_FEATURES, *LOG_RATIO_FEATURES)


def _build_coefficient_matrix(basis: list[dict[str, float]], polynomials: list[Polynomial]) -> Tensor:
    """Return each polynomial's coefficient for each set of exponents in `basis`, shape (basis, polynomials)."""
    rows = [
        [sum(term.coefficient for term in polynomial if term.exponents == exponents) for polynomial in polynomials]
        for exponents in basis
    ]
    return torch.tensor(rows, dtype=torch.float32)


class DerivedFeatures(nn.Module):
    """Computes `spec.balances` at the reference shank, with the noise applied. Matrices keep the ONNX graph small."""

    centre: Tensor
    gain: Tensor
    of_scale: Tensor  # the exponent of the rivet scale that converts each input to the reference shank
    lift: Tensor  # added to each input before its logarithm
    to_added: Tensor  # noise -> additive change of each input
    to_multiplied: Tensor  # noise -> change of each input's logarithm
    powers: Tensor  # logarithms of the inputs -> logarithms of the monomials
    to_sums: Tensor  # monomials -> POLYNOMIAL_FEATURES
    to_sizes: Tensor  # monomials -> MAGNITUDES
    to_ratios: Tensor  # logarithms of MAGNITUDES -> LOG_RATIO_FEATURES

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        names = spec.inputs
        polynomials = [POLYNOMIAL_FEATURES.get(name, []) for name in spec.balances]
        terms = (term for polynomial in (*polynomials, *MAGNITUDES.values()) for term in polynomial)
        available = (term.exponents for term in terms if term.exponents.keys() <= set(names))
        basis = list({tuple(sorted(exponents.items())): exponents for exponents in available}.values())
        log_ratios = [LOG_RATIO_FEATURES.get(name, {}) for name in spec.balances]
        noise_matrix = build_noise_matrix(spec.noise, names)
        is_head = build_selection_matrix((HEAD,), names)[:, 0]
        constants = {
            "of_scale": torch.tensor([-float(SCALE_EXPONENTS[name]) for name in names]),
            "lift": HEAD_OFFSET_MM * is_head + EPSILON,
            "to_added": noise_matrix * is_head,
            "to_multiplied": noise_matrix * (1 - is_head),
            "powers": build_linear_map(names, basis),
            "to_sums": _build_coefficient_matrix(basis, polynomials),
            "to_sizes": _build_coefficient_matrix(basis, list(MAGNITUDES.values())),
            "to_ratios": build_linear_map(tuple(MAGNITUDES), log_ratios),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)
        self.register_buffer("centre", torch.zeros(len(spec.balances)))
        self.register_buffer("gain", torch.ones(len(spec.balances)))

    def forward(self, condition: Tensor, noise: Tensor, scale: Tensor) -> Tensor:
        """Return the standardized features, shape (batch, len(spec.balances))."""
        values = condition * (self.of_scale * scale.log()).exp() + noise @ self.to_added
        # Only two inputs can be negative: the head height, and rivet_beyond_stack_mm, which no feature uses.
        logarithms = ((values + self.lift).relu() + EPSILON).log() + noise @ self.to_multiplied
        monomials = (logarithms @ self.powers).exp()
        features = monomials @ self.to_sums + (monomials @ self.to_sizes).log() @ self.to_ratios
        return (features - self.centre) * self.gain

    def fit_standardization(self, features: Tensor) -> None:
        """Set `centre` and `gain` from the unstandardized training `features`. A nearly constant one gets gain 0."""
        std = features.std(0).nan_to_num()
        self.centre.copy_(features.mean(0))
        self.gain.copy_(torch.where(std > MIN_STD, TARGET_STD / std, 0))
