"""The columns of each kind of table, and the headings that users write for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from spr_runtime.quantities import LIMITS, QUANTITIES
from spr_runtime.recipe.joint import SHEET_POSITIONS
from spr_runtime.tables.cells import get_column_unit
from spr_runtime.tables.headings import Heading, parse_heading


@dataclass(frozen=True)
class Column:
    """A column that a reader understands. A heading may omit its unit, but must not give another."""

    name: str
    aliases: tuple[str, ...] = ()
    """Alternative headings. An alias that includes a unit matches only with that unit."""
    ranked: bool = False
    """Whether a table may have several of the aliases, of which the earliest in `aliases` is then used."""
    optional_unit: str = ""
    """The unit that a heading may give although the name has none."""
    has_spellings: bool = True
    """If False, only the literal `name` selects this column."""

    @cached_property
    def unit(self) -> str:
        return get_column_unit(self.name)

    @cached_property
    def _parsed_name(self) -> Heading:
        return parse_heading(self.name)

    @cached_property
    def _spellings(self) -> list[Heading]:
        needs_unit = self._parsed_name.key in (*SHEET_POSITIONS, "stack")  # "Top" alone is no thickness
        name_spelling = self._parsed_name if needs_unit else self._parsed_name._replace(unit="")
        return [name_spelling, *map(parse_heading, self.aliases)]

    def is_exact_name(self, heading: Heading) -> bool:
        return heading.key + heading.unit == self._parsed_name.key + self._parsed_name.unit

    def matches(self, heading: Heading) -> bool:
        if heading.unit not in ("", self.unit, self.optional_unit):
            return False
        for spelling in self._spellings:
            if heading.key == spelling.key + self.unit:
                return True
            has_same_words = heading.key == spelling.key or (
                not self.ranked and heading.significant_words == spelling.significant_words
            )
            if has_same_words and spelling.unit in ("", heading.unit):
                return True
        return False

    def find_indices(self, headings: Mapping[int, Heading]) -> list[int]:
        """Return the indices of the matching headings. The exact name takes precedence over aliases."""
        matching = [index for index, heading in headings.items() if self.has_spellings and self.matches(heading)]
        if self.ranked:
            keys = (spelling.key for spelling in self._spellings)
            return [index for key in keys for index in matching if headings[index].key == key][:1]
        return [index for index in matching if self.is_exact_name(headings[index])] or matching


def _build_sheet_columns(position: str, *spellings: str) -> tuple[Column, Column]:
    materials = tuple(f"{words} material" for words in spellings)
    thicknesses = tuple(
        f"{words} {suffix}" for words in spellings for suffix in ("mm", "thickness", "material thickness", "t")
    )
    return Column(f"{position}_material", materials), Column(f"{position}_mm", thicknesses)


INPUT_HEAD_HEIGHT = "input_head_height_mm"
"""The recipe's head height, in a table whose `head_height_mm` is an outcome."""

STACK_COLUMNS = (*_build_sheet_columns("top", "top"), *_build_sheet_columns("bottom", "bottom"))
MIDDLE_COLUMNS = (
    *_build_sheet_columns("middle", "middle", "middle 1"),
    *_build_sheet_columns("middle2", "middle 2", "second middle"),
)
TOOLING_COLUMNS = (Column("rivet"), Column("die"))
SETTING_COLUMNS = (
    Column(INPUT_HEAD_HEIGHT),
    Column("head_height_mm", ("head mm", "rivet head height")),
    Column("force_kn", ("rivet force", "riveting force", "punch force")),
    Column("clamp_kn", ("clamp force", "clamping force", "blank holder force", "blankholder force")),
    Column("adhesive", ("glue",)),
)
ID_COLUMN = Column(
    "id", ("stack id", "joint id", "stack no", "joint no", "stack", "joint", "name", "no", "nr"), ranked=True
)
_SHEET_COUNT_ALIASES = tuple(
    form.format(sheets)
    for sheets in ("sheets", "layers", "plies", "plates", "lagen", "bleche")
    for form in ("{}", "number of {}", "no of {}", "num {}", "{} count", "anzahl {}")
)
TOTAL_COLUMNS = (
    Column("stack_mm", ("stack thickness", "total thickness", "total stack", "total stack thickness", "stack height")),
    Column("sheet_count", (*_SHEET_COUNT_ALIASES, "layer count", "ply count", "sheet qty", "lagenzahl"), ranked=True),
)
"""Redundant with the sheets' columns, and used to detect a missing sheet."""

_OUTCOME_ALIASES = {"min_thickness_mm": ("minimum bottom thickness", "minimum remaining thickness", "t min")}
OUTCOME_COLUMNS = tuple(Column(name, _OUTCOME_ALIASES.get(name, ())) for name in QUANTITIES)

MIN_THICKNESS = "min_thickness_mm"
MIN_THICKNESS_LIMIT = "min_thickness_limit_mm"
"""The limit MIN_THICKNESS, in a table that has the measure of that name."""
LIMIT_NAMES_BY_COLUMN = {name: name for name in LIMITS} | {MIN_THICKNESS_LIMIT: MIN_THICKNESS}
# "Max force" may also be a setting or a measured force.
LIMIT_COLUMNS = tuple(Column(name, has_spellings=name != "max_force_kn") for name in LIMIT_NAMES_BY_COLUMN)

REQUIRED_MATERIAL_COLUMNS = (
    Column("name", ("material", "material name", "grade", "alloy"), ranked=True),
    Column("modulus_gpa", ("e gpa", "e modulus", "youngs modulus", "young modulus", "elastic modulus")),
    Column("poisson", ("poisson ratio", "poissons ratio", "nu", "\N{GREEK SMALL LETTER NU}")),
    Column("uts_mpa", ("tensile strength", "ultimate tensile strength", "tensile strength rm", "rm")),
)
OPTIONAL_MATERIAL_COLUMNS = (
    Column("yield_mpa", ("yield strength", "proof strength", "yield strength rp0.2", "rp0.2", "rp", "re", "ys")),
    Column("fracture_strain", ("true fracture strain",)),
    Column("source"),
)


def _build_name_column(tool: str) -> Column:
    numbers = (f"{noun} {number}" for noun in ("part", tool, "article") for number in ("number", "no", "nr"))
    return Column("name", (*numbers, "part", tool, f"{tool} name", f"{tool} code", "code", "id"), ranked=True)


OUTLINE_COLUMN = Column("outline", ("outline file", "profile", "dxf"))
RIVET_NAME_COLUMN = _build_name_column("rivet")
RIVET_SIZES = (
    Column("length_mm", ("rivet length", "l")),
    Column("diameter_mm", ("rivet diameter", "shank diameter", "shank mm", "d")),
)
RIVET_CLASSES = (
    Column("hardness", ("hardness class", "rivet hardness"), optional_unit="hv"),
    Column("style", ("rivet style",)),
)
RIVET_DIMENSIONS = (
    Column("bore_mm", ("bore diameter",)),
    Column("tip_width_mm"),
    Column("tip_cone_mm", ("tip cone height",)),
    Column("tip_radius_mm"),
    Column("web_mm", ("web thickness",)),
    Column("head_diameter_mm"),
    Column("head_rim_mm", ("head rim height",)),
    Column("head_cone_mm", ("head cone height",)),
)
DIE_NAME_COLUMN = _build_name_column("die")
DIE_SIZES = (
    Column("diameter_mm", ("die diameter", "cavity diameter", "d")),
    Column("depth_mm", ("die depth", "cavity depth")),
)
DIE_DIMENSIONS = (
    Column("pip_mm", ("pip height",)),
    Column("wall_deg", ("wall angle",)),
    Column("pip_base_mm", ("pip base diameter",)),
    Column("pip_top_mm", ("pip top diameter",)),
    Column("floor_radius_mm"),
    Column("edge_radius_mm"),
)

KNOWN_COLUMNS = {
    column.name: column
    for group in (
        (*RIVET_SIZES, *RIVET_CLASSES, *RIVET_DIMENSIONS, *DIE_SIZES, *DIE_DIMENSIONS, OUTLINE_COLUMN),
        (*REQUIRED_MATERIAL_COLUMNS, *OPTIONAL_MATERIAL_COLUMNS, *LIMIT_COLUMNS),
        (
            *OUTCOME_COLUMNS,
            *STACK_COLUMNS,
            *MIDDLE_COLUMNS,
            *TOOLING_COLUMNS,
            *SETTING_COLUMNS,
            *TOTAL_COLUMNS,
            ID_COLUMN,
        ),
    )
    for column in group
}


def resolve_columns(columns: Iterable[Column | str]) -> tuple[Column, ...]:
    """Replace each name by the known column of that name, or by a new column without aliases."""
    return tuple(
        KNOWN_COLUMNS.get(column) or Column(column) if isinstance(column, str) else column for column in columns
    )
