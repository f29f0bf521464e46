"""Detection of unknown columns that look like part of a recipe, a material or a tool.

Such a column is an error, because a default would silently replace its values. It is detected by a word of its heading,
by its unit, or by its cells. The last two do not depend on the language.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from spr_runtime.errors import InputError
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.materials.grades import normalize_grade_name
from spr_runtime.tables.cells import (
    FORCE_UNITS,
    KNOWN_UNITS,
    LENGTH_UNITS,
    STRESS_UNITS,
    UNRELATED_UNITS,
    normalize_units,
    parse_cell_number,
)
from spr_runtime.tables.columns import INPUT_HEAD_HEIGHT, KNOWN_COLUMNS, MIN_THICKNESS, OUTCOME_COLUMNS
from spr_runtime.tables.headings import Heading, parse_heading

UNUSED_PREFIX = "unused"
"""Output tables add it to the heading of a column that the user passed through, so that they can be read back."""
MAX_GRADE_LOOKUPS = 50
MIN_NEWTONS = 100  # a column "n" of lower numbers is a count
RECIPE_SIZE_RANGE_MM = (-2.0, 14.0)
MAX_PROPERTY_VALUE = 3000


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_RECIPE_WORDS = _split_words(
    "die dies anvil head gap gaps pip middle ply material thickness diameter length depth temper hole shim foil spr "
    "glue bond bonded bonding adh tool tooling uts rm rp yield hv hrc shank jeu colle colla tête nit nýt luft länge "
    "tiefe härte len"
)
_RECIPE_STEMS = re.compile(
    "rivet|fastener|thick|materia|adhes|seal(er|ant)|clamp|holder|(?<!in)force|flush|protru|hardness|interlayer|prestrain"
    "|clearance|separation|standoff|countersi|preload|friction|rivbond|epoxy|mastic|endposition"
    "|(sheet|plate)(distance|spacing)"
    "|niet|matr[iy]j?[zcs]|kopf|dicke|werkstoff|spalt|kleb|kraft|niederhalt|amboss|werkzeug|durchmesser|mittel(lage|blech)"
    "|zwischen(lage|blech)|interm[eé]di|[eé]paisseur|longueur|bouterolle|remache|rebite|espesor|pegamento|spessore"
    "|lunghezza|klinknagel|lijm|klej|lepidlo"
    "|铆钉|[铆凹]模|模具|[板料]厚|厚度|材料|材質|间隙|胶|リベット|ダイ|接着|리벳|두께|закл[её]пк|матриц|толщин"
)
_SETTING_WORDS = _split_words("load pressure druck f fmax bh bhf")
"""In the heading of a numeric column, these denote a force of the gun."""
_JOINT_CHANGING_STEMS = re.compile("gap|adhes|glue|force")
"""An amount of adhesive, unlike one of rivets, changes the joint."""
_MATERIAL_STEMS = re.compile("yield|strength|proof|tensile|modul|poisson|fracture|strain|ductil|harden|reduction")
_TOOL_STEMS = re.compile(
    "hard|style|shape|form|geometr|outline|profile|contour|bore|tip|pip|wall|radius|angle|head|bohrung|dorn"
)
_TOOL_WORDS = _split_words("rivet die tool tooling anvil pip")
_PROCESS_WORDS = _split_words("head force load")
_TYPE_WORDS = _split_words("type typ kind series family")
_DEFAULT_TYPES = _split_words("c flat standard")
_OTHER_METALS = re.compile(r"al(u|umini?um)?\b|(aa|aw)[ -]?\d|stainless", re.IGNORECASE)

COMMENT_WORDS = _split_words("note notes comment comments remark remarks bemerkung kommentar")
_METADATA_WORDS = COMMENT_WORDS | _split_words(
    "count qty quantity amount total cost price supplier vendor maker manufacturer lot batch date stock weight mass "
    "life status owner source"
)
"""As the last word of a heading, these describe a part without defining it, as in "Rivet count"."""
_RESULT_WORDS = _split_words(
    "interlock undercut remaining residual button margin runner risk shear peel tension fatigue curve"
)
_LOCATION_WORDS = _split_words(
    "id location zone area region position station gun robot program x y z pitch spacing flange edge distance width "
    "rev revision version description sample specimen coupon file pixel stroke time item step pos section "
    "ref number score priority"
)
_OTHER_PROPERTIES = _split_words("density elongation thickness a")
_QUALIFIERS = _split_words("left right l r low high mean avg average sd std measured actual predicted simulated worst")

_LIMIT_STEMS = re.compile(
    "limit|requir|allow|permis|permit|accept|threshold|criteri|atleast|atmost|guncapacity"
    "|mindest|höchst|grenz|forderung|zulässig"
)
_LIMIT_WORDS = _split_words("minimum maximum mini maxi lsl usl lcl ucl spec specification req reqd tolerance tol soll")
_TARGET_WORDS = _split_words("target needed desired top bottom")  # "upper" and "lower" are read as top and bottom
_LIMITED_STEMS = re.compile(
    "interlock|undercut|hinterschnitt|thick|dicke|remain|residual|restboden|head|kopf|flush|gap|force|kraft|damage|button"
    "|effective|strength|fatigue|tension|shear|peel|cavity|guncapacity"
)
_TARGETED_STEMS = re.compile("interlock|undercut|hinterschnitt|damage")
_COMPARISON = re.compile("[<>≤≥]")

_VERSION_WORDS = _split_words("rev revision")
_NUMBERING_WORDS = _split_words("id number gun year")

_SYMBOLS = _split_words("l d t h f")
_SHEET_BY_NUMBER = re.compile(r"(sheet|layer|t)[1-4]|(third|fourth|[34](rd|th))(sheet|layer)")

# The formats that suppliers use.
_PART_NUMBER = re.compile(r"[CKP][35]0[\dA]\d\d[A-Z]|(D[A-Z]|FM) ?\d{2,3}[ -]?\d{3,4}")
_NUMBER = r"[+-]?\d*[.,]?\d+"
_BOUND = r"[<>=≤≥~ø\N{DIAMETER SIGN}]+|(?:min|max|ca|approx)\.?"
_RANGE = rf" ?(?:[-±]|\+/?-|\.\.\.?) ?{_NUMBER}"
_AMOUNT = re.compile(rf"(?:{_BOUND})? ?({_NUMBER})(?:{_RANGE})? ?([a-z]*)")  # 560, min. 560, 500-600 MPa
_TEMPER = re.compile(r"T[4-7]\d{0,2}|H\d{2,3}|[OF]")
_SHEET_SEPARATOR = re.compile(r" ?[/|;] ?| \+ | on ")
_TOOL_SIZE = re.compile(
    r"[a-zø]{0,3}\d? ?\d{1,2}([.,]\d+)? ?[x*\N{MULTIPLICATION SIGN}] ?\d([.,]\d+)?(?!\d).{0,8}", re.I
)
_HARDNESS = re.compile(r"H ?[0-6]|\d{3} ?HV", re.IGNORECASE)
_GAUGE = r"\d[.,]\d+ ?(?:mm)?"
_THICKNESS_AFFIX = re.compile(rf"^(t ?=? ?)?{_GAUGE}[ :x/]+|[ :x/,]+(t ?=? ?)?{_GAUGE}$")
ADHESIVE_PRODUCTS = re.compile(
    "betamate|betaforce|sika|teroson|terokal|loctite|araldite|epox|polyurethan|structural", re.I
)


class UnknownColumn(NamedTuple):
    """A column that matches none of the schema's."""

    heading: str
    texts: Sequence[str]
    """The distinct cells that are not missing. There is at least one."""
    recognized_names: Collection[str]
    """The names of the table's recognized columns."""


ColumnCheck = Callable[[UnknownColumn], str | None]
"""Returns why an unknown column must not be ignored, or None if it may be passed through."""


def is_recipe_heading(heading: str) -> bool:
    parsed = parse_heading(heading)
    return bool(_RECIPE_WORDS.intersection(parsed.words) or _RECIPE_STEMS.search(parsed.key))


def _parse_amounts(column: UnknownColumn) -> tuple[list[float], str]:
    """Return the column's numbers and their unit. The list is empty if fewer than half of the cells are numbers."""
    unit = parse_heading(column.heading).unit
    numbers = []
    for text in column.texts:
        match = _AMOUNT.fullmatch(normalize_units(text[:40].casefold()))
        if match and (not match[2] or match[2] in KNOWN_UNITS):
            numbers.append(parse_cell_number(match[1]) or 0.0)
            unit = unit or match[2]
    return (numbers if 2 * len(numbers) >= len(column.texts) else []), unit


def _is_metadata(heading: Heading) -> bool:
    """Return whether the heading is one like "Die supplier", "Cost per rivet" or "Number of rivets"."""
    words = heading.words
    if heading.unit in UNRELATED_UNITS - {"percent"} or {"cost", "price", "preis"}.intersection(words):
        return True
    if len(words) > 2 and words[1] in ("of", "per", "on"):
        return words[0] in _METADATA_WORDS or words[0] == "number"
    return bool(words) and words[-1] in _METADATA_WORDS


def check_limit_column(column: UnknownColumn) -> str | None:
    """The `ColumnCheck` that rejects what looks like a limit, which a verdict would otherwise ignore."""
    heading = parse_heading(column.heading)
    if not any(re.search(r"\d", text) for text in column.texts) or _is_metadata(heading):
        return None
    has_limit_word = bool(_LIMIT_WORDS.intersection(heading.words) or _LIMIT_STEMS.search(heading.key))
    if not _LIMITED_STEMS.search(heading.key):
        is_bare = all(word in _LIMIT_WORDS | _TARGET_WORDS or _LIMIT_STEMS.search(word) for word in heading.words)
        return "its heading looks like a limit" if has_limit_word and is_bare and _parse_amounts(column)[0] else None
    if _COMPARISON.search(column.heading) or all(map(_COMPARISON.match, column.texts)):
        return "it looks like a limit"
    is_target = _TARGET_WORDS.intersection(heading.words) and _TARGETED_STEMS.search(heading.key)
    return (
        "its heading looks like a limit" if is_target or (has_limit_word and not _is_min_thickness(heading)) else None
    )


def _is_min_thickness(heading: Heading) -> bool:
    """Return whether the heading is one like "Measured min thickness", in which "min" denotes no limit."""
    words = tuple(word for word in heading.words if word not in _QUALIFIERS | {"input", "sd"})
    return words != heading.words and KNOWN_COLUMNS[MIN_THICKNESS].matches(Heading(words, heading.unit, "".join(words)))


class JointColumnCheck:
    """The `ColumnCheck` for a table of joints. Without `tooling`, columns about the rivet or the die are accepted."""

    def __init__(self, catalogue: Catalogue, tooling: bool) -> None:
        self._catalogue = catalogue
        self._tooling = tooling
        self._user_grade_keys = set(map(normalize_grade_name, catalogue.materials))

    def __call__(self, column: UnknownColumn) -> str | None:
        if cause := check_limit_column(column):
            return cause
        heading = parse_heading(column.heading)
        numbers, unit = _parse_amounts(column)
        if len(numbers) == len(column.texts) and not re.search("[1-9]", "".join(column.texts)):
            return None  # a gap of 0 is what the model assumes
        if tool := self._find_missing_tool(column):
            return f"its cells look like {tool}s"
        if _is_metadata(heading) and not _is_joint_modifier(heading, column.recognized_names):
            return None
        if _is_outcome(heading, column.recognized_names) or _is_rivet_count(heading, numbers):
            return None
        if not self._tooling and is_tool_heading(heading):
            return None
        if _is_oversized_length(heading, numbers, unit):
            return None
        if (
            is_recipe_heading(column.heading)
            or _SHEET_BY_NUMBER.fullmatch(heading.key)
            or heading.unit in ("hv", "hrc")
        ):
            return "its heading looks like part of a recipe"
        if _LOCATION_WORDS.intersection(heading.words):
            return None
        if numbers and (_SETTING_WORDS | {"top", "bottom"}).intersection(heading.words):
            return "it has numbers about a sheet or the gun"
        return self._check_texts(column) or self._check_numbers(numbers, unit, column)

    def _find_missing_tool(self, column: UnknownColumn) -> str | None:
        for tool, look_up in (("rivet", self._catalogue.get_rivet), ("die", self._catalogue.get_die)):
            if self._tooling and tool not in column.recognized_names:
                names = (text for text in column.texts if parse_cell_number(text) is None)
                if any(_is_known_name(look_up, name) for name in names):
                    return tool
        return None

    def _check_texts(self, column: UnknownColumn) -> str | None:
        texts = column.texts
        if self._tooling and all(map(_HARDNESS.fullmatch, texts)):
            return "its cells look like a rivet's hardness"
        if self._is_tooling_incomplete(column) and any(map(_TOOL_SIZE.fullmatch, texts)):
            return "its cells look like the sizes of a tool"
        if self._is_tooling_incomplete(column) and all(map(_PART_NUMBER.fullmatch, texts)):
            return "its cells look like the part numbers of tools"
        if all(map(_TEMPER.fullmatch, texts)) and any(text.startswith("T") for text in texts):
            return "its cells look like tempers"
        if "middle_material" not in column.recognized_names and _has_more_sheets(column):
            return "its cells describe more than two sheets"
        if "adhesive" not in column.recognized_names and all(map(ADHESIVE_PRODUCTS.match, texts)):
            return "its cells look like adhesives"
        names = [_THICKNESS_AFFIX.sub("", text) for text in texts if len(text) < 40 and parse_cell_number(text) is None]
        if self._user_grade_keys.intersection(map(normalize_grade_name, names)):
            return "its cells look like materials"
        # Each unknown name triggers a search for suggestions, so the number of lookups is limited.
        with_digits = (name for name in names if re.search(r"\d", name))
        if any(_is_known_name(Catalogue().get_material, name) for name in islice(with_digits, MAX_GRADE_LOOKUPS)):
            return "its cells look like materials"
        return None

    def _check_numbers(self, numbers: list[float], unit: str, column: UnknownColumn) -> str | None:
        if not numbers:
            return None
        if unit == "n" and max(numbers) < MIN_NEWTONS:
            return None
        is_small = all(RECIPE_SIZE_RANGE_MM[0] <= number <= RECIPE_SIZE_RANGE_MM[1] for number in numbers)
        if unit in FORCE_UNITS | STRESS_UNITS | {"hv", "um"} or (unit in LENGTH_UNITS and is_small):
            return f"its cells are in {unit}, like a part of a recipe"
        has_decimals = any(re.search(r"[.,]\d", text) for text in column.texts)
        is_symbol = parse_heading(column.heading).key in _SYMBOLS
        uses_defaults = self._is_tooling_incomplete(column) or not _has_setting(column.recognized_names)
        if not unit and is_small and (has_decimals or is_symbol) and uses_defaults:
            return "its cells look like a size in mm"
        return None

    def _is_tooling_incomplete(self, column: UnknownColumn) -> bool:
        return self._tooling and not ("rivet" in column.recognized_names and "die" in column.recognized_names)


def _is_joint_modifier(heading: Heading, recognized_names: Collection[str]) -> bool:
    """Return whether a heading such as "Adhesive supplier" or "Gap total" implies an input that no column gives."""
    match = _JOINT_CHANGING_STEMS.search(heading.key)
    return match is not None and not (match[0] in ("adhes", "glue") and "adhesive" in recognized_names)


def _has_more_sheets(column: UnknownColumn) -> bool:
    """Return whether the column says 3T or 4T, or lists a stack of three grades."""
    if {"3T", "4T"}.intersection([column.heading.upper(), *column.texts]):
        return True
    stacks = (_SHEET_SEPARATOR.split(text) for text in column.texts if len(text) < 100)
    for sheets in islice((sheets for sheets in stacks if len(sheets) > 2), MAX_GRADE_LOOKUPS):
        if sum(_is_known_name(Catalogue().get_material, _THICKNESS_AFFIX.sub("", sheet)) for sheet in sheets) > 2:
            return True
    return False


def _is_known_name(look_up: Callable[[str], object], name: str) -> bool:
    with suppress(InputError):
        look_up(name)
        return True
    return False


def _has_setting(recognized_names: Collection[str]) -> bool:
    return any(name in recognized_names for name in ("head_height_mm", INPUT_HEAD_HEIGHT, "force_kn"))


def is_tool_heading(heading: Heading) -> bool:
    """Return whether the heading identifies the rivet or the die."""
    words = set() if _is_metadata(heading) else set(heading.words)
    return bool(words & _TOOL_WORDS) and not words & _PROCESS_WORDS


def _is_oversized_length(heading: Heading, numbers: list[float], unit: str) -> bool:
    """Return whether the column holds lengths too large for any part of a joint, such as those of seams."""
    if "length" not in heading.words or "rivet" in heading.words or unit not in ("", "mm"):
        return False
    return bool(numbers) and min(numbers) > RECIPE_SIZE_RANGE_MM[1]


def _is_rivet_count(heading: Heading, numbers: list[float]) -> bool:
    return "rivets" in heading.words and bool(numbers) and all(number.is_integer() for number in numbers)


def _is_outcome(heading: Heading, recognized_names: Collection[str]) -> bool:
    """Return whether the heading names a measured result. A head height is one only if a setting is also given."""
    if _RESULT_WORDS.intersection(heading.words) and "die" not in heading.words:
        return True
    if heading.key.endswith("gripradius"):  # of a tension test
        return True
    words = tuple(word for word in heading.words if word not in _QUALIFIERS)
    unqualified = Heading(words, heading.unit, "".join(words))
    names = {outcome.name for outcome in OUTCOME_COLUMNS if outcome.matches(unqualified)}
    if "head_height_mm" in names:
        return words != heading.words and _has_setting(recognized_names)
    return bool(names) or (words == ("force",) and words != heading.words)


def check_material_column(column: UnknownColumn) -> str | None:
    """The `ColumnCheck` for a table of materials."""
    heading = parse_heading(column.heading)
    if not _MATERIAL_STEMS.search(heading.key) and _OTHER_PROPERTIES.intersection(heading.words):
        return None
    return _check_property_column(column, _MATERIAL_STEMS, "a property of the material")


def check_tool_column(column: UnknownColumn) -> str | None:
    """The `ColumnCheck` for a table of rivets or of dies."""
    if "outline" not in column.recognized_names and any(
        text.lower().endswith((".dxf", ".csv")) for text in column.texts
    ):
        return "its cells look like the files of outlines"
    if "style" not in column.recognized_names and any(re.fullmatch(r"HD\w?", text) for text in column.texts):
        return "its cells look like styles of rivet"
    words = parse_heading(column.heading).words
    type_names = {text.casefold() for text in column.texts}
    has_shape = any(name in column.recognized_names for name in ("outline", "style", "bore_mm", "pip_mm", "wall_deg"))
    if _TYPE_WORDS.intersection(words) and type_names - _DEFAULT_TYPES and not has_shape:
        return "it names a kind of tool whose shape no column gives"
    if "material" in words and any(map(_OTHER_METALS.match, column.texts)):
        return "its cells name a metal other than a rivet's hardened steel"
    return _check_property_column(column, _TOOL_STEMS, "a dimension of the tool")


def _check_property_column(column: UnknownColumn, stems: re.Pattern[str], description: str) -> str | None:
    """In a table of properties, any further column of numbers is probably another property."""
    heading = parse_heading(column.heading)
    if _is_metadata(heading):
        return None
    if stems.search(heading.key):
        return f"its heading looks like {description}"
    numbers, unit = _parse_amounts(column)
    if not numbers:
        return None
    are_integers = not unit and all(number.is_integer() for number in numbers)
    if _VERSION_WORDS.intersection(heading.words) or (are_integers and _NUMBERING_WORDS.intersection(heading.words)):
        return None
    return f"its cells look like {description}" if unit or max(numbers) <= MAX_PROPERTY_VALUE else None
