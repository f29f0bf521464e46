"""The strengths of a plant's joints: a baseline, times a factor that is regressed on the plant's tests.

The baseline of the tension strength is the model's value. That of the lap shear strength is a closed form, because no
model has one. The logarithm of the factor is linear in FEATURES, plus the residuals of the tested recipes nearby.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.calibration.intervals import NORMAL_90
from spr_runtime.calibration.neighbours import NeighbourRegression
from spr_runtime.calibration.records import StrengthFit
from spr_runtime.model.features import SHANK
from spr_runtime.quantities import LAP_SHEAR_STRENGTH, TENSION_STRENGTH
from spr_runtime.recipe.joint import SHEET_POSITIONS
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM

Columns = Mapping[str, Any]
"""By name, a number for one joint and an array for many."""

INTERLOCK = "interlock_mm"
INTERLOCK_EXPONENT = 0.38  # of the simulated strength in leg pull-out
MIN_REGRESSED_INTERLOCK_MM = 0.02  # keeps the logarithm finite
# The coefficients of AISI S100 for the tilting and the bearing of a screw in thin sheets.
TILTING_COEFFICIENT = 4.2
BEARING_COEFFICIENT = 2.7
MODE_BLEND_EXPONENT = 4  # a joint near two failure modes is weaker than either
LAP_SHEAR_FAR_WIDTH = 0.2
"""The relative half width that is added in quadrature far from all tested recipes. It is an assumption."""
MAX_LAP_SHEAR_WIDTH = 0.6
"""A lap shear strength with a larger relative half width is withheld."""


class Prior(NamedTuple):
    """The normal prior of a coefficient. Each is an assumption."""

    mean: float
    deviation: float


FEATURES: dict[str, dict[str, Prior]] = {
    "constant": {TENSION_STRENGTH: Prior(0, 0.5), LAP_SHEAR_STRENGTH: Prior(0, 0.7)},
    "log_interlock": {TENSION_STRENGTH: Prior(0, 0.1), LAP_SHEAR_STRENGTH: Prior(0.2, 0.15)},
    "log_bottom_thickness": {TENSION_STRENGTH: Prior(0, 0.15), LAP_SHEAR_STRENGTH: Prior(0, 0.35)},
    "log_bottom_uts": {TENSION_STRENGTH: Prior(0, 0.1), LAP_SHEAR_STRENGTH: Prior(0, 0.2)},
    "log_upper_thickness": {TENSION_STRENGTH: Prior(0, 0.15), LAP_SHEAR_STRENGTH: Prior(0, 0.25)},
    "log_upper_uts": {TENSION_STRENGTH: Prior(0, 0.1), LAP_SHEAR_STRENGTH: Prior(0, 0.2)},
    # It lets the tests correct how much a weak upper sheet lowers the closed form.
    "log_upper_weakening": {TENSION_STRENGTH: Prior(0, 0.05), LAP_SHEAR_STRENGTH: Prior(0, 0.5)},
    "log_shank": {TENSION_STRENGTH: Prior(0, 0.3), LAP_SHEAR_STRENGTH: Prior(0, 0.4)},
    "middle_sheet_count": {TENSION_STRENGTH: Prior(0, 0.15), LAP_SHEAR_STRENGTH: Prior(0, 0.3)},
    # Cured adhesive carries load that neither baseline includes, so bonded tests say little about dry joints.
    "adhesive": {TENSION_STRENGTH: Prior(0, 1.5), LAP_SHEAR_STRENGTH: Prior(0, 1.0)},
}
"""The prior of each feature's coefficient, for each strength."""


def compute_interlock_factor(interlock_mm: Any, original_mm: Any) -> Any:
    """Return the factor on a strength that was predicted for the interlock `original_mm`.

    It is at most 1, because with more interlock another failure mode may limit the strength.
    """
    ratio = np.maximum(interlock_mm, 0) / np.maximum(original_mm, MIN_REGRESSED_INTERLOCK_MM)
    return np.minimum(ratio, 1) ** INTERLOCK_EXPONENT


def _sum_upper_sheets(recipes: Columns) -> tuple[Any, Any]:
    """Return the thickness in mm of all sheets above the bottom one, and the sum of thickness times UTS in N/mm."""
    thicknesses_mm, strengths_mpa = (
        np.array([recipes[key] for position in SHEET_POSITIONS[:-1] if (key := f"{position}_{name}") in recipes])
        for name in ("thickness_mm", "uts_mpa")
    )
    return np.nansum(thicknesses_mm, axis=0), np.nansum(thicknesses_mm * strengths_mpa, axis=0)


def _compute_shear_modes_kn(recipes: Columns) -> Floats:
    """Return shape (3, ...): the forces for bearing in the upper sheets, bearing in the bottom sheet, and tilting."""
    shank_mm, bottom_mm, bottom_mpa = (recipes[name] for name in (SHANK, "bottom_thickness_mm", "bottom_uts_mpa"))
    forces_n = [
        BEARING_COEFFICIENT * shank_mm * _sum_upper_sheets(recipes)[1],
        BEARING_COEFFICIENT * shank_mm * bottom_mm * bottom_mpa,
        TILTING_COEFFICIENT * np.sqrt(bottom_mm**3 * shank_mm) * bottom_mpa,
    ]
    return np.asarray(np.array(forces_n) / 1000)


def _blend_modes(forces_kn: Floats) -> Any:
    """Return a smooth minimum over the first axis."""
    return (forces_kn**-MODE_BLEND_EXPONENT).sum(axis=0) ** (-1 / MODE_BLEND_EXPONENT)


def compute_lap_shear_baseline(recipes: Columns) -> Any:
    """Return the closed form, in kN."""
    return _blend_modes(_compute_shear_modes_kn(recipes))


def compute_strength_features(recipes: Columns, interlock_mm: Any) -> Floats:
    """Return shape (..., FEATURES). Each logarithm is of the ratio to a typical joint of steel on aluminium."""
    upper_mm, upper_n_per_mm = _sum_upper_sheets(recipes)
    ratios = {
        "log_interlock": np.maximum(interlock_mm, MIN_REGRESSED_INTERLOCK_MM) / 0.4,
        "log_bottom_thickness": recipes["bottom_thickness_mm"] / 2.0,
        "log_bottom_uts": recipes["bottom_uts_mpa"] / 250,
        "log_upper_thickness": upper_mm / 1.2,
        "log_upper_uts": upper_n_per_mm / upper_mm / 500,
        "log_upper_weakening": compute_lap_shear_baseline(recipes) / _blend_modes(_compute_shear_modes_kn(recipes)[1:]),
        "log_shank": recipes[SHANK] / REFERENCE_SHANK_MM,
    }
    values = {name: np.log(ratio) for name, ratio in ratios.items()}
    values |= {"middle_sheet_count": recipes["sheet_count"] - 2, "adhesive": recipes["adhesive"]}
    values["constant"] = np.ones_like(upper_mm)
    return np.array([values[name] for name in FEATURES]).T


@dataclass(frozen=True, eq=False)
class PlantStrengths:
    """Applies `fits`. `neighbours` has the residuals of the tested recipes, as logarithms."""

    fits: Mapping[str, StrengthFit]
    neighbours: NeighbourRegression

    def estimate_strengths(
        self, recipes: Columns, positions: Floats, values: Columns, half_widths: Columns
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the value and the half width in kN of each fitted strength. A withheld one is NaN.

        `values` has the calibrated interlock. It and `half_widths` have the model's tension strength if that is fitted.
        """
        features = compute_strength_features(recipes, values[INTERLOCK])
        strengths, widths = {}, {}
        for name, local in self.neighbours.estimate_at(positions).items():
            fit = self.fits[name]
            if name == TENSION_STRENGTH:
                baseline_kn = values[name]
                far_width = half_widths[name] / np.maximum(baseline_kn, half_widths[name])
            else:
                baseline_kn, far_width = compute_lap_shear_baseline(recipes), LAP_SHEAR_FAR_WIDTH
            coefficients = [fit.coefficients[feature] for feature in FEATURES]
            strength_kn = baseline_kn * np.exp(features @ coefficients + local.offset)
            coefficient_variance = ((features @ fit.covariance) * features).sum(axis=-1)
            # The local offset is estimated from few tests, so it counts as an error too.
            width = np.sqrt(
                fit.half_width**2 + NORMAL_90**2 * coefficient_variance + local.novelty * far_width**2 + local.offset**2
            )
            width = np.maximum(width, -np.expm1(-local.min_half_width))
            if name == LAP_SHEAR_STRENGTH:
                strength_kn = np.where((local.confidence > 0) & (width <= MAX_LAP_SHEAR_WIDTH), strength_kn, np.nan)
            strengths[name], widths[name] = strength_kn, width * strength_kn
        return strengths, widths
