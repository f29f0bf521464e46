"""Measuring the sections in a table of joints, and comparing each with the limits, its row and its prediction."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from spr_runtime.calibration.failures import NO_STRENGTH
from spr_runtime.checks import require_number
from spr_runtime.errors import InputError, OutOfRangeError, Reason
from spr_runtime.lab.columns import require_joint
from spr_runtime.lab.contradictions import find_contradictions
from spr_runtime.lab.results import LabResultReader, ResultMap
from spr_runtime.lab.section_files import SECTION_COLUMNS, SectionFileReader, SectionReadOptions
from spr_runtime.lab.strength_tests import read_grip_radius, read_tested_strengths
from spr_runtime.limits import CRACK_RISK, PLANT_FAILURE, Assessment, Limits, Verdict, override_limits
from spr_runtime.model.result import Result
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import (
    BUTTON_DAMAGE,
    LAP_SHEAR_STRENGTH,
    PEAK_FORCE,
    QUANTITIES,
    STRENGTHS,
    TENSION_STRENGTH,
)
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import (
    MAX_BUTTON_STRAIN,
    CrackEvidence,
    choose_damage_limit,
    describe_brittleness,
)
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.outlines import Side
from spr_runtime.section.section import Origin, measure
from spr_runtime.section.sizes import Sizes, measure_sizes
from spr_runtime.storage import StrPath
from spr_runtime.tables.joints import JointRow, read_joints
from spr_runtime.tables.schema import ColumnMap

TESTED_STRENGTH = "a result of the lab"


@dataclass(frozen=True, slots=True, kw_only=True)
class MeasuredSection(Measurement):
    """The measurement of a joint's section, with its outlines but without its image."""

    joint: Joint
    """The row's recipe. If that has no head height and the joint is sound, it has the measured head height."""
    outlines: tuple[Side, ...]
    sizes: Sizes
    pixel_mm: float
    """The pixel width of the file. Reading the file with this scale gives the same measurement."""
    origin: Origin
    basis: str
    contradiction_reasons: tuple[Reason, ...] = field(hash=False)
    """The sizes that differ from the row's, followed by the most likely cause."""
    tested_grip_radius_mm: float | None = None

    @property
    def grip_radius_mm(self) -> float | None:
        return self.tested_grip_radius_mm

    def get_strength_basis(self, name: str) -> str | None:
        return None if self.value(name) is None else TESTED_STRENGTH

    @property
    def contradictions(self) -> tuple[str, ...]:
        return tuple(reason.text for reason in self.contradiction_reasons)


@dataclass(frozen=True, slots=True)
class Inspection:
    """The result for one row. It has either a `cut` or an `error`."""

    row: JointRow
    cut: MeasuredSection | None = None
    error_reason: Reason | None = field(default=None, hash=False)
    assessment: Assessment | None = None
    predicted: Result | None = None
    why_not_predicted: str | None = None
    failures: tuple[str, ...] = ()
    """The failures that the table reports, such as a crack, which a label image does not show."""
    unresolved_remark: Reason | None = field(default=None, hash=False)
    """Set if the row has a remark, but neither a result nor a defect."""
    limits: Limits | None = None
    """The limits of the `assessment`, including the row's own."""

    @property
    def error(self) -> str | None:
        return self.error_reason.text if self.error_reason else None

    @property
    def fault_reasons(self) -> tuple[Reason, ...]:
        """The problems with the row or its section."""
        if self.error_reason:
            return (self.error_reason,)
        contradictions = self.cut.contradiction_reasons if self.cut else ()
        return (*contradictions, self.unresolved_remark) if self.unresolved_remark else contradictions

    @property
    def fault(self) -> str | None:
        """`fault_reasons` as text, or None if there are none."""
        return "; ".join(reason.text for reason in self.fault_reasons) or None


def inspect_sections(
    table: StrPath,
    limits: Limits | None = None,
    predictor: Predictor | None = None,
    *,
    pixel_mm: float | None = None,
    head_diameter_mm: float | None = None,
    classes: StrPath | None = None,
    materials: Mapping[str, Material] | None = None,
    rivets: Mapping[str, Rivet] | None = None,
    dies: Mapping[str, Die] | None = None,
    columns: ColumnMap | None = None,
    encoding: str | None = None,
    results: ResultMap | None = None,
) -> list[Inspection]:
    """Measure the section in the column `file` of each row of a table of joints.

    `results` maps the lab's own result values to "OK" or "NOK". The other arguments are those of `read_section` and
    `read_joints`.
    """
    rows = read_joints(
        table,
        materials,
        rivets=rivets,
        dies=dies,
        columns=columns,
        encoding=encoding,
        understood=SECTION_COLUMNS,
        measured=True,
    )
    options = SectionReadOptions(pixel_mm, head_diameter_mm, classes)
    return inspect_rows(rows, options, limits, predictor or Predictor(device="cpu"), results)


def inspect_rows(
    rows: Sequence[JointRow],
    options: SectionReadOptions,
    limits: Limits | None,
    predictor: Predictor,
    results: ResultMap | None = None,
    on_progress: Callable[[], object] = lambda: None,
) -> list[Inspection]:
    """Inspect `rows`, which were read with SECTION_COLUMNS. An error in one row does not affect the others."""
    header = rows[0].header
    files = SectionFileReader(header, options)
    reader = LabResultReader(header, results)
    inspections = []
    for row in rows:
        inspection = _add_prediction(_inspect_row(row, files, reader, limits), predictor)
        if not reader.has_ok_result(row):
            inspection = _add_crack_risk(inspection, predictor.provenance.crack_evidence)
        inspections.append(inspection)
        on_progress()
    return inspections


def _inspect_row(row: JointRow, files: SectionFileReader, reader: LabResultReader, limits: Limits | None) -> Inspection:
    inspection = Inspection(row, failures=tuple(reader.read_failures(row)))
    try:
        require_joint(row)
        reader.validate_values(row)
        limits = override_limits(limits, row.limits)
        cut = _measure_section(row, files)
        if 0 in map(cut.value, STRENGTHS):
            inspection = replace(inspection, failures=(*inspection.failures, NO_STRENGTH))
        remark = None if cut.defects else reader.find_unresolved_remark(row)
        if limits and reader.has_ok_result(row):
            # The lab found no crack. Any explicit maximum disables the assumption that hard steel cracks.
            limits = override_limits(limits, {"max_button_damage": QUANTITIES[BUTTON_DAMAGE].limit_range[1]})
        assessment = None if limits is None else _assess_section(cut, inspection.failures, remark, limits)
    except InputError as error:
        return replace(inspection, error_reason=error.reason)
    return replace(inspection, cut=cut, assessment=assessment, unresolved_remark=remark, limits=limits)


def _add_prediction(inspection: Inspection, predictor: Predictor) -> Inspection:
    """Add the prediction. For a failed joint without a section, only check the input domain, as a calibration will."""
    try:
        if inspection.cut:
            return replace(inspection, predicted=predictor.predict(inspection.cut.joint))
        if inspection.failures and inspection.row.joint:
            predictor.model.check(inspection.row.joint)
    except OutOfRangeError as error:
        return replace(inspection, why_not_predicted=error.reason.text)
    return inspection


def _add_crack_risk(inspection: Inspection, crack_evidence: Sequence[CrackEvidence]) -> Inspection:
    """Withdraw an OK if the button damage may be past its limit, because a label image shows no crack."""
    assessment, limits, predicted = inspection.assessment, inspection.limits, inspection.predicted
    if not (assessment and assessment.verdict == Verdict.OK and limits and inspection.cut):
        return inspection
    if predicted and predicted.button_damage is not None:
        risk = next((finding for finding in limits.check(predicted).findings if finding.code == CRACK_RISK), None)
        evidence = "the prediction shows a"
    else:
        joint = inspection.cut.joint
        limit = choose_damage_limit(joint.bottom.material, limits.resolve_for(joint).max_button_damage, crack_evidence)
        risk = describe_brittleness(joint.bottom.material, limit, MAX_BUTTON_STRAIN)
        evidence = "there is a"
    if risk is None:
        return inspection
    text = f"the row has no result, and {evidence} {risk.text}"
    assessment = replace(
        assessment,
        verdict=Verdict.NOT_DECIDABLE,
        reasons=(text,),
        margin_mm=-math.inf,
        failed_subjects=(BUTTON_DAMAGE,),
        findings=(Reason(risk.code, text, risk.values),),
    )
    return replace(inspection, assessment=assessment)


def _measure_section(row: JointRow, files: SectionFileReader) -> MeasuredSection:
    joint, section = files.read_row(row)
    measurement = measure(section, joint.rivet.length_mm)
    sizes = measure_sizes(section)
    contradictions = find_contradictions(joint, sizes, section.roughness_mm, section.scale_source == "head_diameter")
    head_height_mm = measurement.geometry.head_height_mm
    if "head_height_mm" in row.defaults and head_height_mm is not None and not (contradictions or measurement.defects):
        joint = joint.with_head_height(round(head_height_mm, 3))
    strengths_kn = read_tested_strengths(row)
    return MeasuredSection(
        measurement.geometry,
        measurement.defects,
        measurement.sides,
        peak_force_kn=_read_peak_force_kn(row),
        tension_strength_kn=strengths_kn.get(TENSION_STRENGTH),
        lap_shear_strength_kn=strengths_kn.get(LAP_SHEAR_STRENGTH),
        tested_grip_radius_mm=read_grip_radius(row) if TENSION_STRENGTH in strengths_kn else None,
        joint=joint,
        outlines=section.sides,
        sizes=sizes,
        pixel_mm=section.pixel_aspect_ratio * section.pixel_mm,
        origin=section.origin,
        basis=section.basis,
        contradiction_reasons=tuple(contradictions),
    )


def _read_peak_force_kn(row: JointRow) -> float | None:
    force_kn = row.number(PEAK_FORCE) or row.number("force_kn")
    return None if force_kn is None else require_number(PEAK_FORCE, force_kn, *QUANTITIES[PEAK_FORCE].plausible_range)


def _assess_section(
    cut: MeasuredSection, failures: Sequence[str], unresolved_remark: Reason | None, limits: Limits
) -> Assessment:
    """Judge `cut`. Lengths that contradict the row decide nothing, but a defect or a failure counts at any scale."""
    assessment = limits.check(cut)
    verdict, findings, subjects = assessment.verdict, assessment.findings, assessment.failed_subjects
    margin_mm = assessment.margin_mm
    if cut.contradictions and cut.defects:
        findings = (*findings, *cut.contradiction_reasons)
    elif cut.contradictions:
        verdict, findings, margin_mm = Verdict.NOT_DECIDABLE, (*cut.contradiction_reasons, *findings), -math.inf
    if unresolved_remark:
        findings = (*findings, unresolved_remark)
        if verdict == Verdict.OK:
            verdict, margin_mm = Verdict.NOT_DECIDABLE, -math.inf
    if reported := [failure for failure in failures if failure not in cut.defects]:
        reason = Reason("reported_failure", f"the table says: {', '.join(reported)}", {"failures": reported})
        verdict, findings, margin_mm = Verdict.NOT_OK, (reason, *findings), -math.inf
        subjects = (PLANT_FAILURE, *subjects)
    texts = tuple(finding.text for finding in findings)
    return replace(
        assessment, verdict=verdict, reasons=texts, margin_mm=margin_mm, failed_subjects=subjects, findings=findings
    )
