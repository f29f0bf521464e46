"""Applying offsets to a prediction. An offset is the error that remains after the fit of conditions and tools."""

from array import array
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from spr_runtime.calibration.warping import DISPLACEMENT_FIELDS, warp_drawing
from spr_runtime.model.correction import MeasuredSide
from spr_runtime.model.outputs import NetworkOutputs
from spr_runtime.model.postprocessing import MIN_SOUND_THICKNESS_MM
from spr_runtime.quantities import BUTTON_MEASURES, MEASURES, PEAK_FORCE, Geometry
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.geometry import MIN_INTERLOCK_MM

Offsets = Mapping[str, Any]
Lengths = Mapping[str, Any]
"""Both have, by quantity, a number for one joint and an array for many."""

BOTTOM_THICKNESS = "bottom_thickness_mm"
MIN_THICKNESS = "min_thickness_mm"
MAIN_LENGTHS = ("interlock_mm", "effective_length_mm", BOTTOM_THICKNESS, MIN_THICKNESS)
OFFSET_QUANTITIES = frozenset((*DISPLACEMENT_FIELDS, PEAK_FORCE))
"""The offset of the force is relative, like a load cell's gain. An area has none, because no warp controls it."""
MAX_THICKNESS_RATIO = 0.97  # minimum over bottom thickness, if the sheet is thinnest under the foot
MIN_DRAWN_THICKNESS_MM = 0.03


def offset_geometry(geometry: Geometry, offsets: Offsets) -> Geometry:
    return _replace_lengths(geometry, offset_lengths(_extract_lengths(geometry), offsets))


def _extract_lengths(geometry: Geometry) -> Lengths:
    return {name: value for name in MEASURES if (value := getattr(geometry, name)) is not None}


def _replace_lengths(geometry: Geometry, lengths: Lengths) -> Geometry:
    return replace(geometry, **{name: float(value) for name, value in lengths.items()})


def offset_lengths(lengths: Lengths, offsets: Offsets) -> dict[str, Any]:
    """Add `offsets` to `lengths`. A missing measure or an interlock of 0 means a defect, and stays unchanged."""
    shifted = dict(lengths)
    for name in offsets.keys() & lengths.keys() & MEASURES.keys():
        value = lengths[name] + offsets[name]
        if not MEASURES[name].is_signed:
            is_present = (lengths[name] > 0) | (name == "head_gap_mm")
            value = np.maximum(value, 0.0) * is_present
        shifted[name] = value
    return shifted


def constrain_geometry(target: Geometry, original: Geometry, offsets: Offsets) -> Geometry:
    """Apply `constrain_lengths` to a geometry."""
    return _replace_lengths(target, constrain_lengths(_extract_lengths(target), _extract_lengths(original), offsets))


def constrain_lengths(target: Lengths, original: Lengths, offsets: Offsets) -> dict[str, Any]:
    """Keep the minimum thickness below the bottom thickness. The bottom thickness changes only if it has no offset."""
    if not {MIN_THICKNESS, BOTTOM_THICKNESS} <= target.keys() & original.keys():
        return dict(target)
    original_ratio = original[MIN_THICKNESS] / np.maximum(original[BOTTOM_THICKNESS], MIN_DRAWN_THICKNESS_MM)
    ratio = np.maximum(MAX_THICKNESS_RATIO, original_ratio)
    if BOTTOM_THICKNESS in offsets:
        return {**target, MIN_THICKNESS: np.minimum(target[MIN_THICKNESS], ratio * target[BOTTOM_THICKNESS])}
    return {**target, BOTTOM_THICKNESS: np.maximum(target[BOTTOM_THICKNESS], target[MIN_THICKNESS] / ratio)}


def warp_to_geometry(target: Geometry, drawing: MeasuredSide, joint: Joint) -> MeasuredSide:
    """Warp `drawing` to `target`. The four main lengths are always constrained, and any other only if it changes."""
    original = drawing.measurement.geometry
    lengths = {}
    for name in (*drawing.measurement.sides[0].ends, *BUTTON_MEASURES):
        value = getattr(target, name)
        if name in MAIN_LENGTHS or value != getattr(original, name):
            lengths[name] = max(value, MIN_DRAWN_THICKNESS_MM) if name.endswith("thickness_mm") else value
    return warp_drawing(drawing, lengths, joint.rivet)


def keep_failing_lengths(warped: Geometry, target: Geometry, scale: float) -> Geometry:
    """Return `warped` with each length of `target` that means a defect, even if the warp did not reach it."""
    thresholds = {"interlock_mm": MIN_INTERLOCK_MM, MIN_THICKNESS: scale * MIN_SOUND_THICKNESS_MM}
    failing = {
        name: value
        for name, threshold in thresholds.items()
        if (value := getattr(target, name)) is not None and value <= threshold
    }
    return replace(warped, **failing) if failing else warped


def scale_forces(outputs: NetworkOutputs, gain: float, joint: Joint) -> NetworkOutputs:
    """Return `outputs` with the forces that the plant's gun displays."""
    if PEAK_FORCE not in outputs.process or gain == 1:
        return outputs
    curve = outputs.force_curve
    if curve:
        curve = curve._replace(force_kn=array("f", [gain * force for force in curve.force_kn]))
    peak_kn = joint.force_kn or gain * outputs.process[PEAK_FORCE]
    return outputs._replace(process=outputs.process | {PEAK_FORCE: peak_kn}, force_curve=curve)
