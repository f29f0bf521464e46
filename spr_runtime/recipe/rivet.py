"""A countersunk semi-tubular rivet, defined by its dimensions or by its outline."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.recipe import notation
from spr_runtime.recipe.outline import Outline, parse_rivet_outline
from spr_runtime.recipe.tool import Tool

HARDNESS_HV = {"H2": 410.0, "H3": 445.0, "H4": 480.0, "H5": 518.0, "H6": 555.0}
"""The Vickers hardness of the general-purpose classes."""
SOFT_HARDNESS_HV = {"H0": 280.0, "H1": 350.0}
"""The Vickers hardness of the classes for aluminium stacks."""
ALL_HARDNESS_HV = SOFT_HARDNESS_HV | HARDNESS_HV
DEFAULT_RIVET = "C5.3x5.0H4"
REFERENCE_SHANK_MM = 5.3
"""Typical outlines, the simulator's mesh and the models' grid are defined at this diameter and scale with it."""
ROOF_DROP_MM = 0.25  # the fall of the bore's roof from the axis to the wall, at the reference shank
# At the reference shank.
TYPICAL_HEAD_RIM_MM = 0.3
TYPICAL_HEAD_CONE_MM = 0.85
MIN_SHANK_LENGTH_MM = 0.3  # below the countersink, at the reference shank


class RivetShape(NamedTuple):
    bore_mm: float
    """The bore's diameter."""
    tip_width_mm: float
    """The width of the flat ring at the rivet's tip."""
    tip_cone_mm: float
    """The height of the cone that leads from that ring into the bore."""
    tip_radius_mm: float
    web_mm: float
    """The thickness above the bore, on the axis."""
    head_diameter_mm: float
    head_rim_mm: float
    """The height of the head's cylindrical rim."""
    head_cone_mm: float
    """The height of the countersink between the rim and the shank."""


STYLES = {
    "C": RivetShape(3.3, 0.25, 1.0, 0.08, 1.2, 7.75, TYPICAL_HEAD_RIM_MM, TYPICAL_HEAD_CONE_MM),
    "HD": RivetShape(2.8, 0.5, 1.0, 0.08, 2.0, 7.75, TYPICAL_HEAD_RIM_MM, TYPICAL_HEAD_CONE_MM),
}
"""The typical shapes at the reference shank. They are defined by this project, not by a supplier."""
DIMENSIONS = RivetShape._fields
_NAME_PATTERN = re.compile(
    rf"({'|'.join(STYLES)})?{notation.NUMBER_PATTERN}{notation.TIMES_PATTERN}{notation.NUMBER_PATTERN}-?(H\d)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True, weakref_slot=True, kw_only=True)
class Rivet(Tool):
    """A rivet, written as C5.3x5.0H4: its style, the shank's diameter, its length and its hardness class.

    An omitted dimension takes the style's value, scaled to the shank; `shape` holds all the resolved dimensions. An
    `outline` replaces every size. `name` is the user's part number and does not affect the geometry.
    """

    length_mm: float = 5.0
    hardness: str = "H4"
    diameter_mm: float = REFERENCE_SHANK_MM
    style: str = "C"
    bore_mm: float | None = None
    tip_width_mm: float | None = None
    tip_cone_mm: float | None = None
    tip_radius_mm: float | None = None
    web_mm: float | None = None
    head_diameter_mm: float | None = None
    head_rim_mm: float | None = None
    head_cone_mm: float | None = None
    outline: Outline | None = field(default=None, repr=False)
    name: str = ""
    shape: RivetShape = field(init=False, repr=False, compare=False)

    _KIND = "rivet"
    _DIMENSIONS = DIMENSIONS

    def __post_init__(self) -> None:
        if self.outline is not None:
            self._apply_outline(self.outline, parse_rivet_outline)
        self._set_field("length_mm", require_number("rivet length_mm", self.length_mm, 2, 14))
        self._set_field("diameter_mm", require_number("rivet diameter_mm", self.diameter_mm, 3, 7))
        for name, choices in (("hardness", ALL_HARDNESS_HV), ("style", STYLES)):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in choices:
                raise InputError(
                    f"rivet {name} must be one of {', '.join(choices)}, not {value!r}",
                    f"invalid_rivet_{name}",
                    value=repr(value),
                    expected=list(choices),
                )
        self._validate_name(self.name)
        for name, value in self.explicit_dimensions.items():
            self._set_field(name, require_number(f"rivet {name}", value, 0.01, 14))
        typical = RivetShape(*(self.scale * size for size in STYLES[self.style]))
        self._set_field("shape", typical._replace(**self.explicit_dimensions))
        if self.outline is None:
            self._validate_shape()

    def _validate_shape(self) -> None:
        shape = self.shape
        wall_mm = (self.diameter_mm - shape.bore_mm) / 2
        if wall_mm < 0.3 * self.scale or shape.bore_mm < self.scale:
            raise InputError(
                f"bore_mm {shape.bore_mm:g} does not fit a shank with diameter_mm {self.diameter_mm:g}",
                "invalid_rivet_bore",
                bore_mm=shape.bore_mm,
                diameter_mm=self.diameter_mm,
            )
        if shape.tip_width_mm > wall_mm:
            raise InputError(
                f"tip_width_mm ({shape.tip_width_mm:g}) cannot exceed the rivet's wall thickness ({wall_mm:g} mm)",
                "rivet_tip_too_wide",
                tip_width_mm=shape.tip_width_mm,
                wall_mm=wall_mm,
            )
        if not 1.15 <= shape.head_diameter_mm / self.diameter_mm <= 2:
            raise InputError(
                f"head_diameter_mm is {shape.head_diameter_mm:g}; "
                f"expected 1.15 to 2 times diameter_mm ({self.diameter_mm:g})",
                "invalid_rivet_head_diameter",
                head_diameter_mm=shape.head_diameter_mm,
                diameter_mm=self.diameter_mm,
            )
        occupied_mm = shape.web_mm + ROOF_DROP_MM * self.scale + shape.tip_cone_mm
        if occupied_mm >= self.length_mm:
            raise InputError(
                f"web_mm, the bore's roof and tip_cone_mm add up to {occupied_mm:.2f} mm, "
                f"which leaves no bore in a rivet with length_mm {self.length_mm:g}",
                "rivet_bore_too_short",
                web_mm=shape.web_mm,
                tip_cone_mm=shape.tip_cone_mm,
                length_mm=self.length_mm,
            )
        head_mm = shape.head_rim_mm + shape.head_cone_mm
        if head_mm + MIN_SHANK_LENGTH_MM * self.scale > self.length_mm:
            raise InputError(
                f"head_rim_mm and head_cone_mm add up to {head_mm:.2f} mm, "
                f"which leaves no shank in a rivet with length_mm {self.length_mm:g}",
                "rivet_head_too_high",
                head_rim_mm=shape.head_rim_mm,
                head_cone_mm=shape.head_cone_mm,
                length_mm=self.length_mm,
            )

    @property
    def scale(self) -> float:
        """The ratio of the shank's diameter to REFERENCE_SHANK_MM."""
        return self.diameter_mm / REFERENCE_SHANK_MM

    @property
    def hardness_hv(self) -> float:
        return ALL_HARDNESS_HV[self.hardness]

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(name: str) -> "Rivet":
        """Parse a name in the notation of `str(rivet)`. A part number needs a `Catalogue` instead."""
        sizes, dimensions = notation.split_dimensions(name, DIMENSIONS)
        match = _NAME_PATTERN.fullmatch(sizes)
        if match is None:
            raise InputError(
                f"cannot read the rivet {name!r}; write diameter x length and hardness, as in {DEFAULT_RIVET} or "
                "HD5.5x5.0H6, or define the part number in a table of rivets",
                "invalid_rivet_name",
                value=name,
            )
        style, diameter, length, hardness = match.groups("C")
        fields: dict[str, Any] = {
            "diameter_mm": notation.parse_decimal(diameter),
            "length_mm": notation.parse_decimal(length),
        }
        return Rivet.from_dict({"style": style.upper(), "hardness": hardness.upper()} | fields | dimensions)

    def as_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments as JSON types."""
        fields: dict[str, Any] = {"name": self.name} if self.name else {}
        fields["hardness"] = self.hardness
        if self.outline is not None:
            return fields | {"outline": [list(point) for point in self.outline]}
        return (
            fields
            | {"style": self.style, "diameter_mm": self.diameter_mm, "length_mm": self.length_mm}
            | self.explicit_dimensions
        )

    def __str__(self) -> str:
        if self.name:
            return self.name
        if self.outline is not None:
            return f"drawn {self.diameter_mm:.2f}x{self.length_mm:.2f}{self.hardness}"
        diameter, length = map(notation.format_decimal, (self.diameter_mm, self.length_mm))
        sizes = f"{self.style}{diameter}x{length}{self.hardness}"
        return notation.append_dimensions(sizes, self.explicit_dimensions)
