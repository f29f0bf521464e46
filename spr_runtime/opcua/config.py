"""The configuration file of an OPC UA source: the vendor's value names, the output nodes and the credentials."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, model_validator

from spr_runtime.errors import InputError
from spr_runtime.storage import StrictModel, describe_validation_error
from spr_runtime.text import decode_text


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["directory"], path) if info.context else path


RelativePath = Annotated[Path, AfterValidator(_resolve_path)]
"""A path relative to the configuration file, because a service has an arbitrary working directory."""
Name = Annotated[str, Field(min_length=1)]


class Signal(StrictModel):
    """Selects a result value or a trace channel. A string stands for its `name`."""

    name: Name | None = None
    unit: str | None = None
    """Applies only if the result has no EngineeringUnits."""

    @model_validator(mode="before")
    @classmethod
    def _accept_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class LengthSignal(Signal):
    unit: Literal["mm", "um", "m", "in"] | None = None


class ForceSignal(Signal):
    unit: Literal["kN", "daN", "N", "lbf"] | None = None


class ValueMap(StrictModel):
    """The result value for each reading of a `SetJoint`. A result that lacks a mapped value is not judged."""

    stack_mm: LengthSignal | None = None
    rivet_length_mm: LengthSignal | None = None
    head_height_mm: LengthSignal | None = None
    peak_force_kn: ForceSignal | None = None


class TraceMap(StrictModel):
    """The trace's channels. One without a name is selected by its PhysicalQuantity."""

    force: ForceSignal = Field(default_factory=ForceSignal)
    stroke: LengthSignal = Field(default_factory=LengthSignal)
    stroke_step_mm: float | None = Field(default=None, gt=0)
    """Replaces the stroke channel."""


class RecipeMap(StrictModel):
    """The source of the recipe's id. By default it is ExternalRecipeId, or InternalRecipeId if that is absent."""

    field: Name | None = None
    """A field of the result's metadata, or the Name of an associated entity."""
    id: Name | None = None
    """The recipe of every result."""

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if self.field and self.id:
            raise ValueError("give either field or id")
        return self


class OutputMap(StrictModel):
    """The NodeIds of the controller's variables that receive the verdicts."""

    id: Name
    verdict: Name
    heartbeat: Name | None = None


class Security(StrictModel):
    certificate: RelativePath
    private_key: RelativePath
    server_certificate: RelativePath
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = "Basic256Sha256"


class User(StrictModel):
    name: Name
    password_file: RelativePath


class SourceConfig(StrictModel):
    recipe: RecipeMap = Field(default_factory=RecipeMap)
    values: ValueMap = Field(default_factory=ValueMap)
    trace: TraceMap = Field(default_factory=TraceMap)
    outputs: OutputMap | None = None
    security: Security | None = None
    user: User | None = None


def load_config(path: Path) -> SourceConfig:
    try:
        return SourceConfig.model_validate(tomllib.loads(read_text(path)), context={"directory": path.parent})
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        cause = describe_validation_error(error) if isinstance(error, ValidationError) else str(error)
        text = f"{path} is not a valid OPC UA configuration: {cause}"
        raise InputError(text, "invalid_opcua_config", path=str(path), cause=cause) from error


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "read_failed", path=str(path)) from error


def read_text(path: Path) -> str:
    """Read a text file in any encoding that Notepad or PowerShell writes."""
    if (decoded := decode_text(read_bytes(path))) is None:
        raise InputError(f"{path} is not a text file", "read_failed", path=str(path))
    return decoded.text
