"""The model card: a model's identity, the names of its inputs and outputs, and stored cases that validate it."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from spr_runtime.array_types import Float32s
from spr_runtime.errors import ModelError
from spr_runtime.model import migrations
from spr_runtime.model.features import BEYOND_STACK, FEATURE_NAMES, HEAD, LENGTH, SHANK
from spr_runtime.model.input_domain import InputDomain
from spr_runtime.model.noises import INPUT_NOISES
from spr_runtime.model.painting import BASIC_CHANNEL_COUNT, CHANNELS, Picture
from spr_runtime.quantities import DEFECTS, FORCE_CURVE, PEAK_FORCE, SIMULATED_QUANTITIES, TENSION_STRENGTH, FailureMode
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.outlines import BOTTOM, CLASSES, Grid
from spr_runtime.section.section import ModelBasis as ModelBasis
from spr_runtime.storage import StrictModel, VersionedDocument

ModelKind = Literal["scalar", "image"]
PROBE_TILES = 4  # per side
MAX_IMAGE_SIZE = 2048


def compute_probe(logits: Float32s) -> Float32s:
    """Average `logits`, shape (classes, height, width), over 4 x 4 equal tiles. Return shape (classes * 16,)."""
    classes, height, width = logits.shape
    tiles = logits.reshape(classes, PROBE_TILES, height // PROBE_TILES, PROBE_TILES, width // PROBE_TILES)
    return np.asarray(tiles.mean(axis=(2, 4), dtype=np.float64), np.float32).ravel()


def _validate_joint(joint: dict[str, Any]) -> dict[str, Any]:
    Joint.from_dict(joint)
    return joint


StoredJoint = Annotated[dict[str, Any], AfterValidator(_validate_joint)]
"""A joint in the form of `Joint.as_dict`."""


class Case(StrictModel):
    """A joint and its outputs from torch at export. The card names the entries of each list."""

    joint: StoredJoint
    condition: list[float]
    noise: list[float]
    probe: list[float]
    half_width: list[float]
    risk: list[float]
    measures: list[float] = []  # noqa: RUF012 (pydantic copies it)


class Card(VersionedDocument):
    FORMAT = "spr-model"
    FORMAT_VERSION = 3
    ERROR_TYPE = ModelError

    name: str
    kind: ModelKind
    sha256: str
    basis: ModelBasis = "simulation"
    trained_on: str
    tuned_on: str | None = None
    grid: Grid
    picture: Picture | None
    inputs: list[str] = Field(description="The columns of the input `condition`")
    noise: list[str] = Field(description="The columns of the input `noise`")
    classes: list[str] = Field(description="The channels of the output `logits`")
    intervals: list[str] = Field(description="The columns of the output `half_width`")
    defects: list[str] = Field(description="The columns of the output `risk`", min_length=1)
    measures: list[str] = Field([], description="The columns of the output `measures`, if there is one")
    measures_sha256: str | None = Field(None, description="The hash of measures.onnx")
    curve_points: int = Field(0, ge=0, description="The length of the output `force_curve`, if there is one")
    failure_modes: list[FailureMode] = Field([], description="The columns of the output `failure_mode`, if any")
    grip_radius_mm: float | None = Field(None, description="That of the pull tests from which it learned the strength")
    ranges: dict[str, tuple[float, float]] = Field(description="The trained ranges, at the reference shank")
    most_outline_miss_mm: float | None = Field(
        None, description="The largest accepted distance between a tool's outline and its fitted dimensions"
    )
    defect_above_risk: float = Field(ge=0, le=1)
    errors: dict[str, float] = Field(description="Mean absolute error of each measure on the validation joints")
    missed_defects: float | None = Field(
        None, description="The fraction of the defective validation joints that it predicts as sound"
    )
    training: dict[str, Any] = Field(description="The settings, from which training can rebuild the generator")
    cases: list[Case] = Field(min_length=1)
    plant: dict[str, Any] | None = Field(
        default=None, description="The sections that it was tuned on, as a calibration"
    )

    @property
    def input_domain(self) -> InputDomain:
        gives_force = PEAK_FORCE in self.measures
        return InputDomain(frozenset(self.inputs), self.ranges, gives_force, self.most_outline_miss_mm)

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each output that the runtime reads, without the batch axis."""
        shapes: dict[str, tuple[int, ...]] = {
            "logits": (len(self.classes), self.grid.height, self.grid.width),
            "half_width": (len(self.intervals),),
            "risk": (len(self.defects),),
        }
        if self.measures:
            shapes["measures"] = (len(self.measures),)
            shapes["calibrated_half_width"] = shapes["half_width"]
        if self.curve_points:
            shapes["force_curve"] = (2, self.curve_points)
        if self.failure_modes:
            shapes["failure_mode"] = (len(self.failure_modes),)
        return shapes

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        if version == 2:  # format 3 only adds the fields of the strength
            return content
        picture = content["picture"]
        if picture is not None:
            picture = picture | migrations.PICTURE_FRAME | {"channels": migrations.CHANNELS[: picture["channels"]]}
        names = {"classes": migrations.CLASSES, "intervals": migrations.MEASURES, "defects": migrations.DEFECTS}
        return content | names | {"picture": picture}

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        _require_known("inputs", self.inputs, FEATURE_NAMES)
        _require_known("ranges", self.ranges, FEATURE_NAMES)
        _require_known("noise", self.noise, INPUT_NOISES)
        _require_known("intervals", self.intervals, [*SIMULATED_QUANTITIES, FORCE_CURVE])
        _require_known("measures", self.measures, SIMULATED_QUANTITIES)
        if bool(self.measures) != bool(self.measures_sha256):
            raise ValueError("measures and measures_sha256 must both be given or both be absent")
        if len({TENSION_STRENGTH in self.measures, bool(self.failure_modes), self.grip_radius_mm is not None}) > 1:
            raise ValueError(f"failure_modes and grip_radius_mm must be given if and only if {TENSION_STRENGTH} is")
        _require_known("defects", self.defects, DEFECTS)
        if len(self.classes) <= BOTTOM or tuple(self.classes) != CLASSES[: len(self.classes)]:
            raise ValueError(f"classes is {self.classes}; expected the first four or more of {', '.join(CLASSES)}")
        return self

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        bounded = [name for name in self.inputs if not name.endswith("_assumed")]
        for name in (SHANK, LENGTH, BEYOND_STACK, HEAD, *bounded):
            if name not in self.ranges:
                raise ValueError(f"ranges has no range for {name}")
        for name, (low, high) in self.ranges.items():
            if low > high:
                raise ValueError(f"the range of {name} is empty: {low:g} to {high:g}")
        return self

    @model_validator(mode="after")
    def _validate_images(self) -> Self:
        grid, picture = self.grid, self.picture
        sizes = range(PROBE_TILES, MAX_IMAGE_SIZE + 1, PROBE_TILES)
        size_rule = f"a height and a width that are multiples of {PROBE_TILES} up to {MAX_IMAGE_SIZE}"
        if grid.height not in sizes or grid.width not in sizes or grid.pixel_mm <= 0:
            raise ValueError(f"no model draws on {grid}; expected {size_rule}, and a positive pixel_mm")
        if (picture is None) != (self.kind == "scalar"):
            raise ValueError(f"kind is {self.kind}; an image model must have a picture, and a scalar model none")
        if picture:
            if picture.channels not in (CHANNELS, CHANNELS[: min(len(picture.channels), BASIC_CHANNEL_COUNT)]):
                raise ValueError(f"this release cannot paint the channels {', '.join(picture.channels)}")
            if picture.height not in sizes or picture.width not in sizes or picture.row_mm <= 0:
                raise ValueError(f"picture is {picture}; expected {size_rule}, and a positive row_mm")
        return self

    @model_validator(mode="after")
    def _validate_cases(self) -> Self:
        for index, case in enumerate(self.cases):
            for field, values, card_field, expected in (
                ("condition", case.condition, "inputs", len(self.inputs)),
                ("noise", case.noise, "noise", len(self.noise)),
                ("probe", case.probe, "classes", len(self.classes) * PROBE_TILES**2),
                ("half_width", case.half_width, "intervals", len(self.intervals)),
                ("risk", case.risk, "defects", len(self.defects)),
                ("measures", case.measures, "measures", len(self.measures)),
            ):
                if len(values) != expected:
                    raise ValueError(
                        f"cases[{index}].{field} has {len(values)} values; expected {expected} from {card_field}"
                    )
        return self


def _require_known(field: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{field} includes {name}, which this release does not know: upgrade the package")
