"""A company standard: limits that depend on a joint's bottom metal, rivet size and thicknesses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from spr_runtime.quantities import LIMITS
from spr_runtime.recipe.joint import Joint

SIZES: dict[str, Callable[[Joint], float]] = {
    "rivet_diameter": lambda joint: joint.rivet.diameter_mm,
    "bottom": lambda joint: joint.bottom.thickness_mm,
    "stack": lambda joint: joint.stack_mm,
}
"""The sizes in mm on which a rule can depend."""
SIZE_TOLERANCE_MM = 1e-6  # for the rounding error of a sum of thicknesses


class Rule(NamedTuple):
    """Limits by name, and the conditions under which they apply."""

    limits: Mapping[str, float]
    is_bottom_steel: bool | None
    """None matches every metal."""
    ranges_mm: Mapping[str, tuple[float, float]]
    """The inclusive range of some of SIZES."""

    @property
    def condition_names(self) -> set[str]:
        return set(self.ranges_mm) if self.is_bottom_steel is None else {*self.ranges_mm, "bottom_metal"}

    def matches(self, joint: Joint) -> bool:
        return self.is_bottom_steel in (None, joint.bottom.material.is_steel) and all(
            low - SIZE_TOLERANCE_MM <= SIZES[name](joint) <= high + SIZE_TOLERANCE_MM
            for name, (low, high) in self.ranges_mm.items()
        )


@dataclass(frozen=True, eq=False)
class Standard:
    """The rules of a standard. Their order has no effect."""

    source: str
    """The name of its file."""
    rules: tuple[Rule, ...]
    path: Path | None = None

    @cached_property
    def limit_names(self) -> list[str]:
        return [name for name in LIMITS if any(name in rule.limits for rule in self.rules)]

    def find_limits(self, joint: Joint) -> dict[str, float]:
        """Return the limits for `joint`.

        A rule overrides another if it has all of its conditions and more. Of the remaining rules, the strictest counts.
        """
        matching = [rule for rule in self.rules if rule.matches(joint)]
        limits = {}
        for name in self.limit_names:
            candidates = [(rule.condition_names, rule.limits[name]) for rule in matching if name in rule.limits]
            values = [value for names, value in candidates if not any(names < others for others, _ in candidates)]
            if values:
                limits[name] = max(values) if name == LIMITS[name].min_limit_name else min(values)
        return limits
