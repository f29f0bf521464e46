"""The result of a prediction, and its stored record."""

import json
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from spr_runtime.errors import InputError
from spr_runtime.model import migrations
from spr_runtime.model.correction import PlantFailure
from spr_runtime.model.postprocessing import compute_interval
from spr_runtime.outcome import SIMULATED_STRENGTH, ForceCurve, Interval, Outcome, describe_strength_basis
from spr_runtime.quantities import FORCE_CURVE
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import CrackEvidence
from spr_runtime.section.measurement import EndPoints, Measurement, SideMeasurement
from spr_runtime.section.section import ModelBasis, Section
from spr_runtime.storage import read_format_version

RECORD_FORMAT, RECORD_VERSION = "spr-record", 2

NoiseRow = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Provenance:
    """The model, calibration and software that made a result. All results of one predictor share it."""

    model: str
    sha256: str
    basis: ModelBasis
    tuned_on: str | None
    calibration: str | None
    device: str
    versions: Mapping[str, str] = field(hash=False)
    noise_names: tuple[str, ...]
    crack_evidence: tuple[CrackEvidence, ...] = ()
    """From the coupons of the plant that made the calibration."""
    grip_radius_mm: float | None = None
    """That of the tension strength. After a calibration to tension tests it is the plant's, or None if unknown."""
    strength_bases: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The source of each strength that the model or the calibration gives."""
    has_brittle_tension_tests: bool = False
    """Whether the tension strength is calibrated to tests of a joint with a brittle sheet."""

    def describe_strengths(self, names: Collection[str]) -> list[str]:
        """Return a sentence on the basis of each strength among the quantities `names`."""
        bases = self.strength_bases.items()
        return [describe_strength_basis(name, basis, self.grip_radius_mm) for name, basis in bases if name in names]

    def as_dict(self) -> dict[str, Any]:
        model = {"name": self.model, "sha256": self.sha256, "tuned_on": self.tuned_on}
        return {"basis": self.basis, "model": model, "calibration": self.calibration}


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Outcome):
    """A predicted joint. It holds no picture: the model decodes the section again when that is requested."""

    joint: Joint
    noise: NoiseRow = field(repr=False)
    """The hidden conditions, in the order of the card's `noise`."""
    seed: int | None
    provenance: Provenance = field(repr=False)
    half_widths: Mapping[str, float] = field(repr=False, hash=False)
    """Of the interval of each quantity for which the model has one."""
    defect_risks: Mapping[str, float] = field(repr=False, hash=False)
    plant_failure: PlantFailure | None = None
    """Set if similar joints failed at the plant that made the calibration."""
    ends: EndPoints = field(repr=False, compare=False)
    """The end points of each length."""
    decode_section: Callable[[Joint, NoiseRow], Section] = field(repr=False, compare=False)

    @property
    def basis(self) -> str:
        """The source of the model's training data, such as "simulation". A prediction is never a measurement."""
        return self.provenance.basis

    @property
    def crack_evidence(self) -> tuple[CrackEvidence, ...]:
        return self.provenance.crack_evidence

    @property
    def grip_radius_mm(self) -> float | None:
        return None if self.tension_strength_kn is None else self.provenance.grip_radius_mm

    def get_strength_basis(self, name: str) -> str | None:
        return None if self.value(name) is None else self.provenance.strength_bases.get(name, SIMULATED_STRENGTH)

    @property
    def section(self) -> Section:
        return replace(self.decode_section(self.joint, self.noise), model_basis=self.provenance.basis)

    def to_measurement(self, section: Section) -> Measurement:
        """Return this result's measures with their end points on `section`, for `save_picture`."""
        side = SideMeasurement(self.geometry, self.defects, self.ends)
        process: dict[str, Any] = {"peak_force_kn": self.peak_force_kn, "button_damage": self.button_damage}
        return Measurement(self.geometry, self.defects, (side,), force_curve=self.force_curve, **process)

    @property
    def risks(self) -> dict[str, float]:
        """The probability of each defect that the model knows."""
        return dict(self.defect_risks)

    def interval(self, measure: str) -> Interval | None:
        """Return the range that holds 90% of simulated repeats, or None if the joint or the model has none."""
        value = self.value(measure)
        if value is None or measure not in self.half_widths:
            return None
        return compute_interval(measure, value, self.half_widths[measure], self.defect_risks)

    @property
    def force_band(self) -> tuple[ForceCurve, ForceCurve] | None:
        """The curves below and above `force_curve` between which 90% of the forces of simulated repeats fall."""
        if self.force_curve is None or FORCE_CURVE not in self.half_widths:
            return None
        strokes_mm, forces_kn = self.force_curve
        relative_width = self.half_widths[FORCE_CURVE]
        low = ForceCurve(strokes_mm, [max(0.0, 1 - relative_width) * force for force in forces_kn])
        max_kn = self.joint.force_kn or math.inf  # a gun that is set to a force stops there
        high = ForceCurve(strokes_mm, [min((1 + relative_width) * force, max(max_kn, force)) for force in forces_kn])
        return low, high

    def get_range(self, name: str) -> Interval | None:
        return self.interval(name)

    def record(self) -> dict[str, Any]:
        """Return the result and its inputs in JSON types, for `Predictor.replay`."""
        provenance = self.provenance
        return {
            "format": RECORD_FORMAT,
            "format_version": RECORD_VERSION,
            **self.serialize_values(),
            "intervals": self.serialize_intervals(),
            "risks": self.risks,
            "plant_failure": self.plant_failure and self.plant_failure.reason,
            "joint": self.joint.as_dict(),
            "seed": self.seed,
            "noise": dict(zip(provenance.noise_names, self.noise, strict=True)),
            **provenance.as_dict(),
            "device": provenance.device,
            "versions": dict(provenance.versions),
        }

    def to_json(self) -> str:
        return json.dumps(self.record())


class ReplayInputs(NamedTuple):
    """The fields of a record that are needed to predict it again."""

    joint: Joint
    noise: Any
    seed: Any
    model_sha256: str
    calibration: str | None


def read_record(record: str | bytes | Mapping[str, Any]) -> ReplayInputs:
    """Parse the output of `Result.record` or `Result.to_json` from this or an earlier release."""
    try:
        fields = json.loads(record) if isinstance(record, str | bytes) else record
        joint, noise, seed, calibration = (fields[key] for key in ("joint", "noise", "seed", "calibration"))
        model_sha256 = fields["model"]["sha256"]
        if fields["format_version"] == 1:
            noise = dict(zip(migrations.NOISE, noise, strict=True))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"not the record of a result: {error!r}", "invalid_record") from error
    read_format_version(fields, RECORD_FORMAT, RECORD_VERSION, "the record")
    return ReplayInputs(Joint.from_dict(joint), noise, seed, model_sha256, calibration)
