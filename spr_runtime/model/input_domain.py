"""The joints that a model can predict: those that its inputs can describe, within its trained ranges."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from spr_runtime.errors import InputError, OutOfRangeError
from spr_runtime.model.features import (
    BEYOND_STACK,
    LENGTH,
    SCALE_EXPONENTS,
    SHANK,
    compute_features,
    get_metal_name,
    scale_to_reference_shank,
)
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, Joint
from spr_runtime.recipe.materials.grades import find_material
from spr_runtime.recipe.materials.material import STEEL_MODULUS_THRESHOLD_GPA, Material
from spr_runtime.recipe.rivet import Rivet

Ranges = Mapping[str, tuple[float, float]]

RANGE_TOLERANCE = 1e-4
OTHER_METAL_FACTOR = 1.5  # a modulus this many times beyond its range is another metal's, not another grade's
SIMULATOR_ADVICE = "`spr-train simulate` can do this joint"


class DomainViolation(NamedTuple):
    subject: str
    """The input that is missing or out of range."""
    reason: str
    value: float | None = None
    accepted_range: tuple[float, float] | None = None

    def to_error(self) -> OutOfRangeError:
        low, high = self.accepted_range or (None, None)
        values = {"subject": self.subject, "value": self.value, "low": low, "high": high}
        return OutOfRangeError(self.reason, "out_of_range", advice=SIMULATOR_ADVICE, **values)


@dataclass(frozen=True)
class InputDomain:
    inputs: frozenset[str]
    ranges: Ranges
    """At the reference shank."""
    gives_force: bool = False
    max_outline_error_mm: float | None = None
    """The largest distance from a drawn tool to its fitted dimensions. None if the model takes no drawn tools."""

    def check(self, joint: Joint) -> None:
        """Raise `OutOfRangeError`, which states the accepted range, unless the model can predict `joint`."""
        if error := self.find_missing_input(joint) or self.find_range_violation(joint, compute_features(joint)):
            raise error

    def find_missing_input(self, joint: Joint) -> OutOfRangeError | None:
        """Return an error if the model's inputs cannot describe `joint`."""
        violation = self.find_stack_violation(joint) or self.find_tools_violation(joint.rivet, joint.die)
        return violation.to_error() if violation else None

    def find_range_violation(self, joint: Joint, values: dict[str, float]) -> OutOfRangeError | None:
        """Return an error if any of `values`, the inputs of `joint`, is outside its trained range."""
        values = scale_to_reference_shank(values, joint.rivet.scale)
        outside = [name for name, low, high in self._bounds if not low <= values.get(name, low) <= high]
        if not outside:
            return None
        # A sheet is named first, as the other violations may follow from it.
        sheet_inputs = [name for name in outside if name.partition("_")[0] in joint.sheets_by_position]
        return (self._find_wrong_metal(joint) or self._describe_range(joint, (sheet_inputs or outside)[0])).to_error()

    @cached_property
    def _bounds(self) -> list[tuple[str, float, float]]:
        return [(name, low - RANGE_TOLERANCE, high + RANGE_TOLERANCE) for name, (low, high) in self.ranges.items()]

    def find_stack_violation(self, joint: Joint) -> DomainViolation | None:
        """Return the first input that the sheets or the setting need and the model lacks."""
        if joint.force_kn is not None and not self.gives_force:
            return DomainViolation("force_kn", "the model has no input for force_kn, and takes a head height")
        max_sheet_count = 2 + ("middle_thickness_mm" in self.inputs)
        return self._find_first_missing(_list_stack_requirements(joint, max_sheet_count))

    def _find_first_missing(self, requirements: Iterable[DomainViolation]) -> DomainViolation | None:
        for requirement in requirements:
            if requirement.subject not in self.inputs:
                return requirement
        return None

    def find_tools_violation(self, rivet: Rivet, die: Die) -> DomainViolation | None:
        """Return the first input that the tools need and the model lacks."""
        return self._find_tool_violation(rivet, rivet.scale) or self._find_tool_violation(die, rivet.scale)

    def _find_tool_violation(self, tool: Rivet | Die, scale: float) -> DomainViolation | None:
        if isinstance(tool, Die) and tool.pip_rise_mm and "die_pip_rise_mm" not in self.ranges:
            reason = f"the pip rises {tool.pip_rise_mm:g} mm above the die's face, which the model is not trained on"
            return DomainViolation("die_pip_mm", reason, tool.pip_mm, (0.0, tool.depth_mm))
        if tool.outline is None:
            return self._find_first_missing(_list_dimension_requirements(tool))
        kind = _get_kind(tool)
        subject = f"{kind}_outline"
        if self.max_outline_error_mm is None:
            return DomainViolation(subject, f"the model has no input for the outline of the {kind} {tool}")
        error_mm = measure_outline_error(tool, scale)
        if error_mm > self.max_outline_error_mm:
            reason = (
                f"dimensions miss the outline of the {kind} {tool} by {error_mm:.3f} mm, and this model takes "
                f"{self.max_outline_error_mm:g} mm at most: an image model takes the most"
            )
            return DomainViolation(subject, reason, error_mm, (0.0, self.max_outline_error_mm))
        return self._find_first_missing(_list_dimension_requirements(_fit_outline(tool, scale)[0]))

    def _find_wrong_metal(self, joint: Joint) -> DomainViolation | None:
        """Return a sheet of a metal that the model does not know, which explains any other violation."""
        for position, sheet in joint.sheets_by_position.items():
            name = f"{position}_modulus_gpa"
            modulus_gpa = sheet.material.modulus_gpa
            low, high = self.ranges.get(name, (0, math.inf))
            if not low / OTHER_METAL_FACTOR < modulus_gpa < OTHER_METAL_FACTOR * high:
                reason = (
                    f"{name} is {modulus_gpa:g} ({sheet.material}), outside the trained range {low:g} to {high:g}: "
                    f"the model is for {self._describe_metals('top')} on {self._describe_metals('bottom')}"
                )
                return DomainViolation(name, reason, modulus_gpa, (low, high))
        return None

    def _describe_metals(self, position: str) -> str:
        bounds = self.ranges.get(f"{position}_modulus_gpa", (0, math.inf))
        return " or ".join(
            dict.fromkeys("steel" if bound > STEEL_MODULUS_THRESHOLD_GPA else "aluminium" for bound in bounds)
        )

    def _describe_range(self, joint: Joint, name: str) -> DomainViolation:
        """Describe the range of `name` at the joint's scale. The shank takes priority, as it sets that scale."""
        min_shank_mm, max_shank_mm = self._scale_range(joint, SHANK)
        if not min_shank_mm - RANGE_TOLERANCE <= joint.rivet.diameter_mm <= max_shank_mm + RANGE_TOLERANCE:
            name = SHANK
        is_scaled = joint.rivet.scale != 1 and SCALE_EXPONENTS[name]
        shank_clause = f" with a shank of {joint.rivet.diameter_mm:g} mm" if is_scaled else ""
        if name in (LENGTH, BEYOND_STACK):
            shortest, longest = self._compute_length_range(joint)
            if shortest <= longest:
                reason = (
                    f"{LENGTH} is {joint.rivet.length_mm:g}, outside the trained range for a stack of "
                    f"{joint.stack_mm:g} mm{shank_clause}, which is {shortest:g} to {longest:g}"
                )
                return DomainViolation(LENGTH, reason, joint.rivet.length_mm, (shortest, longest))
        low, high = self._scale_range(joint, name)
        metal_clause = ""
        position, _, quantity = name.partition("_")
        if sheet := joint.sheets_by_position.get(position):
            metal = get_metal_name(sheet.material)
            quantity = quantity.removeprefix(f"{metal}_")
            name = f"{position}_{quantity}"
            if (name_for_metal := f"{position}_{metal}_{quantity}") in self.ranges:
                low, high = self._scale_range(joint, name_for_metal)
                metal_clause = f" for {metal}"
        value = compute_features(joint)[name]
        reason = f"{name} is {value:g}, outside the trained range {low:g} to {high:g}{metal_clause}{shank_clause}"
        return DomainViolation(name, reason, value, (low, high))

    def _scale_range(self, joint: Joint, name: str) -> tuple[float, float]:
        low, high = self.ranges[name]
        factor = joint.rivet.scale ** SCALE_EXPONENTS[name]
        return round(low * factor, 3), round(high * factor, 3)

    def _compute_length_range(self, joint: Joint) -> tuple[float, float]:
        shortest, longest = self._scale_range(joint, LENGTH)
        min_excess, max_excess = self._scale_range(joint, BEYOND_STACK)
        return max(shortest, joint.stack_mm + min_excess), min(longest, joint.stack_mm + max_excess)


def measure_outline_error(tool: Rivet | Die, scale: float) -> float:
    """Return the largest distance from a tool's outline to its fitted dimensions. `scale` is the rivet's."""
    return _fit_outline(tool, scale)[1]


def _fit_outline(tool: Rivet | Die, scale: float) -> tuple[Rivet | Die, float]:
    from spr_runtime.recipe.fitting import fitted_die, fitted_rivet

    return fitted_rivet(tool) if isinstance(tool, Rivet) else fitted_die(tool, scale)


def _get_kind(tool: Rivet | Die) -> str:
    return type(tool).__name__.lower()


def _list_stack_requirements(joint: Joint, max_sheet_count: int) -> Iterator[DomainViolation]:
    """Yield each optional input that the stack needs, as the violation for a model without it."""
    for position, sheet in joint.sheets_by_position.items():
        if position not in ("top", "bottom"):
            sheet_count = len(joint.sheets)
            reason = f"the model has no input for a stack of {sheet_count} sheets, and takes {max_sheet_count} at most"
            yield DomainViolation(f"{position}_thickness_mm", reason)
        if _has_custom_fracture_strain(sheet.material):
            reason = f"the model has no input for the fracture_strain of {sheet.material}"
            yield DomainViolation(f"{position}_fracture_strain", reason)
    if joint.clamp_kn != DEFAULT_CLAMP_KN:
        reason = f"the model has no input for clamp_kn, and knows only {DEFAULT_CLAMP_KN:g} kN"
        yield DomainViolation("clamp_kn", reason)
    if joint.adhesive:
        yield DomainViolation("adhesive", "the model has no input for adhesive, and knows only dry sheets")


@lru_cache(maxsize=256)
def _has_custom_fracture_strain(material: Material) -> bool:
    """Return whether the fracture strain differs from the catalogue's, which the grade's name implies."""
    if material.fracture_strain is None:
        return False
    with suppress(InputError):
        return find_material(material.name).fracture_strain != material.fracture_strain
    return True


@lru_cache(maxsize=256)
def _list_dimension_requirements(tool: Rivet | Die) -> tuple[DomainViolation, ...]:
    """As `_list_stack_requirements`, for each dimension that differs from a typical C rivet's or a typical die's."""
    typical: Rivet | Die
    if isinstance(tool, Rivet):
        typical = Rivet(length_mm=Rivet().length_mm * tool.scale, diameter_mm=tool.diameter_mm)
    else:
        typical = Die(tool.diameter_mm, tool.depth_mm, tool.pip_mm)
    kind = _get_kind(tool)
    return tuple(
        DomainViolation(
            f"{kind}_{name}",
            f"the model has no input for the {kind}'s {name}, and knows only {default:.3g}, not {value:.3g}",
        )
        for name, value, default in zip(tool.shape._fields, tool.shape, typical.shape, strict=True)
        if not math.isclose(value, default, abs_tol=RANGE_TOLERANCE)
    )
