"""The calibration file, and its summary as text."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, model_validator

from spr_runtime.calibration.failures import find_failed_recipes, format_line_numbers, list_failures
from spr_runtime.calibration.offsets import MAIN_LENGTHS
from spr_runtime.calibration.records import (
    HeldOutPrediction,
    IntervalParameters,
    MeasuredJoint,
    MeasuredRecipe,
    Outlier,
    StrengthFit,
    TableInfo,
)
from spr_runtime.calibration.strength import FEATURES
from spr_runtime.model import migrations
from spr_runtime.model.features import FEATURE_NAMES
from spr_runtime.model.noises import NOISES
from spr_runtime.quantities import BUTTON_MEASURES, QUANTITIES, STRENGTHS, TENSION_STRENGTH
from spr_runtime.storage import VersionedDocument

MAX_LIST_ITEMS = 30
OUTLIER_TITLES = {
    False: "Outliers that are excluded from the fit and the intervals",
    True: "Outliers that are used, because a poor joint may be real",
}
"""By `Outlier.kept`."""


class Calibration(VersionedDocument):
    """A fit to a plant's joints. It stores those joints, so that it can be refitted to another model."""

    FORMAT = "spr-calibration"
    FORMAT_VERSION = 3

    model_sha256: str
    site: dict[str, float]
    tools: dict[str, dict[str, float]] = Field(default={})
    offsets: dict[str, float] = Field(description="In mm. The offset of a force is a fraction of that force")
    spreads: dict[str, IntervalParameters] = Field(default={})
    width_factors: dict[str, float] | None = Field(default=None, description="Format 1 has these instead of `spreads`")
    strengths: dict[str, StrengthFit] = Field(default={})
    recipes: list[MeasuredRecipe] = Field(default=[])
    errors_before: dict[str, float]
    errors_after: dict[str, float]
    stacks: int
    table: TableInfo = TableInfo()
    joints: list[MeasuredJoint]
    checks: list[HeldOutPrediction] = Field(default=[], description="One for each of `joints`")
    doubts: list[Outlier] = Field(default=[], description="The outliers")
    lines_left_out: list[int] = Field(description="The line numbers of the joints with no value in the fit")

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        if version == 2:  # format 3 only adds fields: the strengths, the grip radius and each joint's OK result
            return content
        names = {"site": migrations.NOISE, "offsets": migrations.MEASURES, "width_factors": migrations.MEASURES}
        return content | {key: dict(zip(names[key], content[key], strict=True)) for key in names}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        _require_known(self.site, NOISES)
        _require_known([*self.offsets, *self.spreads, *(self.width_factors or ())], QUANTITIES)
        _require_known([name for shifts in self.tools.values() for name in shifts], FEATURE_NAMES)
        _require_known(self.strengths, STRENGTHS)
        for name, fit in self.strengths.items():
            if list(fit.coefficients) != list(FEATURES) or {len(fit.covariance), *map(len, fit.covariance)} != {
                len(FEATURES)
            }:
                raise ValueError(f"the fit of {name} must have the features {', '.join(FEATURES)}")
        for index in (index for recipe in self.recipes for index in recipe.joints):
            if not 0 <= index < len(self.joints):
                raise ValueError(f"a recipe has the joint index {index}, and there are {len(self.joints)} joints")
        return self

    @property
    def repeats(self) -> list[list[MeasuredJoint]]:
        """The joints of each of `recipes`."""
        return [[self.joints[index] for index in recipe.joints] for recipe in self.recipes]

    @property
    def used_joint_count(self) -> int:
        return len(self.joints) - len(self.lines_left_out)

    @property
    def unfitted_button_measures(self) -> tuple[str, ...]:
        """The measures of the button that the table has, and the fit does not use."""
        unfitted = (name for name in BUTTON_MEASURES if name not in self.spreads)
        return tuple(name for name in unfitted if any(name in row.measured for row in self.joints))

    def find_suspected_recipes(self) -> dict[int, str]:
        """Return, by recipe index, the reason for an excluded value that is too low and has no usable repeat."""
        excluded = {(outlier.line, outlier.quantity): outlier.reason for outlier in self.doubts if not outlier.kept}
        suspected = {}
        for recipe_index, recipe in enumerate(self.recipes if excluded else ()):
            for index in recipe.joints:
                row, expected = self.joints[index], self.checks[index].after
                for name in row.measured.keys() - recipe.weights.keys():
                    reason = excluded.get((row.line, name))
                    if reason and QUANTITIES[name].min_limit_name and row.measured[name] < expected.get(name, 0):
                        suspected[recipe_index] = f"line {row.line}: {reason}"
        return suspected

    def summary(self) -> str:
        """Return the errors before and after, the outliers, the failures and the fitted tool dimensions as text."""
        lines = [f"{self.format_errors_title()}:", f"  {'':21} before  after"]
        for name, after in self.errors_after.items():
            before = self.errors_before.get(name)
            change = f"{'none':5}   {after:.3f}" if before is None else f"{before:.3f}   {after:.3f}"
            change += "  (worse)" * (before is not None and after > before)
            headings = self.table.columns.get(name, [name])
            source = "" if headings == [name] else f"  from {', '.join(headings)}"
            lines.append(f"  {name:21} {change}{source}")
        lines += self.list_notes()
        for is_kept, title in OUTLIER_TITLES.items():
            outliers = (outlier for outlier in self.doubts if outlier.kept == is_kept)
            lines += _format_list(title, [f"line {outlier.line}: {outlier.reason}" for outlier in outliers])
        failures = [recipe.description for recipe in find_failed_recipes(self.repeats)]
        lines += _format_list("Failures at the plant, which affect the verdict on similar recipes", failures)
        lines += _format_list("Fitted tool dimensions, minus the typical ones", self.format_tool_shifts())
        return "\n".join(lines)

    def format_joint_count(self) -> str:
        return f"{self.used_joint_count} {'simulated ' * self.table.simulated}joints"

    def format_errors_title(self) -> str:
        return f"Mean error on {self.format_joint_count()}, leaving out each of {self.stacks} stacks in turn"

    def format_tool_shifts(self) -> list[str]:
        """Return a line for each tool family."""
        lines = []
        for family, shifts in self.tools.items():
            items = (f"{name.partition('_')[2]} {shift:+z.2f}" for name, shift in shifts.items())
            lines.append(f"{family}: {', '.join(items)}")
        return lines

    def list_notes(self) -> list[str]:
        """Return sentences on the columns, quantities and rows that the fit does not use."""
        notes = list(self.table.notes)
        notes += [_describe_strength_fit(name, fit) for name, fit in self.strengths.items()]
        if not self.site and not self.offsets and self.errors_after.keys() - self.strengths.keys():
            stored = "the failures and the strengths" if self.strengths else "the failures"
            notes.append(f"The fit does not reduce the model's error, so the calibration stores only {stored}.")
        measured = {name for row in self.joints for name in row.measured}
        if missing := [name for name in MAIN_LENGTHS if name not in measured]:
            notes.append(
                f"The table gives no {', '.join(missing)}: those intervals are at least as wide as without calibration."
            )
        if unused := [name for name in QUANTITIES if name in measured and name not in self.errors_after]:
            notes.append(
                "Not fitted, because the model has no interval, too few stacks have a usable value, or the column has "
                f"other end points: {', '.join(unused)}."
            )
        if names := self.unfitted_button_measures:
            notes.append(f"With this calibration, a limit on {' or '.join(names)} cannot be OK.")
        explained_lines = {outlier.line for outlier in self.doubts}
        explained_lines.update(row.line for row in self.joints if self.recipes and list_failures(row))
        if lines := [line for line in self.lines_left_out if line not in explained_lines]:
            count = "1 joint" if len(lines) == 1 else f"{len(lines)} joints"
            notes.append(
                f"Excluded for a missing measure or a predicted defect: {count}, on {format_line_numbers(lines)}"
            )
        return notes


def _describe_strength_fit(name: str, fit: StrengthFit) -> str:
    baseline = "the simulated value" if name == TENSION_STRENGTH else "a closed form for screws"
    return (
        f"The {QUANTITIES[name].label} was tested on {fit.stacks} of the stacks, and its median is "
        f"{fit.median_ratio:.2f} times {baseline}. Its interval is at least ±{fit.half_width:.0%}."
    )


def _require_known(names: Iterable[str], known_names: Iterable[str]) -> None:
    if unknown := set(names).difference(known_names):
        raise ValueError(f"this release does not know {min(unknown)}: upgrade the package")


def _format_list(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    omitted = [f"  and {len(items) - MAX_LIST_ITEMS:,} more"] if len(items) > MAX_LIST_ITEMS else []
    return [f"{title}:", *(f"  {item}" for item in items[:MAX_LIST_ITEMS]), *omitted]
