"""The corrections that apply a calibration to each prediction."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.calibration.failures import FailureIndex
from spr_runtime.calibration.intervals import compute_half_width
from spr_runtime.calibration.neighbours import LocalEstimate, NeighbourRegression
from spr_runtime.calibration.offsets import (
    Offsets,
    constrain_geometry,
    constrain_lengths,
    keep_failing_lengths,
    offset_geometry,
    offset_lengths,
    scale_forces,
    warp_to_geometry,
)
from spr_runtime.calibration.recipe_distance import compute_batch_positions, compute_position
from spr_runtime.calibration.records import IntervalParameters
from spr_runtime.calibration.strength import INTERLOCK, Columns, PlantStrengths, compute_interlock_factor
from spr_runtime.calibration.tools import PlantTools
from spr_runtime.errors import SectionError
from spr_runtime.model.batch_prediction import BatchOutputs
from spr_runtime.model.correction import (
    FORCE_KEY,
    CorrectedBatch,
    CorrectedJoint,
    Correction,
    MeasuredSide,
    RecipeColumns,
)
from spr_runtime.model.features import compute_features
from spr_runtime.model.outputs import NetworkOutputs
from spr_runtime.quantities import MEASURES, PEAK_FORCE, TENSION_STRENGTH, Geometry
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.geometry import measure_predicted_side
from spr_runtime.section.outlines import Side


@dataclass(frozen=True, eq=False)
class FittedConditions(Correction):
    """The plant's process conditions and tool dimensions. They are physical, so they apply to every joint."""

    tools: PlantTools

    def adjust_tools(self, rivet: Rivet, die: Die) -> tuple[Rivet, Die]:
        return self.tools.adjust_pair(rivet, die)

    def adjust_joint(self, joint: Joint) -> Joint:
        return self.tools.adjust_joint(joint)


@dataclass(frozen=True, eq=False)
class PlantCorrection(FittedConditions):
    """Adds offsets, intervals and failures, which all depend on the distance to the measured recipes.

    The geometry is measured on the warped outlines, so that values and outlines always agree.
    """

    neighbours: NeighbourRegression
    spreads: Mapping[str, IntervalParameters]
    failures: FailureIndex | None = None
    strengths: PlantStrengths | None = None
    unfitted_measures: tuple[str, ...] = ()
    """The lab measures these in a way that the model does not predict. They get no interval, so they meet no limit."""

    def adjust_joint(self, joint: Joint) -> Joint:
        adjusted = self.tools.adjust_joint(joint)
        if joint.force_kn is None:
            return adjusted
        force_kn = joint.force_kn / _get_force_gain(self._estimate_offsets(compute_position(joint)))
        return replace(adjusted, setting=replace(joint.setting, force_kn=force_kn))

    def adjust_forces_kn(self, recipes: RecipeColumns) -> Floats:
        gains: Floats = _get_force_gain(self._estimate_offsets(compute_batch_positions(recipes)))
        return recipes[FORCE_KEY] / gains

    def correct_joint(self, joint: Joint, drawing: MeasuredSide, outputs: NetworkOutputs) -> CorrectedJoint:
        coordinates = compute_position(joint)
        estimates = self.neighbours.estimate_at(coordinates)
        offsets = self.neighbours.extract_offsets(estimates)
        target, (side, warped) = _apply_offsets(drawing, offsets, joint)
        geometry = keep_failing_lengths(warped.geometry, target, joint.rivet.scale)
        outputs = scale_forces(outputs, _get_force_gain(offsets), joint)
        widths = {name: width for name, width in outputs.half_widths.items() if name not in self.unfitted_measures}
        for name, width in self._compute_half_widths(estimates, outputs, outputs.process).items():
            warp_error = (getattr(target, name, None) or 0.0) - (getattr(geometry, name, None) or 0.0)
            widths[name] = float(width) + abs(warp_error)
        process = outputs.process
        if geometry.interlock_mm is not None:
            recipe = compute_features(joint) if self.strengths else {}
            values = process | {INTERLOCK: geometry.interlock_mm}
            original_mm = drawing.measurement.geometry.interlock_mm or 0.0
            strengths, strength_widths = self._correct_strengths(recipe, coordinates, values, widths, original_mm)
            process = process | {name: float(value) for name, value in strengths.items() if math.isfinite(value)}
            widths |= {name: float(width) for name, width in strength_widths.items() if name in process}
        failure = self.failures.find_failures(coordinates[None]).get(0) if self.failures else None
        drawing = MeasuredSide(side, replace(warped, geometry=geometry))
        return CorrectedJoint(drawing, outputs._replace(process=process, half_widths=widths), failure)

    def correct_batch(self, recipes: RecipeColumns, outputs: BatchOutputs) -> CorrectedBatch:
        positions = compute_batch_positions(recipes)
        estimates = self.neighbours.estimate_at(positions)
        offsets = self.neighbours.extract_offsets(estimates)
        target = offset_lengths(outputs.values, offsets)
        values = constrain_lengths(target, outputs.values, offsets)
        if PEAK_FORCE in values:
            values[PEAK_FORCE] = _get_force_gain(offsets) * values[PEAK_FORCE]
        widths = outputs.half_widths | {name: np.full(len(positions), np.nan) for name in self.unfitted_measures}
        for name, width in self._compute_half_widths(estimates, outputs, values).items():
            widths[name] = width + (abs(target[name] - values[name]) if name in MEASURES else 0.0)
        original_mm = outputs.values[INTERLOCK]
        strengths, strength_widths = self._correct_strengths(recipes, positions, values, widths, original_mm)
        failures = self.failures.find_failures(positions) if self.failures else {}
        return CorrectedBatch(
            outputs._replace(values=values | strengths, half_widths=widths | strength_widths), failures
        )

    def correct_outlines(self, joint: Joint, side: Side) -> Side:
        drawing = _measure_side(side, joint)
        return (
            _apply_offsets(drawing, self._estimate_offsets(compute_position(joint)), joint)[1].side if drawing else side
        )

    def _correct_strengths(
        self, recipes: Columns, positions: Floats, values: Columns, half_widths: Columns, original_interlock_mm: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the strengths and the half widths that change. `values` has the interlock after its offset."""
        strengths = {}
        if TENSION_STRENGTH in values:
            factor = compute_interlock_factor(values[INTERLOCK], original_interlock_mm)
            strengths[TENSION_STRENGTH] = factor * values[TENSION_STRENGTH]
        if self.strengths is None:
            return strengths, {}
        fitted, widths = self.strengths.estimate_strengths(recipes, positions, {**values, **strengths}, half_widths)
        return strengths | fitted, widths

    def _estimate_offsets(self, positions: Floats) -> Offsets:
        return self.neighbours.extract_offsets(self.neighbours.estimate_at(positions))

    def _compute_half_widths(
        self, estimates: Mapping[str, LocalEstimate], outputs: NetworkOutputs | BatchOutputs, values: Mapping[str, Any]
    ) -> dict[str, Any]:
        widths = {}
        for name, parameters in self.spreads.items():
            scale = values[name] if name == PEAK_FORCE else 1.0
            known_width = outputs.calibrated_half_widths[name]
            widths[name] = compute_half_width(
                parameters, estimates[name], known_width, outputs.half_widths[name], scale
            )
        return widths


@dataclass(frozen=True, eq=False)
class UniformCorrection(Correction):
    """The correction of format 1, which is the same for every joint.

    Its values are those of the release that wrote it, and the outlines are warped to them.
    """

    offsets: Offsets
    width_factors: Mapping[str, float]

    def correct_joint(self, joint: Joint, drawing: MeasuredSide, outputs: NetworkOutputs) -> CorrectedJoint:
        target = offset_geometry(drawing.measurement.geometry, self.offsets)
        side, warped = warp_to_geometry(target, drawing, joint)
        measurement = replace(drawing.measurement, geometry=target, sides=warped.sides)
        widths = self._scale_half_widths(outputs.half_widths)
        return CorrectedJoint(MeasuredSide(side, measurement), outputs._replace(half_widths=widths))

    def correct_batch(self, recipes: RecipeColumns, outputs: BatchOutputs) -> CorrectedBatch:
        values = offset_lengths(outputs.values, self.offsets)
        return CorrectedBatch(
            outputs._replace(values=values, half_widths=self._scale_half_widths(outputs.half_widths)), {}
        )

    def correct_outlines(self, joint: Joint, side: Side) -> Side:
        drawing = _measure_side(side, joint)
        if drawing is None:
            return side
        return warp_to_geometry(offset_geometry(drawing.measurement.geometry, self.offsets), drawing, joint).side

    def _scale_half_widths(self, half_widths: Mapping[str, Any]) -> dict[str, Any]:
        return {name: width * self.width_factors.get(name, 1.0) for name, width in half_widths.items()}


def _get_force_gain(offsets: Offsets) -> Any:
    """Return the ratio of the force that the plant's gun displays to the model's force."""
    return 1 + offsets.get(PEAK_FORCE, 0.0)


def _apply_offsets(drawing: MeasuredSide, offsets: Offsets, joint: Joint) -> tuple[Geometry, MeasuredSide]:
    """Return the geometry with `offsets` added, and the drawing that is warped as near to it as possible."""
    original = drawing.measurement.geometry
    target = offset_geometry(original, offsets)
    return target, warp_to_geometry(constrain_geometry(target, original, offsets), drawing, joint)


def _measure_side(side: Side, joint: Joint) -> MeasuredSide | None:
    with suppress(SectionError):
        return MeasuredSide(side, measure_predicted_side(side, joint.rivet))
    return None
