"""The outcome of one joint, which the simulator, the predictor and `measure` all return."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any, NamedTuple

from spr_runtime.errors import InputError
from spr_runtime.quantities import MEASURES, PROCESS_QUANTITIES, QUANTITIES, TENSION_STRENGTH, FailureMode, Geometry

Interval = tuple[float, float]

SIMULATED_STRENGTH = "simulated, not validated against measurement"
STRENGTH_DETAILS = ("failure_mode", "grip_radius_mm", "strength_basis")
"""The keys of `Outcome.serialize_strength_details`."""


def describe_strength_basis(name: str, basis: str, grip_radius_mm: float | None) -> str:
    """Return the sentence that must accompany a value of the strength `name`."""
    grip = " at an unspecified grip radius" if grip_radius_mm is None else f" at a grip radius of {grip_radius_mm:g} mm"
    return f"The {QUANTITIES[name].label}{grip * (name == TENSION_STRENGTH)} is {basis}."


class ForceCurve(NamedTuple):
    """The punch's force, without the clamp's, against its travel from where the rivet touches the top sheet."""

    stroke_mm: Sequence[float]
    force_kn: Sequence[float]

    def as_dict(self) -> dict[str, list[float]]:
        return {name: [round(value, 4) for value in values] for name, values in self._asdict().items()}


@dataclass(frozen=True, slots=True)
class Outcome:
    """A section's measures and defects, with the force, the damage and the strength if its source provides them."""

    geometry: Geometry
    defects: tuple[str, ...]
    _: KW_ONLY
    peak_force_kn: float | None = None
    button_damage: float | None = None
    """The risk of a cracked button rises with it. At 1, the bottom sheet has reached its tensile fracture strain."""
    tension_strength_kn: float | None = None
    """The peak force when the sheets are pulled apart along the rivet's axis. A joint with a defect has none."""
    failure_mode: FailureMode | None = None
    lap_shear_strength_kn: float | None = None
    """The peak force in a lap shear test. Only a calibration with such tests gives it, and only near their recipes."""
    force_curve: ForceCurve | None = field(default=None, repr=False, hash=False)

    def value(self, name: str) -> float | None:
        """Return the value of one of QUANTITIES."""
        if name not in QUANTITIES:
            text = f"there is no measure {name!r}; the measures are {', '.join(QUANTITIES)}"
            raise InputError(text, "unknown_measure", name=repr(name))
        value: float | None = getattr(self.geometry if name in MEASURES else self, name)
        return value

    def interval(self, measure: str) -> Interval | None:
        """Return the 90% interval of a quantity. Only a prediction has one."""
        self.value(measure)
        return None

    def get_range(self, name: str) -> Interval | None:
        """Return the range of a quantity that must lie within its limits."""
        value = self.value(name)
        return None if value is None else (value, value)

    @property
    def risks(self) -> Mapping[str, float]:
        """The probability of each defect. Only a prediction has any."""
        return {}

    @property
    def grip_radius_mm(self) -> float | None:
        """The radius at which the sheets are clamped for `tension_strength_kn`, which depends strongly on it."""
        return None

    @property
    def strength_basis(self) -> str | None:
        """The source of `tension_strength_kn`."""
        return self.get_strength_basis(TENSION_STRENGTH)

    def get_strength_basis(self, name: str) -> str | None:
        """Return the source of one of STRENGTHS, or None if the outcome lacks it."""
        return None if self.value(name) is None else SIMULATED_STRENGTH

    def serialize_strength_details(self) -> dict[str, Any]:
        """Return the values that accompany `tension_strength_kn`, in JSON types."""
        return {
            "failure_mode": self.failure_mode and self.failure_mode.value,
            "grip_radius_mm": self.grip_radius_mm,
            "strength_basis": self.strength_basis,
        }

    def serialize_intervals(self) -> dict[str, list[float] | None]:
        return {name: list(interval) if (interval := self.interval(name)) else None for name in QUANTITIES}

    def serialize_values(self) -> dict[str, Any]:
        """Return all values in JSON types."""
        return {
            "geometry": asdict(self.geometry),
            "defects": list(self.defects),
            **{name: self.value(name) for name in PROCESS_QUANTITIES},
            **self.serialize_strength_details(),
            "force_curve": self.force_curve and self.force_curve.as_dict(),
        }
