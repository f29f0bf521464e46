"""Tolerances of the sheets' thickness and strength, and the corner cases that they define."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

from spr_runtime.errors import InputError, Reason
from spr_runtime.model.features import STACK, get_metal_name
from spr_runtime.model.input_domain import RANGE_TOLERANCE, Ranges
from spr_runtime.recipe import notation
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import MAX_SHEET_THICKNESS_MM, MIN_SHEET_THICKNESS_MM, SHEET_POSITIONS, Joint, Sheet
from spr_runtime.recipe.materials.cracking import strip_name
from spr_runtime.recipe.materials.material import MAX_UTS_MPA, Material

THICKNESS = "thickness"
STRENGTH = "strength"
SHEET_PROPERTY_UNITS = {THICKNESS: "mm", STRENGTH: "MPa"}
MAX_AMOUNTS = {"%": 30.0, "mm": 1.0, "MPa": 300.0}
MIN_STRENGTH_FRACTION = 0.5  # of the nominal strength; a tolerance in MPa that suits steel may exceed a soft alloy's
LOW = -1
HIGH = 1
MAIN_CORNERS = ((LOW, LOW), (HIGH, HIGH), (HIGH, LOW), (LOW, HIGH))
"""For the upper sheets and for the bottom sheet, in the order in which they are screened."""

_UNITS = {unit.lower(): unit for unit in ("%", "mm", "MPa", "HV")}
_AMOUNT_PATTERN = re.compile(
    rf"\N{{PLUS-MINUS SIGN}}?\s*{notation.NUMBER_PATTERN}\s*({'|'.join(_UNITS)})?", re.IGNORECASE
)
_SHEET_PROPERTY_PATTERN = re.compile(rf"(?:(.*?)[\s.:_-]+)?({THICKNESS}|{STRENGTH})", re.IGNORECASE)

SheetTarget = str | Material
"""A sheet position, a material, or "" for all sheets."""
ToleranceSpec = str | Iterable[str]
"""Such as "5%", or ["0.1mm", "bottom=8%", "AlSi10MnMg-T7=0.3mm", "strength=10%", "top.strength=50MPa"]."""


class Amount(NamedTuple):
    """A deviation from a nominal value, in its unit or in percent."""

    amount: float
    unit: str

    @staticmethod
    def parse(text: str) -> "Amount | None":
        """Return None unless `text` is a number with a unit, or zero."""
        match = _AMOUNT_PATTERN.fullmatch(text.strip())
        if match is None or (match[2] is None and notation.parse_decimal(match[1])):
            return None
        return Amount(notation.parse_decimal(match[1]), _UNITS[(match[2] or "%").lower()])

    def to_absolute(self, nominal: float) -> float:
        return nominal * self.amount / 100 if self.unit == "%" else self.amount

    def __str__(self) -> str:
        return f"{self.amount:g}{self.unit}"


DEFAULT_TOLERANCE = Amount(5.0, "%")
NO_TOLERANCE = Amount(0.0, "%")

SheetAmounts = Mapping[SheetTarget, Amount]


def find_sheet_amount(amounts: SheetAmounts, position: str, material: Material) -> Amount | None:
    """Return the amount for a sheet's material, or else that for its position, or else that for all sheets."""
    # A grade has many spellings, so a material with another name and the same values matches too.
    aliases = [key for key in amounts if isinstance(key, Material) and strip_name(key) == strip_name(material)]
    targets: list[SheetTarget] = [material, *aliases, position, ""]
    return next((amounts[target] for target in targets if target in amounts), None)


def describe_unused_amounts(kind: str, amounts: Iterable[SheetAmounts], joints: Iterable[Joint]) -> list[Reason]:
    """Return a caveat for each position or material in `amounts` that no sheet of `joints` has."""
    sheets = {(position, sheet.material) for joint in joints for position, sheet in joint.sheets_by_position.items()}
    unused = [
        str(target)
        for by_target in amounts
        for target, amount in by_target.items()
        if target and not any(find_sheet_amount({target: amount}, *sheet) for sheet in sheets)
    ]
    return [
        Reason(
            f"unused_{kind}", f"The {kind} for {name} was not applied, because no sheet matches it.", {"target": name}
        )
        for name in dict.fromkeys(unused)
    ]


def list_spec_texts(spec: ToleranceSpec, kind: str, example: str) -> list[str]:
    """Return the entries of `spec`. `kind` is "tolerance" or "scatter"."""
    texts: list[Any] = list(spec) if isinstance(spec, Iterable) and not isinstance(spec, str | Mapping) else [spec]
    for text in texts:
        if not isinstance(text, str):
            message = f"{kind} is {text!r}; expected text with its unit, such as {example}"
            raise InputError(message, f"invalid_{kind}", **{kind: repr(text)})
    return texts


def split_sheet_property(name: str) -> tuple[str, str | None]:
    """Split a name such as "bottom.strength" into the sheet and the property. The property is None if it has none."""
    match = _SHEET_PROPERTY_PATTERN.fullmatch(name.strip())
    return (match[1] or "", match[2].lower()) if match else (name.strip(), None)


def parse_sheet_target(name: str, catalogue: Catalogue | None, kind: str) -> SheetTarget:
    if not name or name.lower() in SHEET_POSITIONS:
        return name.lower()
    try:
        return (catalogue or Catalogue()).get_material(name)
    except InputError as error:
        raise error.with_context(f"a {kind} applies to {', '.join(SHEET_POSITIONS)} or a material") from error


def parse_tolerances(spec: ToleranceSpec, catalogue: Catalogue | None) -> dict[str, dict[SheetTarget, Amount]]:
    """Return the tolerances that `spec` states, for THICKNESS and for STRENGTH."""
    parsed: dict[str, dict[SheetTarget, Amount]] = {THICKNESS: {}, STRENGTH: {}}
    for text in list_spec_texts(spec, "tolerance", '"5%" or "bottom=0.3mm"'):
        name, _, amount_text = text.rpartition("=")
        sheet_name, sheet_property = split_sheet_property(name)
        target = parse_sheet_target(sheet_name, catalogue, "tolerance")
        sheet_property, tolerance = _parse_tolerance(amount_text, sheet_property)
        if target in parsed[sheet_property]:
            raise InputError(
                f"the {sheet_property} tolerance of {target or 'all sheets'} is given twice",
                "duplicate_tolerance",
                target=str(target),
            )
        parsed[sheet_property][target] = tolerance
    return parsed


def _parse_tolerance(text: str, sheet_property: str | None) -> tuple[str, Amount]:
    """Return the property, which the unit implies if `sheet_property` is None, and the tolerance."""
    tolerance = Amount.parse(text)
    is_stress = tolerance and tolerance.unit == SHEET_PROPERTY_UNITS[STRENGTH]
    sheet_property = sheet_property or (STRENGTH if is_stress else THICKNESS)
    if tolerance is None or tolerance.unit not in ("%", SHEET_PROPERTY_UNITS[sheet_property]):
        examples = "5%, 0.1mm or bottom=0.3mm" if sheet_property == THICKNESS else "strength=10% or top.strength=50MPa"
        raise InputError(
            f"tolerance is {text!r}; expected a number with its unit, such as {examples}",
            "invalid_tolerance",
            tolerance=text,
        )
    maximum = Amount(MAX_AMOUNTS[tolerance.unit], tolerance.unit)
    if tolerance.amount > maximum.amount:
        raise InputError(
            f"tolerance is {tolerance}; expected at most {maximum}",
            "tolerance_too_large",
            tolerance=str(tolerance),
            maximum=str(maximum),
        )
    return sheet_property, tolerance


@dataclass(frozen=True)
class Tolerances:
    """Deviations to either side of the nominal values. `thickness` has an entry for all sheets, which is its first."""

    thickness: SheetAmounts = field(default_factory=lambda: {"": DEFAULT_TOLERANCE}, hash=False)
    strength: SheetAmounts = field(default_factory=dict, hash=False)

    @staticmethod
    def parse(spec: ToleranceSpec, catalogue: Catalogue | None = None) -> "Tolerances":
        parsed = parse_tolerances(spec, catalogue)
        return Tolerances({"": DEFAULT_TOLERANCE, **parsed[THICKNESS]}, parsed[STRENGTH])

    def to_strings(self) -> list[str]:
        """Return the inverse of `parse`."""
        return [
            *(f"{target}={amount}".removeprefix("=") for target, amount in self.thickness.items()),
            *(f"{target}.{STRENGTH}={amount}".removeprefix(".") for target, amount in self.strength.items()),
        ]

    @property
    def varies_thickness(self) -> bool:
        return any(tolerance.amount for tolerance in self.thickness.values())

    @property
    def varies_strength(self) -> bool:
        return any(tolerance.amount for tolerance in self.strength.values())

    @property
    def max_main_corner_count(self) -> int:
        return len(MAIN_CORNERS) * (len(MAIN_CORNERS) if self.varies_strength else 1)

    def list_corners(self, joint: Joint) -> list[Joint]:
        """Return the joint with each sheet at either end of its tolerances, in every combination. There may be none."""
        return self._build_corners(joint, list(product((LOW, HIGH), repeat=len(joint.sheets))))

    def list_main_corners(self, joint: Joint) -> list[Joint]:
        """Return the corners in which the sheets above the bottom sheet all deviate in the same direction."""
        upper_count = len(joint.sheets) - 1
        return self._build_corners(joint, [(*[upper] * upper_count, bottom) for upper, bottom in MAIN_CORNERS])

    def _build_corners(self, joint: Joint, corner_signs: Sequence[tuple[int, ...]]) -> list[Joint]:
        """Combine each of `corner_signs` for the thicknesses with each for the strengths."""
        stacks = [
            tuple(map(self._offset_sheet, joint.sheets_by_position, joint.sheets, thickness_signs, strength_signs))
            for strength_signs in (corner_signs if self.varies_strength else corner_signs[:1])
            for thickness_signs in corner_signs
        ]
        distinct = [sheets for sheets in dict.fromkeys(stacks) if sheets != joint.sheets]
        return [Joint(sheets=sheets, rivet=joint.rivet, die=joint.die, setting=joint.setting) for sheets in distinct]

    def _offset_sheet(self, position: str, sheet: Sheet, thickness_sign: int, strength_sign: int) -> Sheet:
        material = sheet.material
        tolerance = find_sheet_amount(self.thickness, position, material) or NO_TOLERANCE
        thickness_mm = round(sheet.thickness_mm + thickness_sign * tolerance.to_absolute(sheet.thickness_mm), 9)
        tolerance = find_sheet_amount(self.strength, position, material) or NO_TOLERANCE
        if tolerance.amount:
            uts_mpa = round(material.uts_mpa + strength_sign * tolerance.to_absolute(material.uts_mpa), 6)
            material = _change_strength(material, uts_mpa)
        return _build_sheet(material, thickness_mm)


def _change_strength(material: Material, uts_mpa: float) -> Material:
    return material.with_strength(min(max(uts_mpa, MIN_STRENGTH_FRACTION * material.uts_mpa), MAX_UTS_MPA))


def _build_sheet(material: Material, thickness_mm: float) -> Sheet:
    return Sheet(material, min(max(thickness_mm, MIN_SHEET_THICKNESS_MM), MAX_SHEET_THICKNESS_MM))


def clip_corner(corner: Joint, nominal: Joint, ranges: Ranges) -> Joint:
    """Return `corner` with its sheets moved towards `nominal` until they are within the model's `ranges`.

    No choice of tools brings such a corner into range, so the stack is checked up to the end of the range, and the rest
    is only extrapolated. There is no such allowance for a rivet whose shank or length takes a corner out of range,
    since another rivet may not. `corner` itself is returned if it needs no clipping.
    """
    scale = corner.rivet.scale
    thicknesses_mm = []
    materials = []
    for (position, sheet), nominal_sheet in zip(corner.sheets_by_position.items(), nominal.sheets, strict=True):
        name = _get_range_name(position, sheet.material, "thickness_mm", ranges)
        thicknesses_mm.append(_clip_length(sheet.thickness_mm, name, ranges, scale))
        materials.append(_clip_strength(position, sheet.material, nominal_sheet.material, ranges))
    stack_mm = sum(thicknesses_mm)
    excess_mm = stack_mm - _clip_length(stack_mm, STACK, ranges, scale)
    if excess_mm:
        thicknesses_mm = _remove_excess(excess_mm, thicknesses_mm, [sheet.thickness_mm for sheet in nominal.sheets])
    sheets = tuple(map(Sheet, materials, thicknesses_mm))
    return corner if sheets == corner.sheets else replace(corner, sheets=sheets)


def reflect_corner(corner: Joint, clipped: Joint) -> Joint:
    """Return the joint whose sheets are as far inside those of `clipped` as those of `corner` are outside them."""
    sheets = []
    for outer, sheet in zip(corner.sheets, clipped.sheets, strict=True):
        material = sheet.material
        if material != outer.material:
            material = _change_strength(material, 2 * material.uts_mpa - outer.material.uts_mpa)
        sheets.append(_build_sheet(material, round(2 * sheet.thickness_mm - outer.thickness_mm, 6)))
    return replace(clipped, sheets=tuple(sheets))


def _get_range_name(position: str, material: Material, quantity: str, ranges: Ranges) -> str:
    metal_specific_name = f"{position}_{get_metal_name(material)}_{quantity}"
    return metal_specific_name if metal_specific_name in ranges else f"{position}_{quantity}"


def _clip_strength(position: str, material: Material, nominal: Material, ranges: Ranges) -> Material:
    if material.uts_mpa == nominal.uts_mpa:
        return material
    low, high = ranges.get(_get_range_name(position, material, "uts_mpa", ranges), (0.0, math.inf))
    return material if low <= material.uts_mpa <= high else nominal.with_strength(min(max(material.uts_mpa, low), high))


def _clip_length(length_mm: float, name: str, ranges: Ranges, scale: float) -> float:
    """Clip to the union of the range for the rivet's shank and the range for the reference shank."""
    low, high = ranges.get(name, (0.0, math.inf))
    low *= min(scale, 1.0)
    high *= max(scale, 1.0)
    return (
        length_mm
        if low - RANGE_TOLERANCE <= length_mm <= high + RANGE_TOLERANCE
        else round(min(max(length_mm, low), high), 6)
    )


def _remove_excess(excess_mm: float, thicknesses_mm: Sequence[float], nominal_mm: Sequence[float]) -> list[float]:
    """Shrink the deviations that cause `excess_mm`, all by the same fraction. It is negative for too thin a stack."""
    deviations_mm = [actual - nominal for actual, nominal in zip(thicknesses_mm, nominal_mm, strict=True)]
    causes_mm = [deviation if deviation * excess_mm > 0 else 0.0 for deviation in deviations_mm]
    fraction = excess_mm / sum(causes_mm) if any(causes_mm) else 0.0
    return [round(actual - fraction * cause, 6) for actual, cause in zip(thicknesses_mm, causes_mm, strict=True)]
