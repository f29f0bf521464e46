"""The button damage that a bottom sheet tolerates: by assumption, or by a plant's cracked and sound coupons."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from spr_runtime.errors import Reason
from spr_runtime.quantities import BUTTON_DAMAGE
from spr_runtime.recipe.materials.material import Material

ASSUMED_MAX_DAMAGE = 3.0
CAVEAT_DAMAGE = 1.2
HARD_STEEL_MPA = 1000.0
"""From this tensile strength on, the damage does not separate cracked buttons from sound ones."""
USUAL_BUTTON_STRAIN = 0.85
"""Many buttons reach this strain. It is assumed for a prediction that has no damage."""
MAX_BUTTON_STRAIN = 2.3
"""The largest strain among 2,300 sound joints of the simulated test split. It is assumed for a cut section that has no
predicted damage, because its recipe may be outside every model's range, and the lab can state its result instead."""
MIN_SOUND_COUPONS = 3
SOUND_DAMAGE_FACTOR = 1.1  # so that the coupons' own recipe also passes at its thickness tolerances


class CrackEvidence(NamedTuple):
    """The conclusion from a plant's coupons with one bottom material. Damages are those that the model predicts."""

    material: Material
    """Without its name and source, so that all names of a grade share the evidence."""
    sound_damage: float
    """The damage up to which coupons were sound, or 0 if there are too few."""
    max_damage: float
    """Below the damage of every cracked coupon. It is inf if none cracked."""


class DamageLimit(NamedTuple):
    maximum: float
    source: Literal["explicit", "assumed", "coupons", "hard_steel"]
    caveat_above: float = math.inf


def is_brittle(material: Material) -> bool:
    """Return whether a usual button of `material` is past the assumed limit on the damage."""
    return USUAL_BUTTON_STRAIN / material.ductility > ASSUMED_MAX_DAMAGE


def strip_name(material: Material) -> Material:
    return replace(material, name="", source="")


def summarize_coupons(
    material: Material, sound_damages: Sequence[float], cracked_damages: Sequence[float]
) -> CrackEvidence:
    """Return the evidence from the predicted damage of each sound and each cracked coupon.

    One crack lowers the limit to halfway between it and the sound coupons below it. Raising the limit takes
    MIN_SOUND_COUPONS sound coupons.
    """
    lowest_cracked = min(cracked_damages, default=math.inf)
    sound = sorted((damage for damage in sound_damages if damage < lowest_cracked), reverse=True)
    max_damage = (max(sound, default=0.0) + lowest_cracked) / 2
    sound_damage = SOUND_DAMAGE_FACTOR * sound[MIN_SOUND_COUPONS - 1] if len(sound) >= MIN_SOUND_COUPONS else 0.0
    return CrackEvidence(strip_name(material), min(sound_damage, max_damage), max_damage)


def choose_damage_limit(
    material: Material | None, explicit_maximum: float | None, evidence: Iterable[CrackEvidence] = ()
) -> DamageLimit:
    """Return the limit for a bottom sheet of `material`. Cracked coupons also lower an `explicit_maximum`."""
    coupons = next((entry for entry in evidence if material and entry.material == strip_name(material)), None)
    if explicit_maximum is not None:
        limit = DamageLimit(explicit_maximum, "explicit")
    elif material and material.is_steel and material.uts_mpa >= HARD_STEEL_MPA:
        limit = DamageLimit(0.0, "hard_steel")
    else:
        limit = DamageLimit(ASSUMED_MAX_DAMAGE, "assumed", CAVEAT_DAMAGE)
    if coupons is None:
        return limit
    if explicit_maximum is None and coupons.sound_damage > limit.maximum:
        return DamageLimit(coupons.sound_damage, "coupons")
    limit = limit._replace(caveat_above=max(limit.caveat_above, coupons.sound_damage))
    return limit._replace(maximum=coupons.max_damage, source="coupons") if coupons.max_damage < limit.maximum else limit


def describe_brittleness(material: Material, limit: DamageLimit, button_strain: float) -> Reason | None:
    """Return the crack risk of a joint without a predicted damage, if `button_strain` would be past `limit`."""
    damage = button_strain / material.ductility
    if damage <= limit.maximum:
        return None
    text = (
        f"risk of a cracked button: the model gives no {BUTTON_DAMAGE}, which can reach {damage:.1f} with {material} "
        f"on the die side, and the maximum is {limit.maximum:.3g}"
    )
    values = {"fracture_strain": material.ductility, "limit": limit.maximum, "source": limit.source}
    return Reason("brittle_bottom_sheet", text, values)
