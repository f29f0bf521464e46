"""Elastic-plastic material constants, derived from data sheet values."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from spr_runtime.recipe.materials.material import Material
from spr_train.jit import inline_kernel

SATURATION_STRAIN = 2.0  # the plastic strain at which hardening stops
SHEET_PRESTRAIN = 0.005
MAX_EXPONENT = 3.0
DAMAGE_LIMIT_PER_FRACTURE_STRAIN = 0.7  # piercing is nearly plane strain, where sheet is less ductile than in tension

RIVET_MODULUS_GPA = 210.0
RIVET_POISSON = 0.3
RIVET_SWIFT_STRENGTH_MPA_PER_HV = 1720 / 480  # the flow stress at a strain of 1, not the tensile strength
RIVET_PRESTRAIN = 0.002
RIVET_EXPONENT = 0.033


class Metal(NamedTuple):
    """Von Mises plasticity with Swift hardening. Moduli and stresses are in MPa.

    flow stress = strength_coefficient * (prestrain + plastic strain) ** exponent
    """

    bulk_modulus: float
    shear_modulus: float
    strength_coefficient: float
    prestrain: float
    exponent: float
    damage_limit: float = math.inf
    """The damage at which softening starts."""


RIGID = Metal(bulk_modulus=0, shear_modulus=0, strength_coefficient=0, prestrain=0, exponent=0)


@inline_kernel
def compute_flow_stress(metal: Any, plastic_strain: float) -> float:
    """Return the flow stress of undamaged metal, in MPa."""
    total_strain = np.float32(metal.prestrain + min(plastic_strain, SATURATION_STRAIN))
    return float(metal.strength_coefficient * total_strain ** np.float32(metal.exponent))


def build_metal(
    modulus_gpa: float, poisson: float, strength_coefficient: float, prestrain: float, exponent: float
) -> Metal:
    modulus = 1000 * modulus_gpa
    bulk = modulus / (3 - 6 * poisson)
    shear = modulus / (2 + 2 * poisson)
    return Metal(bulk, shear, strength_coefficient, prestrain, exponent)


def build_sheet_metal(material: Material, strength_factor: float = 1.0) -> Metal:
    """Return the Swift curve that starts at the yield strength and necks (Considere) at the tensile strength."""

    def compute_log_strength_ratio(exponent: float) -> float:
        """Return log(peak engineering stress / tensile strength)."""
        hardening = exponent * math.log(exponent / SHEET_PRESTRAIN)
        thinning = exponent - SHEET_PRESTRAIN
        return math.log(material.yield_ratio) + hardening - thinning

    exponent = brentq(compute_log_strength_ratio, SHEET_PRESTRAIN, MAX_EXPONENT)
    yield_mpa = strength_factor * material.yield_ratio * material.uts_mpa
    strength_coefficient = yield_mpa / SHEET_PRESTRAIN**exponent
    return build_metal(material.modulus_gpa, material.poisson, strength_coefficient, SHEET_PRESTRAIN, exponent)


def build_upper_sheet_metal(material: Material, strength_factor: float = 1.0) -> Metal:
    """Return the metal of an upper sheet, with a damage limit if it is steel.

    Aluminium has none: in a thick sheet the crack path, and so the interlock, would vary erratically.
    """
    metal = build_sheet_metal(material, strength_factor)
    if not material.is_steel:
        return metal
    return metal._replace(damage_limit=DAMAGE_LIMIT_PER_FRACTURE_STRAIN * material.ductility)


def build_rivet_metal(hardness_hv: float) -> Metal:
    strength_coefficient = RIVET_SWIFT_STRENGTH_MPA_PER_HV * hardness_hv
    return build_metal(RIVET_MODULUS_GPA, RIVET_POISSON, strength_coefficient, RIVET_PRESTRAIN, RIVET_EXPONENT)
