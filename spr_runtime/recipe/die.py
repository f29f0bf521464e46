"""A die, defined by the dimensions of its cavity or by its outline."""

import math
import re
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.recipe import notation
from spr_runtime.recipe.outline import MAX_PIP_RISE_MM, Outline, parse_die_outline
from spr_runtime.recipe.tool import Tool

DEFAULT_DIE = "9.0x1.8p1.0"
MIN_FULL_SCALE_DIAMETER_MM = 8.5  # the typical dimensions of a narrower die shrink with its diameter
TYPICAL_DRAFT_MM = 0.25  # the wall's radial offset from the face to the floor
TYPICAL_DIMENSIONS_MM = {"pip_base_mm": 4.4, "pip_top_mm": 0.9, "floor_radius_mm": 0.6, "edge_radius_mm": 0.3}
MAX_TYPICAL_PIP_FRACTION = 0.9  # of the floor's diameter
MIN_FLOOR_MM = 1.0


class DieShape(NamedTuple):
    wall_deg: float
    """The wall's angle from the axis."""
    pip_base_mm: float
    """The pip's diameter on the floor."""
    pip_top_mm: float
    """The diameter of the pip's flat top."""
    floor_radius_mm: float
    """The radius of the fillet between the wall and the floor."""
    edge_radius_mm: float
    """The radius of the fillet between the wall and the face."""


DIMENSIONS = DieShape._fields
_MAX_DIMENSIONS = DieShape(70, 14, 12, 6, 2)._asdict()
_NAME_PATTERN = re.compile(
    rf"{notation.NUMBER_PATTERN}{notation.TIMES_PATTERN}{notation.NUMBER_PATTERN}(?:p{notation.NUMBER_PATTERN})?",
    re.IGNORECASE,
)


def compute_die_scale(diameter_mm: float) -> float:
    """Return the scale factor of the typical dimensions of a die with `diameter_mm`."""
    return min(1.0, diameter_mm / MIN_FULL_SCALE_DIAMETER_MM)


def compute_floor_mm(diameter_mm: float, depth_mm: float, wall_deg: float) -> float:
    """Return the diameter of a cavity at its floor."""
    return diameter_mm - 2 * depth_mm * math.tan(math.radians(wall_deg))


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Die(Tool):
    """A die, written as 9.0x1.8p1.0: diameter, depth and the height of its central pip above the floor.

    An omitted dimension takes a typical value; `shape` holds all the resolved dimensions. An `outline` replaces every
    size. `name` is the user's part number and does not affect the geometry.
    """

    diameter_mm: float = 9.0
    depth_mm: float = 1.8
    pip_mm: float = 0.0
    _: KW_ONLY
    wall_deg: float | None = None
    pip_base_mm: float | None = None
    pip_top_mm: float | None = None
    floor_radius_mm: float | None = None
    edge_radius_mm: float | None = None
    outline: Outline | None = field(default=None, repr=False)
    name: str = ""
    shape: DieShape = field(init=False, repr=False, compare=False)

    _KIND = "die"
    _DIMENSIONS = DIMENSIONS

    def __post_init__(self) -> None:
        if self.outline is not None:
            self._apply_outline(self.outline, parse_die_outline)
        self._set_field("diameter_mm", require_number("die diameter_mm", self.diameter_mm, 4.5, 16))
        self._set_field("depth_mm", require_number("die depth_mm", self.depth_mm, 0.3, 4))
        self._set_field("pip_mm", require_number("die pip_mm", self.pip_mm, 0, 4 + MAX_PIP_RISE_MM))
        if self.pip_rise_mm > MAX_PIP_RISE_MM:
            raise InputError(
                f"the die's pip cannot rise above its face by more than {MAX_PIP_RISE_MM:g} mm: "
                f"pip_mm is {self.pip_mm:g} and depth_mm is {self.depth_mm:g}",
                "die_pip_too_high",
                pip_mm=self.pip_mm,
                depth_mm=self.depth_mm,
                max_rise_mm=MAX_PIP_RISE_MM,
            )
        self._validate_name(self.name)
        for name, value in self.explicit_dimensions.items():
            self._set_field(name, require_number(f"die {name}", value, 0, _MAX_DIMENSIONS[name]))
        self._set_field("shape", self._build_shape())
        if self.outline is None:
            self._validate_shape()

    def _build_shape(self) -> DieShape:
        sizes = {name: self.scale * size for name, size in TYPICAL_DIMENSIONS_MM.items()}
        sizes["wall_deg"] = math.degrees(math.atan2(self.scale * TYPICAL_DRAFT_MM, self.depth_mm))
        sizes |= self.explicit_dimensions
        if self.pip_base_mm is None:
            floor_mm = compute_floor_mm(self.diameter_mm, self.depth_mm, sizes["wall_deg"])
            sizes["pip_base_mm"] = min(sizes["pip_base_mm"], MAX_TYPICAL_PIP_FRACTION * floor_mm)
        return DieShape(**sizes)

    def _validate_shape(self) -> None:
        shape = self.shape
        floor_mm = self.floor_mm
        if floor_mm < MIN_FLOOR_MM:
            raise InputError(
                f"wall_deg {shape.wall_deg:g} leaves no floor in a die with depth_mm {self.depth_mm:g}",
                "die_floor_too_small",
                wall_deg=shape.wall_deg,
                depth_mm=self.depth_mm,
                min_floor_mm=MIN_FLOOR_MM,
            )
        if self.pip_mm and shape.pip_base_mm > floor_mm + 1e-6:
            raise InputError(
                f"pip_base_mm ({shape.pip_base_mm:g}) cannot exceed the die's floor diameter ({floor_mm:.2f} mm)",
                "die_pip_base_too_wide",
                pip_base_mm=shape.pip_base_mm,
                floor_mm=floor_mm,
            )
        if self.pip_mm and shape.pip_top_mm >= shape.pip_base_mm:
            raise InputError(
                f"pip_top_mm ({shape.pip_top_mm:g}) must be less than pip_base_mm ({shape.pip_base_mm:g})",
                "die_pip_top_too_wide",
                pip_top_mm=shape.pip_top_mm,
                pip_base_mm=shape.pip_base_mm,
            )

    @property
    def scale(self) -> float:
        """The scale factor of the typical dimensions."""
        return compute_die_scale(self.diameter_mm)

    @property
    def floor_mm(self) -> float:
        """The cavity's diameter at its floor."""
        return compute_floor_mm(self.diameter_mm, self.depth_mm, self.shape.wall_deg)

    @property
    def pip_rise_mm(self) -> float:
        """The height of the pip above the die's face, or 0 if the pip does not exceed the face."""
        return max(0.0, round(self.pip_mm - self.depth_mm, 9))  # in floats, 2.1 - 1.7 exceeds 0.4

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(name: str) -> "Die":
        """Parse a name in the notation of `str(die)`. A part number needs a `Catalogue` instead."""
        sizes, dimensions = notation.split_dimensions(name, DIMENSIONS)
        match = _NAME_PATTERN.fullmatch(sizes)
        if match is None:
            raise InputError(
                f"cannot read the die {name!r}; write diameter x depth and an optional pip, as in {DEFAULT_DIE}, "
                "or define the part number in a table of dies",
                "invalid_die_name",
                value=name,
            )
        diameter_mm, depth_mm, pip_mm = map(notation.parse_decimal, match.groups("0"))
        return Die.from_dict({"diameter_mm": diameter_mm, "depth_mm": depth_mm, "pip_mm": pip_mm} | dimensions)

    def as_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments as JSON types."""
        fields: dict[str, Any] = {"name": self.name} if self.name else {}
        if self.outline is not None:
            return fields | {"outline": [list(point) for point in self.outline]}
        return (
            fields
            | {"diameter_mm": self.diameter_mm, "depth_mm": self.depth_mm, "pip_mm": self.pip_mm}
            | self.explicit_dimensions
        )

    def __str__(self) -> str:
        if self.name:
            return self.name
        if self.outline is not None:
            return f"drawn {self.diameter_mm:.2f}x{self.depth_mm:.2f}"
        pip = f"p{notation.format_decimal(self.pip_mm)}" if self.pip_mm else ""
        sizes = f"{notation.format_decimal(self.diameter_mm)}x{notation.format_decimal(self.depth_mm)}{pip}"
        return notation.append_dimensions(sizes, self.explicit_dimensions)
