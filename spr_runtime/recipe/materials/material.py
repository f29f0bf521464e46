"""Mechanical properties of a sheet metal."""

import math
import re
from dataclasses import dataclass, replace

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError

STEEL_MODULUS_THRESHOLD_GPA = 150.0
TYPICAL_YIELD_RATIO = 0.68
MAX_UTS_MPA = 3000
TYPICAL_SOURCE = "typical values, not a certificate"
"""The `source` of the built-in materials."""
MIN_FRACTURE_STRAIN = 0.05
CASTING_NAME = re.compile(
    r"cast|gu(ss|ß)|hpdc|aural|silafont|magsimal"  # a process or a trade name
    r"|al[ -]?(si[ -]?([5-9]|1\d)|mg[3-9](si|fe))"  # a composition
    r"|(?<!\d)4[2-8]\d00(?!\d)|\b(adc ?\d|ac4c|c611|aa?3[5-8]\d(?!\d))",  # an alloy number
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Material:
    """A sheet metal. If `yield_mpa` or `fracture_strain` is None, it is estimated from the strength."""

    modulus_gpa: float
    poisson: float
    uts_mpa: float
    yield_mpa: float | None = None
    name: str = ""
    source: str = ""
    fracture_strain: float | None = None
    """The true strain at fracture in a tensile test: -ln(1 - reduction of area)."""

    def __post_init__(self) -> None:
        for field, low, high in (("modulus_gpa", 10, 500), ("poisson", 0.1, 0.45), ("uts_mpa", 30, MAX_UTS_MPA)):
            object.__setattr__(self, field, require_number(field, getattr(self, field), low, high))
        if self.yield_mpa is not None:
            object.__setattr__(self, "yield_mpa", require_number("yield_mpa", self.yield_mpa, 10, 3000))
            if self.yield_mpa > self.uts_mpa:
                text = f"yield_mpa ({self.yield_mpa:g}) cannot exceed uts_mpa ({self.uts_mpa:g})"
                raise InputError(text, "yield_exceeds_uts", yield_mpa=self.yield_mpa, uts_mpa=self.uts_mpa)
        if self.fracture_strain is not None:
            strain = require_number("fracture_strain", self.fracture_strain, MIN_FRACTURE_STRAIN, 3)
            object.__setattr__(self, "fracture_strain", strain)

    @property
    def ductility(self) -> float:
        """The fracture strain, given or estimated. A casting gets the lowest, as its strength does not show it."""
        if self.fracture_strain is not None:
            return self.fracture_strain
        if self.is_casting:
            return MIN_FRACTURE_STRAIN
        if self.is_steel:
            return min(2.0, 0.95 * math.pow(615 / self.uts_mpa, 0.8))
        # Ageing reduces an alloy's ductility, and raises its yield strength far more than its tensile strength.
        yield_mpa = self.yield_ratio * self.uts_mpa
        return min(1.2, 0.85 * math.pow(105 / yield_mpa, 0.85))

    @property
    def yield_ratio(self) -> float:
        """Yield strength divided by tensile strength, or TYPICAL_YIELD_RATIO if `yield_mpa` is None."""
        return TYPICAL_YIELD_RATIO if self.yield_mpa is None else self.yield_mpa / self.uts_mpa

    @property
    def is_steel(self) -> bool:
        return self.modulus_gpa > STEEL_MODULUS_THRESHOLD_GPA

    @property
    def is_casting(self) -> bool:
        """Whether the name is that of a light alloy casting."""
        return not self.is_steel and CASTING_NAME.search(self.name) is not None

    def with_strength(self, uts_mpa: float) -> "Material":
        """Return a batch of this grade with the tensile strength `uts_mpa`, and the same yield ratio."""
        return replace(self, uts_mpa=uts_mpa, yield_mpa=self.yield_mpa and self.yield_ratio * uts_mpa)

    def __str__(self) -> str:
        return self.name or f"{self.uts_mpa:g} MPa {'steel' if self.is_steel else 'alloy'}"
