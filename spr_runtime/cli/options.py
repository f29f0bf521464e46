"""The option groups for a joint, the user's tables, the limits and the model."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from spr_runtime.cli import common, tables
from spr_runtime.cli.groups import OptionGroup, create_option, format_option_name
from spr_runtime.errors import DeviceError, InputError
from spr_runtime.limits import ASSUMED_LIMITS, LIMITS, Limits, override_limits
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import BUTTON_DAMAGE
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import HARD_STEEL_MPA
from spr_runtime.threads import count_cpu_threads
from spr_runtime.written import SHEET_FIELDS, SHEET_FORMAT, FieldError, WrittenJoint

# The type of the option for each type of field that typer does not accept as it is.
_OPTION_TYPES: dict[Any, Any] = {list[str] | str | None: list[str], float | None: float}


def _create_joint_option(name: str) -> inspect.Parameter:
    field = WrittenJoint.model_fields[name]
    default = "" if field.is_required() or not field.default else f" By default {field.default}."
    metavar = SHEET_FORMAT if name in SHEET_FIELDS else "NAME" if field.annotation is str else None
    value_type = _OPTION_TYPES.get(field.annotation, field.annotation)
    return create_option(name, value_type, f"{field.description}{default}", metavar)


def _drop_unset_fields(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value is not False and value != []}


_JOINT_OPTIONS = [_create_joint_option(name) for name in WrittenJoint.model_fields]
JointFields = Annotated[dict[str, Any], OptionGroup(_JOINT_OPTIONS, _drop_unset_fields)]
"""The fields of a `WrittenJoint` that were given."""
UserTablesOptions = Annotated[tables.UserTables, OptionGroup.from_signature(tables.read_user_tables)]


def build_joint(fields: Mapping[str, Any], catalogue: Catalogue) -> Joint:
    """Build the joint of `JointFields`. An error names the option, in place of the field."""
    try:
        return WrittenJoint.read(fields).joint(catalogue)
    except FieldError as error:
        message = f"{format_option_name(error.field)}: {error.cause}"
        raise InputError(message, error.reason.code, **error.reason.values) from error


def check_joint_source(table: Path | None, fields: Mapping[str, Any], other_options: Sequence[str] = ()) -> None:
    """Require either `table` or the `fields` of one joint. `other_options` were given, and also need one joint."""
    joint_options = [*map(format_option_name, fields), *other_options]
    if table and joint_options:
        raise InputError(
            f"{joint_options[0]} is for one joint, and cannot be combined with the table {table}",
            "option_needs_single_joint",
            option=joint_options[0],
        )
    if not table and not fields:
        raise InputError(
            "give a table of joints, or one joint: --top SPFC590DP:1.2 --bottom Al5754:2.0", "missing_joint"
        )


def _describe_limit(name: str) -> str:
    quantity = LIMITS[name]
    extreme = "minimum" if name == quantity.min_limit_name else "maximum"
    allowance = ", in addition to the requested height of a protruding head" if quantity.allowance_measure else ""
    assumed = f" Without it, a verdict assumes {ASSUMED_LIMITS[name]:g}." if name in ASSUMED_LIMITS else ""
    if quantity.name == BUTTON_DAMAGE:
        assumed += f" It then also rejects steel of {HARD_STEEL_MPA:,g} MPa or more on the die side."
    return f"The {extreme} {quantity.name} to accept{allowance}.{assumed}"


def _build_optional_limits(standard: Path | None, **values: float | None) -> Limits | None:
    if standard is None:
        return override_limits(None, values)
    from spr_runtime.tables.standard import read_standard

    return Limits(standard=read_standard(standard), **values)


def list_limit_files(limits: Limits | None) -> list[Path]:
    """Return the files that `limits` were read from. They are inputs for `batch.check_outputs`."""
    return [limits.standard.path] if limits and limits.standard and limits.standard.path else []


def _build_required_limits(standard: Path | None, **values: float | None) -> Limits:
    limits = _build_optional_limits(standard, **values)
    if limits is None:
        message = "give your limits, such as --min-interlock 0.2 --min-thickness 0.2; these have no defaults"
        raise InputError(message, "missing_limit_options")
    return limits


_LIMIT_OPTIONS = [
    *(create_option(name, float, _describe_limit(name)) for name in LIMITS),
    create_option("standard", Path, "A table of limits by bottom metal, rivet size or thickness.", "F.csv"),
]
OptionalLimits = Annotated[Limits | None, OptionGroup(_LIMIT_OPTIONS, _build_optional_limits)]
RequiredLimits = Annotated[Limits, OptionGroup(_LIMIT_OPTIONS, _build_required_limits)]
ToleranceOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[SHEET=]5%|0.1mm",
        help="Thickness tolerance, plus or minus; by default 5%. SHEET is a position or a material. For the tensile "
        "strength write strength=10% or SHEET.strength=50MPa. May be repeated.",
    ),
]


MIN_JOINTS_FOR_CUDA = 5000  # three times the break-even count on an H200 beside a Xeon


@dataclass(frozen=True)
class ModelChoice:
    model: common.ModelName = "scalar"
    device: common.DeviceOption = common.DeviceName.auto
    calibration: common.CalibrationFile = None

    def create_predictor(self, joint_count: int = 1) -> Predictor:
        """Load the model for a job that takes about as long as predicting `joint_count` joints.

        With the device auto, only a job that is long enough to make up for CUDA's start-up runs there.
        """
        if self.device == common.DeviceName.cuda:
            return self._create_on_cuda(joint_count)
        if self.device == common.DeviceName.auto and joint_count >= MIN_JOINTS_FOR_CUDA:
            with suppress(DeviceError):
                return self._create_on_cuda(joint_count)
        return Predictor(self.model, "cpu", count_cpu_threads() if joint_count > 1 else 1, self.calibration)

    def _create_on_cuda(self, joint_count: int) -> Predictor:
        predictor = Predictor(self.model, "cuda", calibration=self.calibration)
        predictor.model.prepare_workers(joint_count)
        return predictor


ModelOptions = Annotated[ModelChoice, OptionGroup.from_signature(ModelChoice)]
