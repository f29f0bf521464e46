"""The recipe of a joint: its sheets, rivet, die and setting parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.recipe.die import DEFAULT_DIE, Die
from spr_runtime.recipe.materials.grades import find_material
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.notation import format_decimal
from spr_runtime.recipe.rivet import DEFAULT_RIVET, Rivet

SHEET_POSITIONS = ("top", "middle", "middle2", "bottom")
MAX_SHEETS = len(SHEET_POSITIONS)
MIN_SHEET_THICKNESS_MM = 0.2
MAX_SHEET_THICKNESS_MM = 8
DEFAULT_CLAMP_KN = 4.0


@cache
def get_sheet_positions(sheet_count: int) -> tuple[str, ...]:
    """Return the position names of a stack of `sheet_count` sheets, from the top down."""
    return (*SHEET_POSITIONS[: sheet_count - 1], SHEET_POSITIONS[-1])


@dataclass(frozen=True, slots=True, init=False)
class Sheet:
    """One sheet of the stack. `material` is a `Material` or the name of a built-in grade."""

    material: Material
    thickness_mm: float

    def __init__(self, material: Material | str, thickness_mm: float) -> None:
        if not isinstance(material, Material | str):
            text = f"material must be a name or a Material, not {material!r}"
            raise InputError(text, "invalid_type", name="material", value=repr(material), expected="Material")
        object.__setattr__(self, "material", find_material(material) if isinstance(material, str) else material)
        thickness_mm = require_number("thickness_mm", thickness_mm, MIN_SHEET_THICKNESS_MM, MAX_SHEET_THICKNESS_MM)
        object.__setattr__(self, "thickness_mm", thickness_mm)

    def __str__(self) -> str:
        return f"{self.material}:{format_decimal(self.thickness_mm)}"


@dataclass(frozen=True, slots=True)
class Setting:
    """Setting parameters. The gun stops at either `head_height_mm` or `force_kn`; the other is None.

    `head_height_mm` is positive if the head is above the top sheet.
    """

    head_height_mm: float | None = None
    force_kn: float | None = None
    clamp_kn: float = DEFAULT_CLAMP_KN
    adhesive: bool = False

    def __post_init__(self) -> None:
        if self.force_kn is None:
            height_mm = 0.0 if self.head_height_mm is None else self.head_height_mm
            object.__setattr__(self, "head_height_mm", require_number("head_height_mm", height_mm, -1, 2))
        elif self.head_height_mm is None:
            object.__setattr__(self, "force_kn", require_number("force_kn", self.force_kn, 5, 200))
        else:
            text = "a rivet is set to a head height or to a force: give head_height_mm or force_kn, not both"
            raise InputError(text, "head_height_and_force")
        object.__setattr__(self, "clamp_kn", require_number("clamp_kn", self.clamp_kn, 0.5, 30))
        if not isinstance(self.adhesive, bool | np.bool_):
            text = f"adhesive must be True or False, not {self.adhesive!r}"
            raise InputError(text, "invalid_type", name="adhesive", value=repr(self.adhesive), expected="bool")
        object.__setattr__(self, "adhesive", bool(self.adhesive))

    def __str__(self) -> str:
        parts = [f"head {self.head_height_mm:+.2f} mm" if self.force_kn is None else f"set to {self.force_kn:g} kN"]
        if self.clamp_kn != DEFAULT_CLAMP_KN:
            parts.append(f"clamp {self.clamp_kn:g} kN")
        if self.adhesive:
            parts.append("with adhesive")
        return ", ".join(parts)


MiddleSheets = Sheet | Sequence[Sheet] | None
DEFAULT_SETTING = Setting()


class _Omitted(Enum):
    """Sentinel for an omitted `middle`. None differs: `dataclasses.replace` passes it to remove the middle sheets."""

    MIDDLE = "omitted"


@dataclass(frozen=True, slots=True, init=False)
class Joint:
    """A recipe. `middle` is a sheet, or a list of two for a stack of four.

    The rivet is set to `head_height_mm`, by default flush, or to `force_kn`. If `sheets` or `setting` is given,
    the other arguments override its parts.
    """

    sheets: tuple[Sheet, ...]
    """From the top down."""
    rivet: Rivet
    die: Die
    setting: Setting

    def __init__(
        self,
        top: Sheet | None = None,
        bottom: Sheet | None = None,
        rivet: Rivet | str = DEFAULT_RIVET,
        die: Die | str = DEFAULT_DIE,
        head_height_mm: float | None = None,
        middle: MiddleSheets | _Omitted = _Omitted.MIDDLE,
        *,
        force_kn: float | None = None,
        clamp_kn: float | None = None,
        adhesive: bool | None = None,
        sheets: Sequence[Sheet] | None = None,
        setting: Setting = DEFAULT_SETTING,
    ) -> None:
        rivet = Rivet.parse(rivet) if isinstance(rivet, str) else rivet
        die = Die.parse(die) if isinstance(die, str) else die
        _require_type("rivet", rivet, Rivet)
        _require_type("die", die, Die)
        _require_type("setting", setting, Setting)
        object.__setattr__(self, "sheets", _build_stack(sheets, top, middle, bottom))
        object.__setattr__(self, "rivet", rivet)
        object.__setattr__(self, "die", die)
        object.__setattr__(self, "setting", _override_setting(setting, head_height_mm, force_kn, clamp_kn, adhesive))

    @property
    def top(self) -> Sheet:
        return self.sheets[0]

    @property
    def bottom(self) -> Sheet:
        return self.sheets[-1]

    @property
    def middle(self) -> Sheet | tuple[Sheet, ...] | None:
        """The sheets between top and bottom, in the constructor's form: None, a sheet, or a tuple of two."""
        middle = self.sheets[1:-1]
        return middle[0] if len(middle) == 1 else middle or None

    @property
    def sheets_by_position(self) -> dict[str, Sheet]:
        """The sheets by position name, from the top down."""
        return dict(zip(get_sheet_positions(len(self.sheets)), self.sheets, strict=True))

    @property
    def stack_mm(self) -> float:
        return sum([sheet.thickness_mm for sheet in self.sheets])

    @property
    def head_height_mm(self) -> float | None:
        """None if the rivet is set to a force."""
        return self.setting.head_height_mm

    @property
    def force_kn(self) -> float | None:
        return self.setting.force_kn

    @property
    def clamp_kn(self) -> float:
        return self.setting.clamp_kn

    @property
    def adhesive(self) -> bool:
        return self.setting.adhesive

    def with_head_height(self, head_height_mm: float | None) -> "Joint":
        """Return a copy that is set to `head_height_mm`."""
        return Joint(None, None, self.rivet, self.die, head_height_mm, sheets=self.sheets, setting=self.setting)

    def as_dict(self) -> dict[str, Any]:
        """Return the recipe in JSON types. It includes all material and tool values, so loading it needs no table."""
        recipe: dict[str, Any] = {position: asdict(sheet) for position, sheet in self.sheets_by_position.items()}
        for key, tool in (("rivet", self.rivet), ("die", self.die)):
            recipe[key] = str(tool)
            if tool.name or tool.outline:
                recipe[f"{key}_definition"] = tool.as_dict()
        return recipe | asdict(self.setting)

    @staticmethod
    def from_dict(recipe: Mapping[str, Any]) -> "Joint":
        """Return the joint that `as_dict` serialized."""
        try:
            positions = [
                position for position in SHEET_POSITIONS if position in recipe or position in ("top", "bottom")
            ]
            records = [recipe[position] for position in positions]
            sheets = [Sheet(Material(**record["material"]), record["thickness_mm"]) for record in records]
            rivet = Rivet.from_dict(recipe["rivet_definition"]) if "rivet_definition" in recipe else recipe["rivet"]
            die = Die.from_dict(recipe["die_definition"]) if "die_definition" in recipe else recipe["die"]
            optional_values = {field.name: recipe[field.name] for field in fields(Setting)[1:] if field.name in recipe}
            setting = Setting(recipe["head_height_mm"], **optional_values)
        except (KeyError, TypeError) as error:
            raise InputError(f"invalid joint record: {error!r}", "invalid_joint_record", detail=repr(error)) from error
        return Joint(sheets=sheets, rivet=rivet, die=die, setting=setting)

    def __str__(self) -> str:
        stack = " on ".join(map(str, self.sheets))
        return f"{stack}, rivet {self.rivet}, die {self.die}, {self.setting}"


def _require_type(name: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        text = f"{name} must be a {expected.__name__}, not {value!r}"
        raise InputError(text, "invalid_type", name=name, value=repr(value), expected=expected.__name__)


def _build_stack(
    sheets: Sequence[Sheet] | None, top: Sheet | None, middle: MiddleSheets | _Omitted, bottom: Sheet | None
) -> tuple[Sheet, ...]:
    if sheets is not None and (not isinstance(sheets, list | tuple) or len(sheets) < 2):
        text = f"sheets must be a list of two sheets or more, not {sheets!r}"
        raise InputError(text, "invalid_sheet_list", value=repr(sheets))
    stack: list[Any] = list(sheets or (None, None))
    if top is not None:
        stack[0] = top
    if bottom is not None:
        stack[-1] = bottom
    if middle is None:
        stack[1:-1] = []
    elif middle is not _Omitted.MIDDLE:
        stack[1:-1] = middle if isinstance(middle, list | tuple) else [middle]
    if len(stack) > MAX_SHEETS:
        text = f"a stack has at most {MAX_SHEETS} sheets, not {len(stack)}"
        raise InputError(text, "too_many_sheets", sheet_count=len(stack), max_sheets=MAX_SHEETS)
    for position, sheet in zip(get_sheet_positions(len(stack)), stack, strict=True):
        _require_type(position, sheet, Sheet)
    return tuple(stack)


def _override_setting(
    setting: Setting,
    head_height_mm: float | None,
    force_kn: float | None,
    clamp_kn: float | None,
    adhesive: bool | None,
) -> Setting:
    changes: dict[str, Any] = {}
    if head_height_mm is not None or force_kn is not None:  # setting one clears the other
        changes = {"head_height_mm": head_height_mm, "force_kn": force_kn}
    if clamp_kn is not None:
        changes["clamp_kn"] = clamp_kn
    if adhesive is not None:
        changes["adhesive"] = adhesive
    return replace(setting, **changes) if changes else setting
