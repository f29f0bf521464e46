"""From a batch of network outputs to measured joints: extract the contours, measure, calibrate, classify defects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spr_runtime.array_types import Float32s
from spr_runtime.errors import ModelError, SectionError
from spr_runtime.model.card import Card
from spr_runtime.model.correction import Correction, MeasuredSide, PlantFailure
from spr_runtime.model.force_control import HeadHeightSolution
from spr_runtime.model.outputs import NetworkOutputs, split_outputs
from spr_runtime.model.postprocessing import Risks, classify_defects
from spr_runtime.model.session import Tensors
from spr_runtime.outcome import ForceCurve
from spr_runtime.quantities import QUANTITIES, FailureMode, Geometry
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.contours import trace_side
from spr_runtime.section.geometry import measure_predicted_side
from spr_runtime.section.measurement import EndPoints, Measurement, SideMeasurement
from spr_runtime.section.outlines import BOTTOM, Side

# It names no defect, so that the risks decide which one the joint has.
UNMEASURABLE = Measurement(Geometry(), (), (SideMeasurement(Geometry(), (), EndPoints()),))


class DecodedJoint(NamedTuple):
    geometry: Geometry
    defects: tuple[str, ...]
    process: dict[str, float]
    force_curve: ForceCurve | None
    failure_mode: FailureMode | None
    half_widths: dict[str, float]
    risks: Risks
    plant_failure: PlantFailure | None
    ends: EndPoints
    side: Side | None
    """The outlines after any correction, if they were requested."""


@dataclass(frozen=True)
class Decoder:
    """Everything that follows the network. It holds no session, so a worker process can run it."""

    card: Card
    correction: Correction | None
    model_directory: str

    def decode_batch(
        self,
        joints: Sequence[Joint],
        outputs: Tensors,
        solutions: Sequence[HeadHeightSolution | None],
        keep_outlines: bool,
    ) -> list[DecodedJoint | ModelError]:
        """Decode each row of `outputs`. A row that cannot be decoded gives an error, and does not affect the others."""
        decoded: list[DecodedJoint | ModelError] = []
        rows = zip(joints, outputs["logits"], split_outputs(outputs, self.card), solutions, strict=True)
        for joint, logits, named_outputs, solution in rows:
            if not named_outputs.is_finite():
                decoded.append(self._build_error(f"gave a value that is not finite for {joint}", "non_finite_output"))
                continue
            try:
                drawing = self._measure_logits(joint, select_joint_classes(logits, joint), named_outputs.risks)
            except SectionError as error:
                problem = f"drew no usable section for {joint}: {error}"
                decoded.append(self._build_error(problem, "no_section_decoded"))
                continue
            if solution:
                named_outputs = solution.apply_to(named_outputs)
            decoded.append(self._classify_joint(joint, drawing, named_outputs, keep_outlines))
        return decoded

    def _build_error(self, problem: str, code: str) -> ModelError:
        return ModelError(f"the model {problem}", code, directory=self.model_directory)

    def _measure_logits(self, joint: Joint, logits: Float32s, risks: Risks) -> MeasuredSide:
        side = trace_side(logits, self.card.grid.scale_by(joint.rivet.scale))
        try:
            return MeasuredSide(side, measure_predicted_side(side, joint.rivet))
        except SectionError:
            if sum(risks.values()) > self.card.defect_above_risk:  # the rivet has collapsed beyond recognition
                return MeasuredSide(side, UNMEASURABLE)
            raise

    def _classify_joint(
        self, joint: Joint, drawing: MeasuredSide, outputs: NetworkOutputs, keep_outlines: bool
    ) -> DecodedJoint:
        risks = outputs.risks
        failure = None
        if self.correction:
            drawing, outputs, failure = self.correction.correct_joint(joint, drawing, outputs)
        measurement = drawing.measurement
        threshold = self.card.defect_above_risk
        geometry, defects = classify_defects(
            measurement.geometry, measurement.defects, risks, threshold, joint.rivet.scale
        )
        ends = measurement.sides[0].ends
        if defects != measurement.defects:
            ends = EndPoints(_drop_destroyed(ends, defects))
        return DecodedJoint(
            geometry,
            defects,
            _drop_destroyed(outputs.process, defects) if defects else outputs.process,
            outputs.force_curve,
            None if defects else outputs.failure_mode,
            outputs.half_widths,
            failure.apply_to_risks(risks) if failure else risks,
            failure,
            ends,
            drawing.side if keep_outlines else None,
        )


def _drop_destroyed[Value](by_quantity: dict[str, Value], defects: tuple[str, ...]) -> dict[str, Value]:
    """Return `by_quantity` without the quantities that one of `defects` destroys."""
    return {
        name: value for name, value in by_quantity.items() if QUANTITIES[name].destroyed_by.keys().isdisjoint(defects)
    }


def select_joint_classes(logits: Float32s, joint: Joint) -> Float32s:
    """Return `logits`, shape (classes, height, width), without those of middle sheets that `joint` does not have."""
    middle_sheet_count = len(joint.sheets) - 2
    return logits[: BOTTOM + 1 + middle_sheet_count]
