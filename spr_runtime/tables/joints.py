"""Reading of a table of joints."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from spr_runtime.errors import InputError, Reason
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.die import DEFAULT_DIE, Die
from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, SHEET_POSITIONS, Joint, Setting, Sheet
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import DEFAULT_RIVET, Rivet
from spr_runtime.tables.cells import Cell, is_missing, normalize_cell, parse_cell_number
from spr_runtime.tables.columns import (
    ID_COLUMN,
    INPUT_HEAD_HEIGHT,
    LIMIT_COLUMNS,
    MIDDLE_COLUMNS,
    SETTING_COLUMNS,
    STACK_COLUMNS,
    TOOLING_COLUMNS,
    TOTAL_COLUMNS,
    Column,
    resolve_columns,
)
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.limit_columns import parse_row_limits, resolve_limit_columns
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.source import Source
from spr_runtime.tables.table import Header, Row
from spr_runtime.tables.unknown_columns import ADHESIVE_PRODUCTS, JointColumnCheck
from spr_runtime.text_values import MISSING_MARKERS

DEFAULTS = {
    "rivet": DEFAULT_RIVET,
    "die": DEFAULT_DIE,
    "head_height_mm": "0",
    "clamp_kn": f"{DEFAULT_CLAMP_KN:g}",
    "adhesive": "no",
}
MAX_STACK_MISMATCH_MM = 0.55  # more than tolerances and adhesive add, and less than the thinnest sheet of a car body
_RECIPE_VALUE = re.compile(r"[1-9]|^yes$", re.IGNORECASE)  # the next heading in a row of groups does not match

_YES = frozenset(("yes", "y", "true", "1", "1.0", "x", "with", "bonded", "glued", "adhesive", "ja", "wahr", "oui", "✓"))
_NO = MISSING_MARKERS | {"no", "n", "false", "0", "0.0", "without", "dry", "nein", "falsch", "ohne", "non"}
_NO_ADHESIVE = re.compile(r"(no|not|without|w/o|un)[ -]?(adhesive|glue|glued|bond|bonded)")
_PRODUCT_NAME = re.compile(r"(?=.*[a-z]{2})(?=.*\d{3})\w[\w ./®+-]*")
_NEGATION = r"no|not|non|none|false|without|w/o|dry|removed|nein|nicht|ohne|kein\w*|entf\w+|sans"
_NEGATION_OR_CONDITION = re.compile(rf"\?|\b({_NEGATION}|or|if|opt\w*|maybe|tb[acd]|see|was|until|from)\b")


@dataclass(frozen=True, slots=True)
class JointRow(Row):
    """A row of a table of joints. It has either a `joint`, or the `reason` why it is invalid."""

    id: str
    joint: Joint | None
    reason: Reason | None
    defaults: tuple[str, ...] = ()
    """The keys of DEFAULTS that the row does not specify."""
    limits: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The row's own limits by name, for `override_limits`."""

    @property
    def error(self) -> str | None:
        """The text of `reason`."""
        return self.reason.text if self.reason else None


def read_joints(
    path: Source,
    materials: Mapping[str, Material] | Catalogue | None = None,
    *,
    tooling: bool = True,
    rivets: Mapping[str, Rivet] | None = None,
    dies: Mapping[str, Die] | None = None,
    columns: ColumnMap | None = None,
    encoding: str | None = None,
    understood: Iterable[Column | str] = (),
    measured: bool = False,
) -> list[JointRow]:
    """Return the rows of a CSV or XLSX table of joints. An invalid row has an error; an invalid table raises one.

    `materials`, `rivets` and `dies` take precedence over the built-in ones, and a `Catalogue` may replace all three.
    Without `tooling`, the columns rivet and die are not read. `columns` maps a heading to a column name, or to None to
    pass it through. `encoding` is that of a CSV file, and is detected if it is None. `understood` lists further columns
    that the caller reads from the rows. With `measured`, a row may have both a head height and a force; the force is
    then a measurement, and not the setting.
    """
    catalogue = _build_catalogue(materials, rivets, dies)
    optional_recipe = (*MIDDLE_COLUMNS, *(TOOLING_COLUMNS if tooling else ()), *SETTING_COLUMNS)
    caller_columns = resolve_columns(understood)
    optional = (*optional_recipe, ID_COLUMN, *caller_columns, *TOTAL_COLUMNS, *LIMIT_COLUMNS)
    check_column = JointColumnCheck(catalogue, tooling)
    rows = read_table(path, STACK_COLUMNS, optional, columns=columns, encoding=encoding, check_column=check_column)
    _check_preamble(rows[0].header, (*optional_recipe, *LIMIT_COLUMNS))
    outcome_names = [column.name for column in caller_columns]
    limit_columns = resolve_limit_columns(rows[0].header, outcome_names, measured, list((columns or {}).values()))
    parser = _RowParser(rows[0].header, catalogue, tooling, measured, limit_columns)
    return [parser.parse_row(row) for row in rows]


def get_head_height_column(header: Header) -> str:
    """Return the name of the column that holds the recipe's head height."""
    return INPUT_HEAD_HEIGHT if INPUT_HEAD_HEIGHT in header.column_indices else "head_height_mm"


def _check_preamble(header: Header, columns: Sequence[Column]) -> None:
    """Reject a line such as "Rivet: C5.3x6.0H4" above the header, whose value a default would silently replace."""
    present_names = {*header.column_indices, INPUT_HEAD_HEIGHT}
    absent_columns = [column for column in columns if column.name not in present_names]
    for line in header.preamble:
        parts = [part.strip() for cell in line.cells for part in re.split("[:=]", normalize_cell(cell))]
        texts = list(filter(None, parts))
        for heading, value in pairwise(texts):
            names = [column.name for column in absent_columns if column.matches(parse_heading(heading))]
            if names and not texts[0].startswith("#") and _RECIPE_VALUE.search(value):
                raise InputError(
                    f"{header.source}: line {line.number} gives {names[0]} above the header, where it would be "
                    "ignored; give it in a column, or start the line with # to make it a comment",
                    "recipe_above_header",
                    source=header.source,
                    line=line.number,
                    column=names[0],
                )


def _build_catalogue(
    materials: Mapping[str, Material] | Catalogue | None,
    rivets: Mapping[str, Rivet] | None,
    dies: Mapping[str, Die] | None,
) -> Catalogue:
    if not isinstance(materials, Catalogue):
        return Catalogue(materials, rivets, dies)
    if rivets is None and dies is None:
        return materials
    raise InputError("give a catalogue, or materials, rivets and dies, not both", "conflicting_catalogues")


class _RowParser:
    def __init__(
        self, header: Header, catalogue: Catalogue, tooling: bool, measured: bool, limit_columns: Mapping[str, str]
    ) -> None:
        self._limit_columns = limit_columns
        self._header = header
        self._catalogue = catalogue
        self._tooling = tooling
        self._measured = measured
        self._head_height_column = get_head_height_column(header)
        self._positions = [
            position
            for position in SHEET_POSITIONS
            if {f"{position}_material", f"{position}_mm"} & header.column_indices.keys()
        ]
        self._optional_positions = _list_optional_positions(header)
        self._material_cache: dict[str, Material | InputError] = {}

    def parse_row(self, row: Row) -> JointRow:
        fields = (row.header, row.line, row.cells, row.parse_reason, row.text("id") or str(row.line))
        try:
            joint = self._parse_joint(row)
            limits = parse_row_limits(row, self._limit_columns)
        except InputError as error:
            return JointRow(*fields, None, error.reason)
        return JointRow(*fields, joint, None, self._list_defaults(row, joint), limits)

    def _parse_joint(self, row: Row) -> Joint:
        row.check_alignment()
        sheets = self._parse_sheets(row)
        rivet = self._catalogue.get_rivet(self._get_tool_name(row, "rivet"))
        die = self._catalogue.get_die(self._get_tool_name(row, "die"))
        joint = Joint(sheets=sheets, rivet=rivet, die=die, setting=self._parse_setting(row))
        _check_totals(row, joint)
        return joint

    def _parse_sheets(self, row: Row) -> list[Sheet]:
        positions = [
            position
            for position in self._positions
            if position not in self._optional_positions or _has_sheet(row, position)
        ]
        if len(positions) < 2:
            raise InputError("the row gives only one sheet", "too_few_sheets", sheet_count=len(positions))
        return [self._parse_sheet(row, position) for position in positions]

    def _parse_sheet(self, row: Row, position: str) -> Sheet:
        name = normalize_cell(row.require_text(f"{position}_material"))
        thickness_mm = row.require_number(f"{position}_mm")
        try:
            return Sheet(self._look_up_material(name), thickness_mm)
        except InputError as error:
            raise error.with_context(f"{position} sheet", position=position) from error

    def _look_up_material(self, name: str) -> Material:
        # Failures are cached too, because the suggestion in their message needs a search of all materials.
        if name not in self._material_cache:
            try:
                self._material_cache[name] = self._catalogue.get_material(name)
            except InputError as error:
                self._material_cache[name] = error
        cached = self._material_cache[name]
        if isinstance(cached, InputError):
            raise cached.with_traceback(None)
        return cached

    def _get_tool_name(self, row: Row, tool: str) -> str:
        is_given = self._tooling and tool in self._header.column_indices
        return normalize_cell(row.require_text(tool)) if is_given else DEFAULTS[tool]

    def _parse_setting(self, row: Row) -> Setting:
        head_height_mm = row.number(self._head_height_column)
        force_kn = None if self._measured and head_height_mm is not None else row.number("force_kn")
        clamp_kn = row.number("clamp_kn")
        adhesive = _parse_adhesive(row.cell("adhesive"))
        return Setting(head_height_mm, force_kn, DEFAULT_CLAMP_KN if clamp_kn is None else clamp_kn, adhesive)

    def _list_defaults(self, row: Row, joint: Joint) -> tuple[str, ...]:
        uses_default = {
            "rivet": self._tooling and "rivet" not in self._header.column_indices,
            "die": self._tooling and "die" not in self._header.column_indices,
            "head_height_mm": joint.force_kn is None and is_missing(row.cell(self._head_height_column)),
            "clamp_kn": is_missing(row.cell("clamp_kn")),
            "adhesive": not row.text("adhesive"),
        }
        return tuple(name for name in DEFAULTS if uses_default[name])


def _list_optional_positions(header: Header) -> tuple[str, ...]:
    """Return the middle positions, and the bottom one if the sheets are numbered: two sheets leave "Sheet 3" empty."""
    bottom_heading = parse_heading(header.headings[header.column_indices["bottom_material"]])
    is_numbered = "3" in bottom_heading.words or "4" in bottom_heading.words
    return SHEET_POSITIONS[1:] if is_numbered else SHEET_POSITIONS[1:-1]


def _has_sheet(row: Row, position: str) -> bool:
    return not is_missing(row.cell(f"{position}_material")) or bool(row.number(f"{position}_mm"))


def _parse_adhesive(cell: Cell) -> bool:
    """Parse yes, no or a product, which is a known brand or a name with a number. Any other text is ambiguous."""
    value = normalize_cell(cell)
    text = value.casefold()
    if text in _NO or _NO_ADHESIVE.fullmatch(text):
        return False
    if text in _YES:
        return True
    is_product = len(text) < 100 and (_PRODUCT_NAME.fullmatch(text) or ADHESIVE_PRODUCTS.search(text))
    if is_product and not _NEGATION_OR_CONDITION.search(text):
        return True
    message = f"adhesive must be yes, no or a product such as Betamate 1496, not {value!r}"
    raise InputError(message, "invalid_adhesive", value=value)


def _check_totals(row: Row, joint: Joint) -> None:
    stack_mm = parse_cell_number(row.cell("stack_mm"), "mm")
    if stack_mm and abs(stack_mm - joint.stack_mm) > MAX_STACK_MISMATCH_MM:
        message = f"stack_mm is {stack_mm:g}, but the sheets add up to {joint.stack_mm:g} mm"
        raise InputError(message, "stack_thickness_mismatch", expected=stack_mm, actual=joint.stack_mm)
    sheet_count = parse_cell_number(row.text("sheet_count").upper().removesuffix("T"))
    if sheet_count and sheet_count != len(joint.sheets):
        message = f"sheet_count is {sheet_count:g}, but the row gives {len(joint.sheets)} sheets"
        raise InputError(message, "sheet_count_mismatch", expected=sheet_count, actual=len(joint.sheets))
