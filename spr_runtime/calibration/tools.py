"""The plant's fitted tool dimensions, which replace the typical ones wherever the user gave none."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spr_runtime.errors import InputError
from spr_runtime.model.input_domain import Ranges
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet

ToolShifts = Mapping[str, Mapping[str, float]]
"""By tool family and input name: the plant's value minus the typical one, at the reference shank diameter."""

PIP_DIMENSIONS = ("pip_base_mm", "pip_top_mm")
SHIFT_FRACTIONS = (1.0, 0.75, 0.5, 0.25)  # tried in turn until the shifted tool has a valid shape
MAX_CACHED_TOOLS = 4096


def get_tool_family(tool: Rivet | Die) -> str:
    """Return the name of the tools that share their shifts: the rivets of one style, or all dies."""
    return f"{tool.style} rivets" if isinstance(tool, Rivet) else "dies"


def list_free_dimensions(tool: Rivet | Die, inputs: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the field name and the input name of each dimension that is in `inputs` and that the user did not give."""
    if tool.outline is not None:
        return
    given = tool.explicit_dimensions
    has_no_pip = isinstance(tool, Die) and not tool.pip_mm
    for dimension in tool.shape._fields:
        name = f"{type(tool).__name__.lower()}_{dimension}"
        if name in inputs and dimension not in given and not (has_no_pip and dimension in PIP_DIMENSIONS):
            yield dimension, name


class PlantTools:
    """Applies `shifts` to tools, and clips the dimensions to the model's `ranges`."""

    def __init__(self, shifts: ToolShifts, ranges: Ranges) -> None:
        self._shifts = shifts
        self._ranges = ranges
        self._cache: dict[tuple[Rivet | Die, float], Any] = {}

    def adjust_joint(self, joint: Joint) -> Joint:
        if not self._shifts:
            return joint
        rivet, die = self.adjust_pair(joint.rivet, joint.die)
        return replace(joint, rivet=rivet, die=die)

    def adjust_pair(self, rivet: Rivet, die: Die) -> tuple[Rivet, Die]:
        return self._get_adjusted_tool(rivet, rivet.scale), self._get_adjusted_tool(die, rivet.scale)

    def _get_adjusted_tool[Tool: (Rivet, Die)](self, tool: Tool, scale: float) -> Tool:
        adjusted: Tool | None = self._cache.get((tool, scale))
        if adjusted is None:
            adjusted = self._shift_dimensions(tool, scale)
            if len(self._cache) < MAX_CACHED_TOOLS:
                self._cache[tool, scale] = adjusted
        return adjusted

    def _shift_dimensions[Tool: (Rivet, Die)](self, tool: Tool, scale: float) -> Tool:
        shifts = self._shifts.get(get_tool_family(tool), {})
        for fraction in SHIFT_FRACTIONS:
            dimensions: dict[str, Any] = {}
            for dimension, name in list_free_dimensions(tool, shifts):
                factor = scale if name.endswith("_mm") else 1.0
                low, high = self._ranges[name]
                normalized = getattr(tool.shape, dimension) / factor + fraction * shifts[name]
                dimensions[dimension] = factor * min(high, max(low, normalized))
            with suppress(InputError):
                return replace(tool, **dimensions)
        return tool
