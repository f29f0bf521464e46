"""The search space: the rivets on offer, and the dies within a model's trained ranges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from spr_runtime.model.card import Card
from spr_runtime.model.features import LENGTH
from spr_runtime.model.input_domain import RANGE_TOLERANCE
from spr_runtime.optimization.result import get_die_dimensions
from spr_runtime.quantities import get_unit
from spr_runtime.recipe.die import DIMENSIONS, Die, compute_floor_mm
from spr_runtime.recipe.fitting import COMMON_EDGE_RADIUS_MM
from spr_runtime.recipe.outline import MAX_PIP_RISE_MM
from spr_runtime.recipe.profiles import FILLET_SHARE, MAX_SETBACK_FRACTION
from spr_runtime.recipe.rivet import ALL_HARDNESS_HV, REFERENCE_SHANK_MM, Rivet
from spr_runtime.selection.candidates import TYPICAL_RIVETS

DIE_VARIABLES = ("diameter_mm", "depth_mm", "pip_mm", *DIMENSIONS)
EDGE_FRACTION = 0.01  # of each trained range is left out at either end, where the training joints are all on one side
FLAT_FRACTION = 0.2  # of the variable pip_mm stands for a die without a pip
MIN_PIP_MM = 0.15
STEP_MM = 0.05
STEP_DEG = 1.0
LENGTH_STEP_MM = 0.5
MAX_LENGTH_MM = 14.0
# At the reference shank.
THICK_WEB_MM = 2.5
MIN_WEB_STEP_MM = 0.4
MIN_BORE_DEPTH_MM = 2.0


def list_typical_rivets(card: Card) -> list[Rivet]:
    """Return the catalogue's rivet families in every hardness class and length of the model, also with a thick web."""
    low_hv, high_hv = card.ranges.get("rivet_hardness_hv", (0.0, math.inf))
    classes = [
        name for name, hv in ALL_HARDNESS_HV.items() if low_hv - RANGE_TOLERANCE <= hv <= high_hv + RANGE_TOLERANCE
    ]
    rivets = []
    for style, diameter_mm, lengths_mm, _ in TYPICAL_RIVETS:
        longest_mm = min(card.ranges[LENGTH][1] * diameter_mm / REFERENCE_SHANK_MM, MAX_LENGTH_MM)
        for step in range(round(lengths_mm[0] / LENGTH_STEP_MM), math.floor(longest_mm / LENGTH_STEP_MM) + 1):
            rivet = Rivet(style=style, diameter_mm=diameter_mm, length_mm=step * LENGTH_STEP_MM)
            variants = product(_list_webs_mm(rivet, card), classes)
            rivets += [replace(rivet, web_mm=web_mm, hardness=hardness) for web_mm, hardness in variants]
    return rivets


def _list_webs_mm(rivet: Rivet, card: Card) -> list[float | None]:
    """Return None for the style's own web, and a thick web if `rivet` and the model's range have room for one."""
    web_mm = math.floor(10 * rivet.scale * min(THICK_WEB_MM, card.ranges.get("rivet_web_mm", (0, 0))[1])) / 10
    is_thicker = web_mm - rivet.shape.web_mm >= MIN_WEB_STEP_MM * rivet.scale
    return [None, web_mm] if is_thicker and rivet.length_mm - web_mm >= MIN_BORE_DEPTH_MM * rivet.scale else [None]


@dataclass(frozen=True)
class DieSpace:
    """Maps the unit cube to dies with round dimensions, whose fillets fit without shrinking."""

    ranges: dict[str, tuple[float, float]]
    """By the names of DIE_VARIABLES, "floor_mm" and "pip_rise_mm", for the rivet's shank."""

    @staticmethod
    def from_card(card: Card, scale: float) -> "DieSpace":
        """`scale` is the rivet's."""
        ranges = {"pip_rise_mm": (0.0, 0.0)}
        for name in (*DIE_VARIABLES, "floor_mm", "pip_rise_mm"):
            if f"die_{name}" in card.ranges:
                low, high = (bound * scale ** get_unit(name).power for bound in card.ranges[f"die_{name}"])
                edge = EDGE_FRACTION * (high - low)
                ranges[name] = (low + edge, high - edge)
        # A rounder edge would be read back from the drawing as a more inclined wall.
        low, high = ranges["edge_radius_mm"]
        return DieSpace(ranges | {"edge_radius_mm": (low, min(high, scale * COMMON_EDGE_RADIUS_MM[1]))})

    def build_die(self, point: Sequence[float]) -> Die:
        """`point` has a coordinate from 0 to 1 for each of DIE_VARIABLES."""
        fractions = dict(zip(DIE_VARIABLES, point, strict=True))
        fractions["pip_mm"] = (fractions["pip_mm"] - FLAT_FRACTION) / (1 - FLAT_FRACTION)
        return self._choose_sizes(fractions["pip_mm"] > 0, lambda name, low, high: fractions[name])

    def find_point(self, die: Die) -> list[float]:
        """Return the point whose die is nearest to `die`, which must have dimensions and no outline."""
        sizes = get_die_dimensions(die)
        fractions = dict.fromkeys(DIE_VARIABLES, 0.5)

        def find_fraction(name: str, low: float, high: float) -> float:
            fractions[name] = min(max((sizes[name] - low) / (high - low), 0), 1) if high > low else 0.5
            return fractions[name]

        self._choose_sizes(die.pip_mm > 0, find_fraction)
        pip_fraction = FLAT_FRACTION + max(fractions["pip_mm"], 1e-6) * (1 - FLAT_FRACTION)
        return list((fractions | {"pip_mm": pip_fraction if die.pip_mm else FLAT_FRACTION / 2}).values())

    def _choose_sizes(self, has_pip: bool, get_fraction: Callable[[str, float, float], float]) -> Die:
        """`get_fraction` places a dimension, by name, in its range. Each range depends on the earlier dimensions."""
        sizes: dict[str, float] = {}

        def choose_size(name: str, maximum: float = math.inf, minimum: float = 0.0) -> float:
            low, high = self.ranges[name]
            step = STEP_DEG if name == "wall_deg" else STEP_MM
            first, last = math.ceil(max(low, minimum) / step - 1e-9), math.floor(min(high, maximum) / step + 1e-9)
            if first > last:  # no round size fits
                sizes[name] = round(max(min(high, maximum), 0.0), 4)
            else:
                fraction = get_fraction(name, first * step, last * step)
                sizes[name] = round(step * round(first + fraction * (last - first)), 4)
            return sizes[name]

        diameter_mm, depth_mm = choose_size("diameter_mm"), choose_size("depth_mm")
        if has_pip:
            choose_size("pip_mm", depth_mm + min(self.ranges["pip_rise_mm"][1], MAX_PIP_RISE_MM), MIN_PIP_MM)
        max_wall_deg, min_wall_deg = (
            math.degrees(math.atan((diameter_mm - bound_mm) / 2 / depth_mm)) for bound_mm in self.ranges["floor_mm"]
        )
        wall_rad = math.radians(choose_size("wall_deg", max_wall_deg, min_wall_deg))
        floor_mm = compute_floor_mm(diameter_mm, depth_mm, sizes["wall_deg"])

        # A fillet of radius 1 ends this far from its corner. Both ends of the wall turn by the same angle.
        setback = math.tan((math.pi / 2 - wall_rad) / 2) / MAX_SETBACK_FRACTION
        wall_mm = depth_mm / math.cos(wall_rad)
        edge_radius_mm = choose_size("edge_radius_mm", FILLET_SHARE * wall_mm / setback)
        floor_room_mm = (
            FILLET_SHARE * (floor_mm - self.ranges["pip_base_mm"][0] - STEP_MM) / 2 if has_pip else floor_mm / 2
        )
        floor_radius_mm = choose_size(
            "floor_radius_mm", min(wall_mm / setback - edge_radius_mm, floor_room_mm / setback)
        )
        if has_pip:
            base_mm = choose_size("pip_base_mm", floor_mm - 2 * floor_radius_mm * setback / FILLET_SHARE)
            choose_size("pip_top_mm", base_mm - STEP_MM)
        return Die.from_dict(sizes)
