"""Schemas of the replies, used only for the OpenAPI document.

Handlers return the library's records without validating them. The tests check each record against its schema.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from spr_runtime.limits import Verdict
from spr_runtime.monitoring.faults import FAULT_DESCRIPTIONS
from spr_runtime.quantities import MEASURES, QUANTITIES
from spr_runtime.selection.window import CellState

Interval = Annotated[list[float], Field(min_length=2, max_length=2)]
Recipe = Annotated[dict[str, Any], Field(description="The recipe, with the values of its materials and tools.")]


def _create_required_model(title: str, description: str, fields: dict[str, Any]) -> Any:
    required: dict[str, Any] = {name: (annotation, ...) for name, annotation in fields.items()}
    return create_model(title, __doc__=description, **required)


Geometry = _create_required_model(
    "Geometry", "A measure that a failed joint lacks is null.", dict.fromkeys(MEASURES, float | None)
)
Intervals = _create_required_model("Intervals", "The 90% intervals.", dict.fromkeys(QUANTITIES, Interval | None))


class ModelName(BaseModel):
    name: str
    sha256: str
    tuned_on: str | None


class WithProvenance(BaseModel):
    basis: str = Field(description="What the model was trained on, such as simulation. No value is a measurement.")
    model: ModelName
    calibration: str | None


class Health(WithProvenance):
    status: str = Field(description='"ok", or "journal_failed" if the latest joint could not be stored.')
    device: str
    versions: dict[str, str]
    limits: dict[str, float] = Field(description="The service's default limits.")
    standard: str | None = Field(description="The file name of the service's company standard.")
    reference: str | None = Field(description="The SHA-256 of the line reference, if the service has one.")


class _StrengthDetails(BaseModel):
    failure_mode: str | None = Field(description="In the simulated tension test.")
    grip_radius_mm: float | None = Field(description="Null if the strength is calibrated to a specimen without one.")
    strength_basis: str | None = Field(description="Whether the tension strength is simulated or calibrated.")


class _Strengths(_StrengthDetails):
    tension_strength_kn: float | None
    lap_shear_strength_kn: float | None = Field(description="Null unless the calibration has similar lap shear tests.")


class _PredictedValues(_Strengths):
    geometry: Geometry  # type: ignore[valid-type]
    intervals: Intervals  # type: ignore[valid-type]
    peak_force_kn: float | None
    button_damage: float | None
    joint: Recipe


class ForceCurve(BaseModel):
    stroke_mm: list[float]
    force_kn: list[float]


class Prediction(WithProvenance, _PredictedValues):
    """The output of `spr predict --json`. Without limits it has no verdict, reasons, margin_mm or unchecked."""

    format: str
    format_version: int
    defects: list[str]
    risks: dict[str, float]
    force_curve: ForceCurve | None
    plant_failure: str | None
    seed: int | None
    noise: dict[str, float]
    device: str
    versions: dict[str, str]
    verdict: Verdict | None = None
    reasons: list[str] | None = None
    margin_mm: float | None = None
    unchecked: list[str] | None = None
    caveats: list[str]
    pixel_mm: float


class Judgement(WithProvenance, _Strengths):
    """The record of a set joint, which `spr.Monitor.replay` accepts."""

    id: str = Field(description="The request's id, or a generated one.")
    judged_at: str = Field(description="In UTC, as ISO 8601.")
    format: str
    format_version: int
    verdict: Verdict
    reasons: list[str]
    findings: list[dict[str, Any]]
    fault: str | None = Field(description=f"The most likely of {', '.join(FAULT_DESCRIPTIONS)}.")
    departure: float | None = Field(description="The distance from the taught joints. Above 1 it is a fault.")
    margin_mm: float | None
    drift: list[str]
    drifts: list[dict[str, Any]]
    origin: str = Field(description='"inferred": only the head height and the peak force are readings.')
    caveats: list[str]
    geometry: Geometry  # type: ignore[valid-type]
    intervals: Intervals  # type: ignore[valid-type]
    peak_force_kn: float | None
    defects: list[str]
    risks: dict[str, float]
    set_joint: dict[str, Any]
    metadata: dict[str, Any]
    limits: dict[str, float]
    reference: str
    false_alarms: float
    device: str
    versions: dict[str, str]
    section_svg: str | None = Field(None, description="Only if requested. Null for a joint without measures.")


class JudgementList(BaseModel):
    judgements: list[Judgement]
    next_cursor: int | None = Field(description="Pass it as `cursor` for the next page. Null on the last page.")


class Evaluation(WithProvenance):
    limits: dict[str, float | None]
    standard: str | None
    tolerances: list[str]
    unchecked: list[str]
    caveats: list[str]


class Axis(BaseModel):
    name: str
    values: list[float]


class Cell(_StrengthDetails):
    x: float
    y: float
    state: CellState
    verdict: Verdict | None
    limited_by: list[str]
    why_not: str
    caveat: str | None
    margin_mm: float | None
    rivet: str | None
    die: str | None
    values: dict[str, float | None] | None
    intervals: Intervals | None  # type: ignore[valid-type]


class Centre(Cell):
    at_tolerances: list[dict[str, Any]]


class Window(Evaluation):
    """The output of `spr window --json`."""

    joint: Recipe
    x: Axis
    y: Axis
    cells: list[Cell]
    ok_cells: int
    centre: Centre | None
    edges: dict[str, list[str]]
    limited_by: list[str]


class Pair(BaseModel):
    rivet: str
    die: str


class Gun(Pair):
    stacks: list[str]


class RunnerUp(Pair):
    margin_mm: float | None


class Choice(Pair, _PredictedValues):
    id: str
    head_height_mm: float | None
    margin_mm: float | None
    limits: dict[str, float] = Field(description="Those of this stack with this rivet.")
    caveat: str | None
    runners_up: list[RunnerUp]


class Selection(Evaluation):
    """The output of `spr select --json`, with the plan and the report if requested."""

    tooling: list[Gun]
    new_pairs: list[Pair]
    proven_smallest: bool
    stacks: list[Choice]
    uncovered: list[str]
    why_uncovered: dict[str, str]
    causes: dict[str, list[str]]
    bad_rows: list[str]
    coupons: list[str]
    head_heights_mm: list[float]
    enough_margin_mm: float
    pairs_offered: int
    pairs_tried: int
    plan_csv: str | None = None
    report_html: str | None = None


class ErrorReply(BaseModel):
    cause: str = Field(description="A message for people. Its wording may change.")
    field: str | None = Field(description="Such as top, limits.min_interlock_mm or stacks.0.bottom.")
    out_of_range: bool = Field(description="The input is valid, but the model was not trained for it.")
    subject: str | None = Field(description="The input that is out of range, such as rivet_length_mm or top_uts_mpa.")
    code: str = Field(description="Identifies the cause for programs, such as unknown_field or out_of_range.")
    values: dict[str, Any] = Field(description="The parameters of the cause. Their names depend on the code.")
