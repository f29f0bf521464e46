"""Schemas of the request bodies. No field is a file path."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from spr_runtime.limits import ASSUMED_LIMITS, LIMITS
from spr_runtime.output.report import MAX_SECTIONS
from spr_runtime.recipe.notation import MAX_TOOL_NAME_LENGTH
from spr_runtime.selection.planner import DEFAULT_SEARCH_SECONDS
from spr_runtime.selection.scoring import DEFAULT_ENOUGH_MARGIN_MM
from spr_runtime.selection.window import DEFAULT_X, DEFAULT_Y
from spr_runtime.written import WrittenJoint

MAX_STACKS = MAX_SECTIONS
MAX_PAIRS = 10_000
MAX_TOLERANCES = 100
MAX_SEARCH_SECONDS = 60
EXAMPLE_SHEETS = {"top": "DP600:1.2", "bottom": "Al5754:2.0"}
EXAMPLE_LIMITS = {"min_interlock_mm": 0.3, "min_thickness_mm": 0.2}
EXAMPLE_READINGS = {"joint": "door", "stack_mm": 3.2, "rivet_length_mm": 5, "head_height_mm": 0, "stroke_step_mm": 0.5}
EXAMPLE_FORCES_KN = [4, 9, 11, 12, 12, 13, 14, 16, 18, 21, 27, 44]
AXIS_DESCRIPTION = "An input such as die_diameter_mm, optionally with its values: die_diameter_mm=9:11:0.5."

Name = Annotated[str, Field(max_length=MAX_TOOL_NAME_LENGTH)]
Series = list[float | None] | str | None
Tolerance = Annotated[
    Name | Annotated[list[Name], Field(max_length=MAX_TOLERANCES)],
    Field(description="The sheet thickness tolerance, such as 8% or bottom=0.3mm. The default is 5%."),
]


class _NullAsAbsent(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _omit_optional_nulls(cls, content: Any) -> Any:
        """Many JSON libraries, such as those of C#, write an unset property as null."""
        if not isinstance(content, dict):
            return content
        fields = cls.model_fields
        return {
            name: value
            for name, value in content.items()
            if value is not None or name not in fields or fields[name].is_required()
        }


class Body(_NullAsAbsent):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


def _build_example_config(**fields: Any) -> ConfigDict:
    """Also turn off the `defer_build` that `WrittenJoint` sets, because FastAPI warns about deferred bodies."""
    return ConfigDict(json_schema_extra={"examples": [fields]}, defer_build=False)


def _define_limit_field(name: str) -> object:
    description = f"If omitted, {ASSUMED_LIMITS[name]:g} is assumed." if name in ASSUMED_LIMITS else None
    return float | None, Field(None, description=description)


if TYPE_CHECKING:

    class WrittenLimits(Body): ...

else:
    WrittenLimits = create_model(
        "WrittenLimits",
        __config__=Body.model_config,
        __module__=__name__,
        __doc__="Each overrides the service's limit of the same name. For a set joint, it can only tighten that limit.",
        **{name: _define_limit_field(name) for name in LIMITS},
    )


class PredictBody(WrittenJoint, _NullAsAbsent):
    """A joint. It gets a verdict if the request or the service has a limit."""

    model_config = _build_example_config(**EXAMPLE_SHEETS, limits=EXAMPLE_LIMITS)

    limits: WrittenLimits | None = None


class WindowBody(PredictBody):
    """A joint, and the two inputs to vary."""

    x: Name = Field(DEFAULT_X, description=AXIS_DESCRIPTION)
    y: Name = Field(DEFAULT_Y, description=AXIS_DESCRIPTION)
    tolerance: Tolerance = []


class MonitorBody(Body):
    """The controller's readings of one set joint. A failed reading is null, and the joint still gets a verdict."""

    model_config = _build_example_config(**EXAMPLE_READINGS, force_curve=EXAMPLE_FORCES_KN)

    id: Name | int = Field("", description="Unique in the journal. Without it, a retry is held as a repeated curve.")
    joint: Name | int = Field(description="The id of its recipe in the service's reference.")
    stack_mm: float | None = None
    rivet_length_mm: float | None = None
    head_height_mm: float | None = None
    force_curve: Series = Field(description="The forces, as a list or a table cell's text.")
    stroke_step_mm: float | None = Field(None, description="The punch travel between two force samples.")
    values_per_mm: float | None = Field(None, description="The inverse of stroke_step_mm.")
    stroke_mm: Series = Field(None, description="The punch's position at each force. It takes precedence over a step.")
    force_scale_kn: float | None = Field(None, gt=0, le=1000, description="kN per count, for a curve in counts.")
    peak_force_kn: float | None = Field(None, description="From the controller. Used if above the curve's peak.")
    metadata: dict[str, Any] | None = Field(None, description="Stored and returned, such as the body number and gun.")
    limits: WrittenLimits | None = None
    section: bool = Field(False, description="Add `section_svg`, the inferred section with its measures.")


class WrittenStack(WrittenJoint, _NullAsAbsent):
    """A stack. Its rivet and die are ignored, and a flush head counts as an unspecified head height."""

    id: Name
    limits: WrittenLimits | None = Field(None, description="They override the request's limits.")


class WrittenPair(Body):
    rivet: Name
    die: Name


class WrittenTable(Body):
    """The content of a CSV or XLSX table, as either `text` or `base64`."""

    name: Name = Field("table", description="Used only in messages and in the report's title.")
    text: str | None = Field(None, description="CSV.")
    base64: str | None = Field(None, description="The bytes of a CSV or XLSX file.")
    columns: dict[str, Name | None] = Field(
        {}, description="The column name for each of your headings, or null to pass the column through."
    )


class SelectBody(Body):
    """Give either `stacks` or `table`."""

    model_config = _build_example_config(stacks=[{"id": "door"} | EXAMPLE_SHEETS], limits=EXAMPLE_LIMITS)

    stacks: list[WrittenStack] | None = Field(None, min_length=1, max_length=MAX_STACKS)
    table: WrittenTable | None = None
    limits: WrittenLimits | None = None
    tolerance: Tolerance = []
    tooling: list[WrittenPair] | None = Field(
        None, min_length=1, max_length=MAX_PAIRS, description="The candidate pairs. By default the service's catalogue."
    )
    have: list[WrittenPair] = Field([], max_length=MAX_PAIRS, description="Installed pairs, which need no new gun.")
    enough_margin_mm: float = Field(
        DEFAULT_ENOUGH_MARGIN_MM,
        ge=0,
        le=10,
        description="Above this margin, lower button damage and force are preferred.",
    )
    search_seconds: float = Field(
        DEFAULT_SEARCH_SECONDS, ge=0, le=MAX_SEARCH_SECONDS, description="Time limit of the search for fewer pairs."
    )
    plan: bool = Field(False, description="Add `plan_csv`, the plan as a CSV table.")
    report: bool = Field(False, description="Add `report_html`, the report as an HTML page.")
