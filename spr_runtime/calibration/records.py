"""The records within a calibration file. Their field names are part of the file format."""

from typing import Any

from pydantic import Field

from spr_runtime.storage import StrictModel


class MeasuredJoint(StrictModel):
    """A row of the lab's table."""

    joint: dict[str, Any]
    measured: dict[str, float]
    line: int = Field(description="0 for a section that a model was tuned on, whose `id` is its file name")
    id: str = ""
    sides: dict[str, tuple[float, float]] = Field(
        default={}, description="The left and right values from which `measured` was combined"
    )
    deviations: dict[str, float] = Field(
        default={}, description="The standard deviation of the repeats, where `measured` is their mean"
    )
    failures: list[str] = Field(default=[], description="Defect names, or a description of any other failure")
    has_ok_result: bool = Field(default=False, description="Whether the lab's result is an explicit OK")


class TableInfo(StrictModel):
    """How the lab's table was read."""

    source: str = ""
    columns: dict[str, list[str]] = Field(default={}, description="The headings that each quantity was read from")
    unused: list[str] = Field(default=[], description="The headings of the columns that were not read")
    notes: list[str] = Field(default=[])
    simulated: bool = Field(default=False, description="Whether any of its sections was simulated")
    grip_radius_mm: float | None = Field(default=None, description="That of its tension tests, if it gives one")


class Outlier(StrictModel):
    """A measured value that lies far from its expected value."""

    line: int
    quantity: str
    reason: str
    kept: bool = Field(default=False, description="Whether the fit and the intervals use it nevertheless")


class HeldOutPrediction(StrictModel):
    """A joint's prediction without the calibration, and with a fit from which its stack was held out."""

    before: dict[str, float]
    after: dict[str, float]


class MeasuredRecipe(StrictModel):
    """The repeats of one recipe."""

    joints: list[int] = Field(min_length=1, description="Indices into the calibration's `joints`, most typical first")
    weights: dict[str, float] = Field(description="The weight of its residual, for each measured quantity")
    remainders: dict[str, float] = Field(
        description="Its mean residual after the common offset; a logarithm for a strength"
    )


class IntervalParameters(StrictModel):
    """The parameters of one quantity's interval."""

    near: float = Field(ge=0, description="The factor on the model's half width at a measured recipe")
    far: float = Field(ge=0, description="The factor that is added in quadrature far from all measured recipes")
    least: float = Field(
        ge=0,
        description="The minimum half width: that of the repeats or, if `stacks` is 0, the shift that the fit causes. "
        "For a force it is a fraction",
    )
    stacks: int


class StrengthFit(StrictModel):
    """The regression of the logarithm of a tested strength over its baseline."""

    coefficients: dict[str, float]
    covariance: list[list[float]] = Field(description="Of `coefficients`")
    half_width: float = Field(ge=0, description="From the errors on held-out stacks, as a fraction of the strength")
    median_ratio: float = Field(description="Of the tests to the baseline")
    stacks: int
