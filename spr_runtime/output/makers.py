"""The producer of an outcome: the part of text, JSON, tables and reports that differs between model and simulator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from spr_runtime.limits import (
    CRACK_RISK,
    PLANT_FAILURE,
    Assessment,
    Limits,
    describe_crack_risk,
    describe_unchecked_limits,
)
from spr_runtime.model.result import Provenance, Result
from spr_runtime.outcome import ForceCurve, Outcome
from spr_runtime.output import formatting
from spr_runtime.quantities import LAP_SHEAR_STRENGTH
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.section import Section

if TYPE_CHECKING:
    from spr_runtime.output.drawing.scene import Scene

MASK_PIXEL_MM = 0.01  # finer than the network's pixels, so that a saved mask reads back with the same measures


class Maker[OutcomeT: Outcome](ABC):
    """Describes and serializes the outcomes of one producer, such as a model or the simulator."""

    origin: ClassVar[Literal["predicted", "simulated"]]
    """The label that accompanies every value."""
    has_intervals: ClassVar[bool]

    @abstractmethod
    def describe_basis(self) -> str:
        """Return a sentence that states what the values are based on."""

    @abstractmethod
    def build_provenance_cells(self) -> dict[str, str | None]:
        """Return the table cells `basis`, `model`, `tuned_on` and `calibration`."""

    @abstractmethod
    def describe_provenance(self) -> dict[str, str]:
        """Return the rows of a report's provenance table, by heading."""

    @abstractmethod
    def build_measured_section(self, outcome: OutcomeT) -> tuple[Section, Measurement]:
        """Return the outcome's section, and its measures with their end points on that section."""

    @abstractmethod
    def serialize_outcome(self, outcome: OutcomeT) -> dict[str, Any]:
        """Return the outcome, its inputs and its provenance in JSON types."""

    def get_force_band(self, outcome: OutcomeT) -> Sequence[ForceCurve]:
        """Return the lower and upper bounds of the force curve, or an empty sequence if it has no interval."""
        return ()

    def extend_picture(self, scene: "Scene", outcome: OutcomeT) -> None:
        """Add what only this producer knows to the bottom of a joint's picture."""
        return None

    def list_caveats(self, outcome: OutcomeT, assessment: Assessment | None) -> list[str]:
        """Return the sentences that must accompany the outcome's values and verdict."""
        if assessment:
            return [*describe_unchecked_limits(assessment.unchecked), *map(str, assessment.caveats)]
        crack_risk = describe_crack_risk(outcome)
        if crack_risk is None:
            return []
        return [f"Warning: {crack_risk}." if crack_risk.code == CRACK_RISK else crack_risk.text]

    def list_picture_caveats(self, outcome: OutcomeT, limits: Limits | None) -> list[str]:
        """Return the caveats for a picture. It has no verdict, so they include the failures that it cannot show."""
        assessment = limits.check(outcome) if limits else None
        findings = assessment.findings if assessment else ()
        warnings = [f"Warning: {finding}." for finding in findings if finding.code in (CRACK_RISK, PLANT_FAILURE)]
        return [*warnings, *self.list_caveats(outcome, assessment)]

    def build_record(self, outcome: OutcomeT, limits: Limits | None = None) -> dict[str, Any]:
        """Return the JSON record of one joint. It includes the verdict if `limits` is given."""
        assessment = limits.check(outcome) if limits else None
        verdict = assessment.as_dict() if assessment else {}
        caveats = self.list_caveats(outcome, assessment)
        return self.serialize_outcome(outcome) | verdict | {"caveats": caveats, "pixel_mm": MASK_PIXEL_MM}


@dataclass(frozen=True)
class ModelMaker(Maker[Result]):
    """The `Maker` of a model's predictions."""

    provenance: Provenance
    origin = "predicted"
    has_intervals = True

    def describe_basis(self) -> str:
        return formatting.format_basis(self.provenance)

    def build_provenance_cells(self) -> dict[str, str | None]:
        provenance = self.provenance
        return {
            "basis": provenance.basis,
            "model": provenance.model,
            "tuned_on": provenance.tuned_on,
            "calibration": provenance.calibration,
        }

    def describe_provenance(self) -> dict[str, str]:
        provenance = self.provenance
        versions = ", ".join(f"{name} {version}" for name, version in provenance.versions.items())
        return {
            "Model": f"{provenance.model}, SHA-256 {provenance.sha256}",
            "Basis": provenance.basis,
            "Tuned on": provenance.tuned_on or "nothing",
            "Calibration": provenance.calibration or "none",
            "Software": f"{versions}, on {provenance.device}",
        }

    def build_measured_section(self, outcome: Result) -> tuple[Section, Measurement]:
        section = outcome.section
        return section, outcome.to_measurement(section)

    def serialize_outcome(self, outcome: Result) -> dict[str, Any]:
        return outcome.record()

    def get_force_band(self, outcome: Result) -> Sequence[ForceCurve]:
        return outcome.force_band or ()

    def list_caveats(self, outcome: Result, assessment: Assessment | None) -> list[str]:
        caveats = [*super().list_caveats(outcome, assessment), *_describe_withheld_lap_shear(outcome)]
        if outcome.plant_failure and not assessment:  # an assessment lists the failure among its reasons
            return [f"Warning: {outcome.plant_failure.reason}.", *caveats]
        return caveats


def _describe_withheld_lap_shear(result: Result) -> list[str]:
    """Return a sentence if the calibration gives a lap shear strength, but none for this sound joint."""
    is_fitted = LAP_SHEAR_STRENGTH in result.provenance.strength_bases
    if not is_fitted or result.defects or result.lap_shear_strength_kn is not None:
        return []
    return ["There is no lap shear strength, because the calibration's tests do not determine it for this joint."]


def prediction_record(result: Result, limits: Limits | None = None) -> dict[str, Any]:
    """Return the JSON record of one prediction. It includes the verdict if `limits` is given."""
    return ModelMaker(result.provenance).build_record(result, limits)
