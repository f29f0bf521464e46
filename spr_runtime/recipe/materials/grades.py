"""Material lookup by grade name. Letter case, spacing, the cited standard and the coating are ignored."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from types import MappingProxyType

from spr_runtime.errors import InputError
from spr_runtime.recipe.materials.alloys import ALLOYS, parse_alloy_name
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.materials.steels import STEELS, parse_steel_name

MAX_NAME_LENGTH = 100
MAX_SUGGESTIONS = 3

MATERIALS: Mapping[str, Material] = MappingProxyType(STEELS | ALLOYS)

_STANDARD = (
    r"(?:(?:din|bs) ?)?(?:en ?(?:10\d{3}|485|573|755|1706)(?:-\d(?!\d))?(?::\d{4})?|vda ?239(?:-[1-5]00)?|vw ?50065"
    r"|jis(?: ?[gh] ?\d{4})?|jfs(?: ?a ?\d{4})?|gmw ?\d+m?(?:-st-s)?|sae ?j ?\d{4})"
)
_SEP = r"[\s_,;:-]"
_COATING_WEIGHT = r"\d{2,3}(?:/\d{2,3}|[ag]\d{2,3}[ag])?"  # 100, 50/50 or 60G60G
_SURFACE = rf"(?:{_SEP}*(?:[mn]?[abc]|p?c?o|pc?|[uezt]|s|m)){{0,3}}"  # finish and treatment: -U, MBO, APC
_ZINC = r"(?:hot[ -]?dip(?:ped)? |electro[ -]?)?galv(?:\.|ani[sz]ed|annealed)?|zinc|verzinkt"
_COATING = (
    rf"(?:(?:{_SEP}|\+)+(?:z[efamn]?|az|as|alsi|al-t[12]m?|uc|hd|uncoated|{_ZINC})|(?:{_SEP}|[+/])*(?:gi|ga|eg|hdg))"
    rf"(?:{_SEP}*{_COATING_WEIGHT})?{_SURFACE}$"
)
_PREFIX = rf"^(?:gi|ga|eg|hdg|docol){_SEP}*|^(?:steel|stahl){_SEP}+|^g[dk]?-(?=al)"  # GD- is die-cast
_FINISH = rf"{_SEP}+(?:[ab]{_SEP}*m?|[ue]|s[db]|\d\d/\d\d)$"  # DC04-B-m, CR3-U, SPCC-SD, JAC590Y-45/45
_FORM = (
    rf"{_SEP}+(?:sheet|steel|coated|extrusion|extruded|profile|casting|(?<!as[ -])(?:die[ -]?)?cast|hpdc"
    r"|(?:press[ -]?)?hardened|hot[ -]?(?:stamp|form)ed)$"
)


def normalize_characters(name: str) -> str:
    """Return `name` in lower case, without trademark signs, and with typographic dashes and digits as ASCII."""
    if name.isascii():
        return name.casefold()
    unmarked = re.sub("[\N{REGISTERED SIGN}\N{TRADE MARK SIGN}]", "", name)
    return re.sub("[\N{HYPHEN}-\N{EM DASH}\N{MINUS SIGN}]", "-", unicodedata.normalize("NFKC", unmarked).casefold())


def normalize_grade_name(name: str) -> str:
    """Return the lookup key of a grade: lower case, without spaces or dashes, and with "al" for AA and EN AW."""
    return re.sub(r"^(aa|enaw)(?=\d{4})", "al", re.sub(r"[\s_-]", "", normalize_characters(name)))


class MaterialIndex(Mapping[str, Material]):
    """Materials by normalized name. Build it once to look up many names among custom materials."""

    def __init__(self, materials: Mapping[str, Material]) -> None:
        self._by_key = {normalize_grade_name(name): material for name, material in materials.items()}

    def __getitem__(self, key: str) -> Material:
        return self._by_key[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    def find_similar(self, key: str) -> list[Material]:
        """Return the materials whose key differs from `key` by one letter. Digits give the strength, so must match."""
        keys = [other for variant in _list_deletion_variants(key) for other in self._deletion_index.get(variant, ())]
        if re.fullmatch(r"[a-z]+([1-9]\d|1[0-2]\d)", key):  # too small for a strength class: DP60 lacks a final zero
            keys.append(f"{key}0")
        return [self[other] for other in keys if other in self]

    @cached_property
    def _deletion_index(self) -> dict[str, list[str]]:
        """For each deletion variant, up to MAX_SUGGESTIONS keys that have it."""
        index: dict[str, list[str]] = {}
        for key in self:
            for variant in _list_deletion_variants(key[:MAX_NAME_LENGTH]):
                keys = index.setdefault(variant, [])
                if len(keys) < MAX_SUGGESTIONS:
                    keys.append(key)
        return index


_BUILT_IN_INDEX = MaterialIndex(MATERIALS)


def find_material(name: str, custom_materials: Mapping[str, Material] | None = None) -> Material:
    """Return the grade `name` from `custom_materials`, with or without its coating, or else from MATERIALS.

    If `name` is an alias of a built-in grade, the result keeps `name`, and its `source` names the built-in grade.
    """
    if not custom_materials and name in MATERIALS:
        return MATERIALS[name]
    index = custom_materials if isinstance(custom_materials, MaterialIndex) else MaterialIndex(custom_materials or {})
    key = normalize_grade_name(name)
    if key in index:
        return index[key]
    if len(name) > MAX_NAME_LENGTH:
        text = f"unknown material {name[:30]!r}...; a grade name has at most {MAX_NAME_LENGTH} characters"
        raise InputError(text, "material_name_too_long", length=len(name), max_length=MAX_NAME_LENGTH)
    if key in _BUILT_IN_INDEX:
        return _BUILT_IN_INDEX[key]
    candidates = _list_candidate_keys(name)
    for candidate in candidates:
        if candidate in index:
            return index[candidate]
    if material := _parse_grade_name(name) or _parse_double_name(name, index):
        return material
    similar = [str(material) for known in (index, _BUILT_IN_INDEX) for material in known.find_similar(candidates[-1])]
    if suggestions := list(dict.fromkeys(similar))[:MAX_SUGGESTIONS]:
        text = f"unknown material {name!r}; did you mean {' or '.join(suggestions)}?"
        raise InputError(text, "misspelled_material", material=name, suggestions=suggestions)
    advice = "`spr.MATERIALS` lists the built-in grades; for any other, pass a `Material`"
    raise InputError(f"unknown material {name!r}", "unknown_material", advice=advice, material=name)


def _list_deletion_variants(key: str) -> list[str]:
    """Return `key`, and each string that results from deleting one non-digit character from it."""
    return [key, *(key[:index] + key[index + 1 :] for index, character in enumerate(key) if not character.isdigit())]


@lru_cache(maxsize=1024)
def _list_candidate_keys(name: str) -> list[str]:
    """Return the lookup keys to try for `name`, in order. Each has more prefixes and suffixes removed."""
    text = re.sub(r"(?<=\d),(?=\d)", ".", normalize_characters(name))
    text = " ".join(text.split())
    # A composition in brackets only repeats the alloy number. Any other text in brackets is significant.
    text = re.sub(r"[(\[] ?al ?(?:mg|si|zn|cu|mn)[^)\]]*[)\]]", " ", text)
    text = re.sub(r"[()\[\]]", " ", text).strip()
    text = re.sub(r"(?<=\d) ?mpa\b", "", text)
    keys = [normalize_grade_name(name), normalize_grade_name(text)]
    for affix in (rf"^{_STANDARD}{_SEP}*|{_SEP}+{_STANDARD}$", _FORM, _COATING, _FINISH, _PREFIX):
        text = re.sub(affix, "", text)
        keys.append(normalize_grade_name(text))
    return list(dict.fromkeys(keys))


@lru_cache(maxsize=1024)
def _parse_grade_name(name: str) -> Material | None:
    for key in _list_candidate_keys(name):
        try:
            material = parse_alloy_name(key) or _BUILT_IN_INDEX.get(key) or parse_steel_name(key)
        except InputError as error:
            raise error.with_context(f"the material {name!r}", material=name) from None
        if material:
            source = f"as {material.name}; {material.source}" if material.name else material.source
            return replace(material, name=" ".join(name.split()), source=source)
    return None


def _parse_double_name(name: str, custom_index: MaterialIndex) -> Material | None:
    """Return the grade for a name such as "HCT590X (DP600)", if both designations give the same strengths."""
    match = re.fullmatch(r"([^()]+)\(([^()]+)\)\s*", name)
    if match is None or any(key in custom_index for part in match.groups() for key in _list_candidate_keys(part)):
        return None
    first, second = (_parse_grade_name(part.strip()) for part in match.groups())
    if not first or not second or (first.yield_mpa, first.uts_mpa) != (second.yield_mpa, second.uts_mpa):
        return None
    return replace(first, name=" ".join(name.split()))
