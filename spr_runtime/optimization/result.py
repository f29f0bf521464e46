"""The result of an optimisation."""

import math
from dataclasses import dataclass
from typing import Any

from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.candidates import Pair
from spr_runtime.selection.result import Candidate, Selection
from spr_runtime.selection.verification import replace_infinity

_SELECTION_KEYS = ("stacks", "why_uncovered", "limits", "standard", "unchecked", "caveats", "tolerances")


def compute_shared_margin_mm(selection: Selection) -> float:
    """Return the smallest margin of all stacks, or -inf if any has no pair."""
    return -math.inf if selection.rejections else min(choice.margin_mm for choice in selection.choices.values())


def get_die_dimensions(die: Die) -> dict[str, float]:
    """Return the dimensions of `die` by name: only its main sizes if it is drawn, and no pip's base if it is flat."""
    sizes = {"diameter_mm": die.diameter_mm, "depth_mm": die.depth_mm, "pip_mm": die.pip_mm}
    sizes |= die.shape._asdict() if die.outline is None else {}
    return {
        name: round(size, 3) for name, size in sizes.items() if die.pip_mm or name not in ("pip_base_mm", "pip_top_mm")
    }


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """One rivet and one die for all stacks. All values are predictions, verified on decoded sections."""

    nearest: Pair
    """The best pair that was found, whether or not it passes."""
    selection: Selection
    """The plan with that pair alone. It has each stack's joint and margin, or why the stack fails."""
    catalogue_best: Candidate | None
    """The best pair with a die from the catalogue, if one was found that passes on every stack."""

    @property
    def pair(self) -> Pair | None:
        """The design, or None unless it passes on every stack."""
        return None if self.selection.rejections else self.nearest

    @property
    def margin_mm(self) -> float:
        """The smallest over all stacks and tolerances, or -inf without a design."""
        return compute_shared_margin_mm(self.selection)

    @property
    def joints(self) -> dict[str, Joint]:
        """The recipe of each stack that passes, with its head height."""
        return {stack: choice.result.joint for stack, choice in self.selection.choices.items()}

    def record(self) -> dict[str, Any]:
        """Return the design and its provenance, in JSON types."""
        pair, best = self.pair, self.catalogue_best
        plan = self.selection.record()
        heights_mm = {joint.head_height_mm for joint in self.joints.values()}
        return {
            **(pair.as_dict() if pair else {"rivet": None, "die": None}),
            "die_dimensions": pair and get_die_dimensions(pair.die),
            "head_height_mm": heights_mm.pop() if pair and len(heights_mm) == 1 else None,
            "margin_mm": replace_infinity(self.margin_mm),
            "nearest": None if pair else self.nearest.as_dict(),
            "catalogue_best": best and best.pair.as_dict() | {"margin_mm": replace_infinity(best.margin_mm)},
            **{key: plan[key] for key in _SELECTION_KEYS},
            **self.selection.provenance.as_dict(),
        }
