"""Encoding of a joint's physical quantities as the locator's regression targets, and the inverse transform."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spr_runtime.array_types import Floats
from spr_runtime.model.features import HEAD, LENGTH
from spr_runtime.model.noises import NOISES
from spr_runtime.quantities import FORCE_CURVE, MEASURES, PEAK_FORCE, TENSION_STRENGTH, get_unit
from spr_train.corpus.examples import FACTS, Example, tabulate_facts
from spr_train.corpus.landmarks import NECK_LANDMARKS
from spr_train.networks.pull_head import INTERLOCK_OFFSET_MM
from spr_train.networks.spec import ModelSpec

DAMAGE = "button_damage"
DUCTILITY = "bottom_fracture_strain"
AREA_DIVISOR_MM = 4.0  # brings an area to the magnitude of the lengths
DIAMETER_DIVISOR = 4.0  # the same for the button's diameter
MIN_DAMAGE = 0.03  # keeps the logarithm of an undamaged button finite
MIN_FORCE_KN = 1.0
WEAK_INTERLOCK_MM = 0.35  # at this interlock, the strength's relative error is twice that of a large interlock
# A curve point's target is CURVE_GAIN * log(force + CURVE_OFFSET_KN). As a fraction of the peak force, the piercing
# force would depend on the die.
CURVE_OFFSET_KN = 10.0  # reduces the weight of low forces
CURVE_GAIN = 2.0


def _get_target_divisor(name: str) -> float:
    return {"cavity_mm2": AREA_DIVISOR_MM, "button_diameter_mm": DIAMETER_DIVISOR}.get(name, 1.0)


def encode_targets(examples: Sequence[Example], spec: ModelSpec) -> Floats:
    """Return shape (examples, len(spec.regression_targets)), at the reference shank. A missing value is NaN."""
    scales = np.array([example.joint.rivet.scale for example in examples])
    facts = dict(zip(FACTS, tabulate_facts(examples, FACTS).T, strict=True))
    if not facts.keys() >= set(spec.landmarks):
        facts |= zip(NECK_LANDMARKS, np.array([example.necks for example in examples]).T, strict=True)
    columns = {
        name: facts[name] / scales ** get_unit(name).power / _get_target_divisor(name) for name in spec.landmarks
    }
    force_kn, damage, stroke_mm = tabulate_facts(examples, (PEAK_FORCE, DAMAGE, "stroke_mm")).T
    ductility = np.array([example.joint.bottom.material.ductility for example in examples])
    nominal_stroke_mm = [example.joint.rivet.length_mm - (example.joint.head_height_mm or 0) for example in examples]
    columns[PEAK_FORCE] = np.log(np.maximum(force_kn / scales**2, MIN_FORCE_KN))
    columns[DAMAGE] = np.log(damage * ductility + MIN_DAMAGE)
    columns["overstroke"] = (stroke_mm - nominal_stroke_mm) / scales
    if spec.curve_points:
        curves_kn = np.array([example.resample_force_curve_kn(spec.curve_points)[1:] for example in examples]).T
        log_forces = CURVE_GAIN * np.log(curves_kn.clip(min=0) / scales**2 + CURVE_OFFSET_KN)
        columns |= zip(spec.curve_targets, log_forces, strict=True)
    return np.column_stack([columns[name] for name in spec.regression_targets])


class Readout(nn.Module):
    """The inverse of `encode_targets`. It has no parameters."""

    steps: Tensor  # each curve point's fraction of the stroke

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self._spec = spec
        self.register_buffer("steps", torch.linspace(0, 1, spec.curve_points), persistent=False)

    def decode_measures(
        self, targets: Tensor, condition: Tensor, noise: Tensor, scale: Tensor, strength_kn: Tensor | None
    ) -> dict[str, Tensor]:
        """Return each of `spec.measures` at the joint's actual size, shape (batch, 1).

        `strength_kn` is the output of a `PullHead`.
        """
        spec = self._spec
        measures = {}
        for name in spec.measures:
            if name == HEAD:
                scatter_mm = NOISES[HEAD].deviation * _get_column(noise, spec.noise, HEAD)
                measures[name] = _get_column(condition, spec.inputs, HEAD) + scale * scatter_mm
                continue
            if name == TENSION_STRENGTH:
                assert strength_kn is not None
                measures[name] = strength_kn * scale * scale
                continue
            encoded = _get_column(targets, spec.regression_targets, name)
            if name == PEAK_FORCE:
                measures[name] = encoded.exp() * scale * scale
            elif name == DAMAGE:
                strain = functional.relu(encoded.exp() - MIN_DAMAGE)
                measures[name] = strain / _get_column(condition, spec.inputs, DUCTILITY)
            else:
                measures[name] = functional.relu(encoded) * _get_target_divisor(name) * _get_size_factor(scale, name)
        return measures

    def decode_force_curve(self, targets: Tensor, condition: Tensor, scale: Tensor, peak_kn: Tensor) -> Tensor:
        """Return shape (batch, 2, points): the strokes in mm, and the forces in kN, whose maximum is `peak_kn`."""
        spec = self._spec
        nominal_mm = _get_column(condition, spec.inputs, LENGTH) - _get_column(condition, spec.inputs, HEAD)
        stroke_mm = nominal_mm + scale * _get_column(targets, spec.regression_targets, "overstroke")
        log_forces = targets[:, spec.regression_targets.index(spec.curve_targets[0]) :]
        unscaled = functional.relu((log_forces / CURVE_GAIN).exp() - CURVE_OFFSET_KN) + 1e-6
        forces_kn = torch.cat([0 * peak_kn, peak_kn * unscaled / unscaled.amax(1, keepdim=True)], dim=1)
        return torch.stack([stroke_mm * self.steps, forces_kn], dim=1)

    def compute_error_units(self, measures: dict[str, Tensor], scale: Tensor) -> Tensor:
        """Return the value by which the error of each of `spec.intervals` is normalized, shape (batch, intervals)."""
        units = {name: _get_size_factor(scale, name) for name in MEASURES} | {FORCE_CURVE: 1 + 0 * scale}
        if PEAK_FORCE in measures:
            units[PEAK_FORCE] = measures[PEAK_FORCE]
        if TENSION_STRENGTH in measures:  # its relative error grows as the interlock vanishes
            interlock_mm = measures["interlock_mm"] / scale + INTERLOCK_OFFSET_MM
            square = interlock_mm * interlock_mm
            units[TENSION_STRENGTH] = measures[TENSION_STRENGTH] * (square + WEAK_INTERLOCK_MM**2) / square
        if DAMAGE in measures:
            units[DAMAGE] = measures[DAMAGE] + MIN_DAMAGE
        return torch.cat([units[name] for name in self._spec.intervals], dim=1)


def _get_column(table: Tensor, names: tuple[str, ...], name: str) -> Tensor:
    index = names.index(name)
    return table[:, index : index + 1]


def _get_size_factor(scale: Tensor, name: str) -> Tensor:
    """Return the factor that converts the length or area `name` from the reference shank to the actual one."""
    return scale * scale if get_unit(name).power == 2 else scale
