"""The result of measuring a section."""

from dataclasses import dataclass

from spr_runtime.outcome import Interval, Outcome
from spr_runtime.quantities import MEASURES, Geometry

Point = tuple[float, float]
Span = tuple[Point, Point]


class EndPoints(dict[str, Span]):
    """The two points (r, z), in mm, between which each length is taken. As an attribute, a missing one is None."""

    def __getattr__(self, name: str) -> Span | None:
        if name not in MEASURES:
            raise AttributeError(name)
        return self.get(name)


@dataclass(frozen=True, slots=True)
class SideMeasurement:
    """The values of one side. Its cavity is the area on this side of the axis alone."""

    geometry: Geometry
    defects: tuple[str, ...]
    ends: EndPoints


@dataclass(frozen=True, slots=True)
class Measurement(Outcome):
    """The joint's measures and defects, and those of its sides: (left, right), or one for an axisymmetric joint."""

    sides: tuple[SideMeasurement, ...]

    def get_range(self, name: str) -> Interval | None:
        """Return the range over both sides, since a plant judges the worse one."""
        if name not in MEASURES:
            return Outcome.get_range(self, name)
        values = [getattr(side.geometry, name) for side in self.sides]
        return None if None in values or not values else (min(values), max(values))
