"""The evidence of a plant's cracked and sound coupons on the button damage that each bottom material tolerates."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spr_runtime.calibration.failures import list_failures
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.model.pipeline import Model
from spr_runtime.model.screening import Screener
from spr_runtime.quantities import BUTTON_DAMAGE, DEFECTS
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import CrackEvidence, strip_name, summarize_coupons
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import Rivet

CRACK = "crack"


def find_crack_evidence(
    recipes: Sequence[Sequence[MeasuredJoint]], model: Model, may_raise_limits: bool
) -> tuple[CrackEvidence, ...]:
    """Return the evidence for each bottom material. `recipes` has the repeats of each, and `model` is calibrated.

    A coupon is sound only if the lab's result is OK. `may_raise_limits` is False for coupons that could not have shown
    a crack, such as simulated ones.
    """
    if not any(CRACK in row.failures or (may_raise_limits and row.has_ok_result) for rows in recipes for row in rows):
        return ()
    joints = [Joint.from_dict(repeats[0].joint) for repeats in recipes]
    coupons: dict[Material, list[tuple[MeasuredJoint, float]]] = defaultdict(list)
    for joint, repeats, damage in zip(joints, recipes, _predict_damages(joints, model), strict=True):
        if math.isfinite(damage):
            coupons[strip_name(joint.bottom.material)] += [(row, damage) for row in repeats]
    return tuple(_summarize_material(material, pairs, may_raise_limits) for material, pairs in coupons.items())


def _summarize_material(
    material: Material, coupons: Sequence[tuple[MeasuredJoint, float]], may_raise_limits: bool
) -> CrackEvidence:
    """Return the evidence from each coupon and its predicted damage.

    A failure without a named defect may be a crack. It does not lower the limit, but the limit is not raised to it.
    """
    sound = [damage for row, damage in coupons if may_raise_limits and row.has_ok_result and not list_failures(row)]
    cracked = [damage for row, damage in coupons if CRACK in row.failures]
    possibly_cracked = [damage for row, damage in coupons if set(row.failures).difference(DEFECTS)]
    sound_damage = summarize_coupons(material, sound, possibly_cracked).sound_damage
    return summarize_coupons(material, sound, cracked)._replace(sound_damage=sound_damage)


def _predict_damages(joints: Sequence[Joint], model: Model) -> list[float]:
    """Return the button damage of each joint, or NaN if the model gives none."""
    pair_indices: dict[tuple[Rivet, Die], int] = {}
    indices = [pair_indices.setdefault((joint.rivet, joint.die), len(pair_indices)) for joint in joints]
    screener = Screener(model, list(pair_indices), thread_count=1)
    stacks = screener.encoder.encode_stacks(joints)
    screening = screener.screen_joints(stacks, np.arange(len(joints)), np.array(indices))
    return list(screening.values[BUTTON_DAMAGE].tolist())
