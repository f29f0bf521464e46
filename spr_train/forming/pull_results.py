"""The results of a pull test. This module imports no kernels, so that reading a corpus does not load the compiler."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spr_runtime.quantities import FailureMode
from spr_runtime.section.outlines import Side

DEFAULT_GRIP_RADIUS_MM = 11.0
MAX_GRIP_RADIUS_MM = 25.0


class PullCurve(NamedTuple):
    """The axial force against the displacement of one grip relative to the other."""

    displacement_mm: tuple[float, ...]
    force_kn: tuple[float, ...]

    def as_dict(self) -> dict[str, list[float]]:
        return {name: [round(value, 4) for value in values] for name, values in self._asdict().items()}


@dataclass(frozen=True, slots=True)
class PullSummary:
    """The scalar results of a pull test, in the joint's real size."""

    tension_strength_kn: float
    displacement_at_peak_mm: float
    failure_mode: FailureMode
    grip_radius_mm: float

    def describe(self) -> str:
        """Return the results as text, with the grip radius and the statement that they are not validated."""
        return (
            f"Simulated tension strength: {self.tension_strength_kn:.2f} kN at a grip radius of "
            f"{self.grip_radius_mm:g} mm. Failure mode: {self.failure_mode}. "
            "The pull test is not validated against measurement."
        )


@dataclass(frozen=True, slots=True)
class PullResult:
    """The results of a pull test, in the joint's real size."""

    summary: PullSummary
    curve: PullCurve = field(repr=False)
    stages: tuple[tuple[float, Side], ...] = field(repr=False)
    """Displacement in mm and section: at the start, halfway to the peak force, at the peak force and at the end."""
