"""The scatter of a process: a standard deviation for each of its sources, and the inputs that each source changes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from spr_runtime.errors import InputError, Reason
from spr_runtime.model.features import BEYOND_STACK, HEAD, STACK, get_metal_name
from spr_runtime.model.noises import NOISES
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.tolerances import (
    SHEET_PROPERTY_UNITS,
    STRENGTH,
    THICKNESS,
    Amount,
    SheetAmounts,
    SheetTarget,
    ToleranceSpec,
    describe_unused_amounts,
    find_sheet_amount,
    list_spec_texts,
    parse_sheet_target,
    parse_tolerances,
    split_sheet_property,
)

HARDNESS = "hardness"
FRICTION = "friction"
HEAD_HEIGHT = "head_height"
FRICTION_NOISES = ("rivet_friction", "sheet_friction", "tool_friction")
DEVIATIONS_PER_TOLERANCE = 3

DEFAULT_DEVIATIONS = {
    THICKNESS: Amount(100 * NOISES["bottom_thickness"].deviation, "%"),
    STRENGTH: Amount(100 * NOISES["bottom_strength"].deviation, "%"),
    HARDNESS: Amount(100 * NOISES["rivet_hardness"].deviation, "%"),
    FRICTION: Amount(100 * NOISES["rivet_friction"].deviation, "%"),
    HEAD_HEIGHT: Amount(NOISES[HEAD].deviation, "mm"),
}
"""The scatter with which the corpus was simulated. It is an assumption."""
ALLOWED_UNITS = {
    **{name: ("%", unit) for name, unit in SHEET_PROPERTY_UNITS.items()},
    HARDNESS: ("%", "HV"),
    FRICTION: ("%",),
    HEAD_HEIGHT: ("mm",),
}
MAX_RELATIVE_DEVIATION = 0.1
MAX_FRICTION_DEVIATION = 0.25  # three deviations then stay within the trained frictions
MAX_HEAD_DEVIATION_MM = 0.2

_EXAMPLES = "thickness=2%, bottom.strength=10MPa, hardness=10HV, friction=10% or head_height=0.05mm"


class Source(NamedTuple):
    """An independent, normally distributed input of one joint."""

    name: str
    """Such as "top_thickness". The three frictions share one name."""
    changes: Mapping[str, float]
    """The change of each of the model's features or noises per standard deviation."""


@dataclass(frozen=True)
class Scatter:
    """Standard deviations by the keys of DEFAULT_DEVIATIONS. Each has an entry for the target "", its first."""

    deviations: Mapping[str, SheetAmounts] = field(hash=False)

    @staticmethod
    def parse(spec: ToleranceSpec = (), tolerance: ToleranceSpec = (), catalogue: Catalogue | None = None) -> "Scatter":
        """A sheet's `tolerance` counts as DEVIATIONS_PER_TOLERANCE standard deviations."""
        stated: dict[str, dict[SheetTarget, Amount]] = {name: {} for name in DEFAULT_DEVIATIONS}
        stated |= {
            name: {target: Amount(amount / DEVIATIONS_PER_TOLERANCE, unit) for target, (amount, unit) in values.items()}
            for name, values in parse_tolerances(tolerance, catalogue).items()
        }
        for text in list_spec_texts(spec, "scatter", _EXAMPLES):
            sheet_name, name, deviation = _parse_entry(text)
            target = parse_sheet_target(sheet_name, catalogue, "scatter")
            if target in stated[name]:
                subject = f"{target} {name}".strip()
                message = f"the scatter of {subject} is given twice, as a scatter or as a tolerance"
                raise InputError(message, "duplicate_scatter", subject=subject)
            stated[name][target] = deviation
        return Scatter({name: {"": default, **stated[name]} for name, default in DEFAULT_DEVIATIONS.items()})

    def to_strings(self) -> list[str]:
        """Return the inverse of `parse`."""
        return [
            f"{target}.{name}={deviation}".removeprefix(".")
            for name, by_target in self.deviations.items()
            for target, deviation in by_target.items()
        ]

    def describe_unused(self, joints: Iterable[Joint]) -> list[Reason]:
        return describe_unused_amounts("scatter", self.deviations.values(), joints)

    def list_sources(self, joint: Joint) -> list[Source]:
        """Raise `InputError` if a deviation is too large for `joint`. A joint set to a force has no HEAD_HEIGHT."""
        sources = list(self._iter_sheet_sources(joint))
        hardness_hv = _convert_deviation(HARDNESS, self.deviations[HARDNESS][""], joint.rivet.hardness_hv)
        sources.append(Source("rivet_hardness", {"rivet_hardness_hv": hardness_hv}))
        friction = _convert_deviation(FRICTION, self.deviations[FRICTION][""], 1.0, MAX_FRICTION_DEVIATION)
        sources += [Source(FRICTION, {name: friction / NOISES[name].deviation}) for name in FRICTION_NOISES]
        if joint.force_kn is None:
            height_mm = _convert_deviation(HEAD_HEIGHT, self.deviations[HEAD_HEIGHT][""], 1.0, MAX_HEAD_DEVIATION_MM)
            sources.append(Source(HEAD_HEIGHT, {HEAD: height_mm}))
        return sources

    def _iter_sheet_sources(self, joint: Joint) -> Iterator[Source]:
        for position, sheet in joint.sheets_by_position.items():
            material = sheet.material
            prefixes = (position, f"{position}_{get_metal_name(material)}")
            for name, feature, nominal in (
                (THICKNESS, "thickness_mm", sheet.thickness_mm),
                (STRENGTH, "uts_mpa", material.uts_mpa),
            ):
                deviation = find_sheet_amount(self.deviations[name], position, material)
                assert deviation
                change = _convert_deviation(f"{position} {name}", deviation, nominal)
                totals = {STACK: change, BEYOND_STACK: -change} if name == THICKNESS else {}
                yield Source(f"{position}_{name}", {f"{prefix}_{feature}": change for prefix in prefixes} | totals)


def _parse_entry(text: str) -> tuple[str, str, Amount]:
    """Return the sheet's name, which may be empty, the key of DEFAULT_DEVIATIONS, and the deviation."""
    subject, _, amount_text = text.rpartition("=")
    sheet_name, name = split_sheet_property(subject)
    if name is None:
        sheet_name = ""
        name = "_".join(subject.lower().replace("-", " ").split()).removesuffix("_mm")
    deviation = Amount.parse(amount_text)
    if name not in ALLOWED_UNITS or deviation is None:
        raise InputError(
            f"scatter is {text!r}; expected a name and a standard deviation with its unit, such as {_EXAMPLES}",
            "invalid_scatter",
            scatter=text,
        )
    if deviation.amount and deviation.unit not in ALLOWED_UNITS[name]:
        message = f"scatter is {text!r}; expected {name} in {' or '.join(ALLOWED_UNITS[name])}"
        raise InputError(message, "invalid_scatter", scatter=text)
    return sheet_name, name, deviation


def _convert_deviation(
    subject: str, deviation: Amount, nominal: float, max_fraction: float = MAX_RELATIVE_DEVIATION
) -> float:
    """Return `deviation` in the unit of `nominal`."""
    maximum = Amount(max_fraction * (100 if deviation.unit == "%" else nominal), deviation.unit)
    if deviation.amount > maximum.amount + 1e-9:
        raise InputError(
            f"the standard deviation of {subject} is {deviation}; expected at most {maximum}",
            "scatter_too_large",
            subject=subject,
            deviation=str(deviation),
            maximum=str(maximum),
        )
    return deviation.to_absolute(nominal)
