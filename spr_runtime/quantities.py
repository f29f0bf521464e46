"""Definitions of a joint's measures, process quantities and defects.

Limits, options, columns and legends all derive from these. A new measure needs a field of `Geometry`, and a line in
`section/geometry.py` that measures it.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple

NOT_PIERCED = "not_pierced"
NO_INTERLOCK = "no_interlock"
BREAKTHROUGH = "breakthrough"
BUCKLED = "buckled"
DEFECTS = (NOT_PIERCED, NO_INTERLOCK, BREAKTHROUGH, BUCKLED)


class FailureMode(StrEnum):
    """How a joint fails in a tension test."""

    LEG_PULL_OUT = "leg_pull_out"
    HEAD_PULL_THROUGH = "head_pull_through"
    BOTTOM_SHEET_RUPTURE = "bottom_sheet_rupture"


class Unit(NamedTuple):
    symbol: str
    power: int
    """A joint that is k times as large has k ** power times as much."""
    decimals: int


UNITS = {"mm": Unit("mm", 1, 3), "mm2": Unit("mm2", 2, 3), "kn": Unit("kN", 2, 1)}
NO_UNIT = Unit("", 0, 2)


def get_unit(name: str) -> Unit:
    return UNITS.get(name.rpartition("_")[2], NO_UNIT)


def _average_sides(left: float, right: float) -> float:
    return (left + right) / 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Quantity:
    name: str = ""
    plausible_range: tuple[float, float] = (0.0, 8.0)
    """No joint has a value outside of this. Only a quantity that may be negative has an interval that is."""
    combine_sides: Callable[[float, float], float] = _average_sides
    """Combines the values of the left and the right side."""
    destroyed_by: Mapping[str, float | None] = field(default_factory=dict, hash=False)
    """The defects that destroy it, and the value that each leaves."""
    min_limit_name: str | None = None
    """The name of the lower limit, if a plant may set one."""
    max_limit_name: str | None = None
    allowance_measure: str | None = None
    """The upper limit rises by this measure, where that is positive."""
    is_judged_by_value: bool = False
    """Whether its limits apply to the predicted value, and not to the interval."""
    requires_interval: bool = False
    """Whether a predicted value without an interval is too uncertain to meet a limit."""
    direction: Literal["radial", "axial", "direct"] | None = None
    """The component of the vector between its end points that it measures."""
    colour: str = "#66717e"
    decimals: int | None = None
    """The number of decimals in text, if it is not that of the unit."""

    @property
    def unit(self) -> Unit:
        return get_unit(self.name)

    @property
    def label(self) -> str:
        words = self.name.split("_")
        return " ".join(words if self.unit is NO_UNIT else words[:-1])

    @property
    def is_signed(self) -> bool:
        return self.plausible_range[0] < 0

    @property
    def limit_range(self) -> tuple[float, float]:
        """The values that a limit on it may have."""
        return self.plausible_range[0], max(10, self.plausible_range[1])

    def format_with_unit(self, value: float) -> str:
        return f"{value:g} {self.unit.symbol}".rstrip()

    def format_value(self, value: float | None) -> str:
        return "none" if value is None else f"{value:z.{self.decimals or self.unit.decimals}f}"


def _define_measure(**properties: Any) -> Any:
    return field(default=None, metadata={"quantity": Quantity(**properties)})


@dataclass(frozen=True, slots=True)
class Geometry:
    """The measures of a section. One that does not exist on a failed joint is None."""

    interlock_mm: float | None = _define_measure(
        destroyed_by={NOT_PIERCED: None, NO_INTERLOCK: 0.0},
        min_limit_name="min_interlock_mm",
        direction="radial",
        colour="#c2255c",
    )
    effective_length_mm: float | None = _define_measure(
        destroyed_by={NOT_PIERCED: None},
        min_limit_name="min_effective_length_mm",
        direction="axial",
        colour="#5f3dc4",
    )
    bottom_thickness_mm: float | None = _define_measure(
        destroyed_by={BREAKTHROUGH: None},
        min_limit_name="min_bottom_thickness_mm",
        direction="axial",
        colour="#0b7a5c",
    )
    min_thickness_mm: float | None = _define_measure(
        combine_sides=min,
        destroyed_by={BREAKTHROUGH: None},
        min_limit_name="min_thickness_mm",
        direction="direct",
        colour="#c4500a",
    )
    head_height_mm: float | None = _define_measure(
        plausible_range=(-2.0, 3.0),
        min_limit_name="min_head_height_mm",
        max_limit_name="max_head_height_mm",
        direction="axial",
        colour="#1864ab",
    )
    cavity_mm2: float | None = _define_measure(plausible_range=(0.0, 30.0), combine_sides=operator.add)
    head_gap_mm: float | None = _define_measure(
        combine_sides=max,
        max_limit_name="max_head_gap_mm",
        allowance_measure="head_height_mm",
        direction="axial",
        colour="#8a6100",
    )
    button_diameter_mm: float | None = _define_measure(
        plausible_range=(0.0, 20.0),
        destroyed_by={BREAKTHROUGH: None},
        min_limit_name="min_button_diameter_mm",
        max_limit_name="max_button_diameter_mm",
        requires_interval=True,
    )
    button_height_mm: float | None = _define_measure(
        destroyed_by={BREAKTHROUGH: None}, max_limit_name="max_button_height_mm", requires_interval=True
    )


MEASURES = {column.name: replace(column.metadata["quantity"], name=column.name) for column in fields(Geometry)}
"""The quantities that are measured on a section."""

PEAK_FORCE = "peak_force_kn"
BUTTON_DAMAGE = "button_damage"
TENSION_STRENGTH = "tension_strength_kn"
LAP_SHEAR_STRENGTH = "lap_shear_strength_kn"
STRENGTHS = (TENSION_STRENGTH, LAP_SHEAR_STRENGTH)
BUTTON_MEASURES = ("button_diameter_mm", "button_height_mm")
FORCE_CURVE = "force_curve"
PROCESS_QUANTITIES = {
    quantity.name: quantity
    for quantity in (
        Quantity(name=PEAK_FORCE, plausible_range=(0.0, 300.0), max_limit_name="max_force_kn"),
        # Its thresholds come from the predicted values of cracked and sound joints, so they include the model's error.
        Quantity(
            name=BUTTON_DAMAGE,
            plausible_range=(0.0, 100.0),
            max_limit_name="max_button_damage",
            is_judged_by_value=True,
        ),
        *(
            Quantity(
                name=name,
                plausible_range=(0.0, 50.0),
                destroyed_by=dict.fromkeys(DEFECTS),
                min_limit_name=f"min_{name}",
                decimals=2,
            )
            for name in STRENGTHS
        ),
    )
}
"""The quantities that a section does not show: those of the setting process, and the joint's strengths."""

QUANTITIES = MEASURES | PROCESS_QUANTITIES
SIMULATED_QUANTITIES = {name: quantity for name, quantity in QUANTITIES.items() if name != LAP_SHEAR_STRENGTH}
"""Those that the simulator and a model can give. Lap shear is not axisymmetric, so only a calibration gives it."""

LIMITS = {
    name: quantity
    for quantity in QUANTITIES.values()
    for name in (quantity.min_limit_name, quantity.max_limit_name)
    if name
}
"""The name of each limit, and the quantity that it bounds."""
