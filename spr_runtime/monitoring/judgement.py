"""The verdict on one set joint, and its stored record."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

from spr_runtime.errors import InputError, Reason, SectionError
from spr_runtime.limits import Limits, Verdict, override_limits
from spr_runtime.model.result import Provenance
from spr_runtime.monitoring.drift import Drift
from spr_runtime.monitoring.estimation import InferredOutcome, MeasuredSection
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.outcome import STRENGTH_DETAILS, Interval
from spr_runtime.quantities import STRENGTHS, TENSION_STRENGTH, FailureMode, Geometry
from spr_runtime.section.section import Section
from spr_runtime.storage import read_format_version

RECORD_FORMAT, RECORD_VERSION = "spr-judgement", 2
GEOMETRY_FIELDS = tuple(entry.name for entry in fields(Geometry))
INFERENCE_CAVEAT = (
    "Inferred from the gauges and the force curve by a model, not measured. "
    "Only the head height and the peak force are readings."
)
RECIPE_VALUES_CAVEAT = "The button's size and the strengths are predicted for the recipe, not inferred from the curve."
CURVES_ALONE_CAVEAT = (
    "Judged by its curve alone, without a recipe: no measures are inferred. "
    "OK means only that the joint is like the taught ones."
)


class MonitorSettings(NamedTuple):
    """All that a judgement depends on besides the joint's readings."""

    provenance: Provenance
    reference: str
    """The SHA-256 of the reference's content."""
    false_alarms: float
    limits: Limits | None
    """None if the joint is only compared with the taught ones."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Judgement:
    """Release a joint only if its `verdict` is OK. One with a fault or an invalid reading has no inferred measures."""

    set_joint: SetJoint
    verdict: Verdict
    findings: tuple[Reason, ...]
    """The code, the text and the values of each of `reasons`."""
    fault: str | None
    """The most likely fault class, if no small process variation explains the joint."""
    departure: float | None
    """The distance from the taught joints, relative to the threshold. Above 1 the joint is held."""
    margin_mm: float | None
    drift: tuple[Drift, ...]
    """The drifts of the recipe up to this joint. They hold it only if the recipe has drifted past a limit."""
    inferred: InferredOutcome = field(repr=False)
    settings: MonitorSettings = field(repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The caller's own values, such as a body number. Only `controller_verdict` is judged: it can hold the joint."""
    caveats: tuple[str, ...] = (INFERENCE_CAVEAT,)

    origin = "inferred"

    @classmethod
    def from_record(cls, record: str | bytes | Mapping[str, Any]) -> Self:
        """Restore the output of `record` or `to_json` without judging it again. The result has no section."""
        with open_record(record) as values:
            model = values["model"]
            provenance = Provenance(
                model=model["name"],
                sha256=model["sha256"],
                tuned_on=model["tuned_on"],
                noise_names=(),
                grip_radius_mm=values["grip_radius_mm"],
                strength_bases={TENSION_STRENGTH: basis} if (basis := values["strength_basis"]) else {},
                **{name: values[name] for name in ("basis", "calibration", "device", "versions")},
            )
            intervals = {name: (ends[0], ends[1]) for name, ends in values["intervals"].items() if ends}
            inferred = InferredOutcome(
                Geometry(**values["geometry"]),
                tuple(values["defects"]),
                peak_force_kn=values["peak_force_kn"],
                **{name: values[name] for name in STRENGTHS},
                failure_mode=values["failure_mode"] and FailureMode(values["failure_mode"]),
                provenance=provenance,
                joint=None,
                intervals=intervals,
                defect_risks=values["risks"],
                has_estimates=bool(intervals or values["risks"]),
            )
            return cls(
                set_joint=SetJoint(**values["set_joint"]),
                verdict=Verdict(values["verdict"]),
                findings=tuple(Reason(**finding) for finding in values["findings"]),
                drift=tuple(Drift(**drift) for drift in values["drifts"]),
                inferred=inferred,
                caveats=tuple(values["caveats"]),
                settings=MonitorSettings(
                    provenance, values["reference"], values["false_alarms"], override_limits(None, values["limits"])
                ),
                **{name: values[name] for name in ("fault", "departure", "margin_mm", "metadata")},
            )

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the verdict is not OK."""
        return tuple(finding.text for finding in self.findings)

    @property
    def basis(self) -> str:
        """The basis of the inferred values besides the readings, such as "simulation". They are never measurements."""
        return self.settings.provenance.basis

    @property
    def geometry(self) -> Geometry:
        return self.inferred.geometry

    @property
    def defects(self) -> tuple[str, ...]:
        return self.inferred.defects

    @property
    def peak_force_kn(self) -> float | None:
        return self.inferred.peak_force_kn

    def value(self, name: str) -> float | None:
        return self.inferred.value(name)

    def interval(self, measure: str) -> Interval | None:
        """Return the 90% interval of an inferred measure."""
        return self.inferred.interval(measure)

    def drawn(self) -> MeasuredSection:
        """Return the section and its measures with their end points, which are the arguments of `save_picture`."""
        if self.inferred.build_section is None:
            text = f"no section is inferred for this joint: {'; '.join(self.reasons) or 'it has no model'}"
            raise SectionError(text, "no_inferred_section", reasons=list(self.reasons))
        return self.inferred.build_section()

    @property
    def section(self) -> Section:
        return self.drawn()[0]

    def record(self) -> dict[str, Any]:
        """Return the judgement and all its inputs in JSON types, as `Monitor.replay` accepts them."""
        provenance, reference, false_alarms, limits = self.settings
        return {
            "format": RECORD_FORMAT,
            "format_version": RECORD_VERSION,
            "verdict": self.verdict.value,
            "reasons": list(self.reasons),
            "findings": [finding.as_dict() for finding in self.findings],
            "fault": self.fault,
            "departure": self.departure,
            "margin_mm": self.margin_mm,
            "drift": list(map(str, self.drift)),
            "drifts": [drift._asdict() for drift in self.drift],
            "origin": self.origin,
            "caveats": list(self.caveats),
            "geometry": {name: getattr(self.geometry, name) for name in GEOMETRY_FIELDS},
            "intervals": self.inferred.serialize_intervals(),
            "peak_force_kn": self.peak_force_kn,
            **{name: self.value(name) for name in STRENGTHS},
            **self.inferred.serialize_strength_details(),
            "defects": list(self.defects),
            "risks": self.inferred.risks,
            "set_joint": self.set_joint.as_dict(),
            "metadata": dict(self.metadata),
            "limits": dict(limits.explicit_values) if limits else {},
            "reference": reference,
            "false_alarms": false_alarms,
            **provenance.as_dict(),
            "device": provenance.device,
            "versions": dict(provenance.versions),
        }

    def to_json(self) -> str:
        return json.dumps(self.record())


@contextmanager
def open_record(record: str | bytes | Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the fields of `record` in the current format. An error in using them becomes an `InputError`."""
    try:
        values = json.loads(record) if isinstance(record, str | bytes) else record
        if read_format_version(values, RECORD_FORMAT, RECORD_VERSION, "the record") == 1:
            findings = [Reason("unspecified", text).as_dict() for text in values.get("reasons", ())]
            values = {**values, "findings": findings, "drifts": [], "metadata": {}}
        yield {**dict.fromkeys((*STRENGTHS, *STRENGTH_DETAILS)), **values}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"not the record of a judgement: {error}", "invalid_record", cause=str(error)) from error
