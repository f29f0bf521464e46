"""Lookup of materials, rivets and dies by name, shared by commands, tables and service requests."""

import copy
import re
from collections.abc import Callable, Mapping
from types import MappingProxyType

from spr_runtime.errors import InputError
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Sheet
from spr_runtime.recipe.materials.grades import MaterialIndex, find_material, normalize_characters
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.notation import parse_decimal
from spr_runtime.recipe.rivet import Rivet


def normalize_part_number(name: str) -> str:
    """Return the lookup key of a part number: lower case, without spaces."""
    return re.sub(r"\s", "", normalize_characters(name))


class Parts[Tool](dict[str, Tool]):
    """Tools by part number, and the errors of the part numbers whose definition is invalid."""

    errors: Mapping[str, InputError] = MappingProxyType({})

    def __missing__(self, name: str) -> Tool:
        raise copy.copy(self.errors.get(name)) or KeyError(name)


class Catalogue:
    """Custom materials, rivets and dies by name. They take precedence over built-in grades and typical tools."""

    def __init__(
        self,
        materials: Mapping[str, Material] | None = None,
        rivets: Mapping[str, Rivet] | None = None,
        dies: Mapping[str, Die] | None = None,
    ) -> None:
        self.materials = _copy_mapping("materials", materials, Material)
        self.rivets = _copy_mapping("rivets", rivets, Rivet)
        self.dies = _copy_mapping("dies", dies, Die)
        self._material_index = MaterialIndex(self.materials)
        self._rivet_index = _index_parts(rivets)
        self._die_index = _index_parts(dies)

    def get_material(self, name: str) -> Material:
        return find_material(name, self._material_index)

    def get_rivet(self, name: str) -> Rivet:
        return _find_part(name, self._rivet_index, Rivet.parse)

    def get_die(self, name: str) -> Die:
        return _find_part(name, self._die_index, Die.parse)

    def parse_sheet(self, text: str) -> Sheet:
        """Parse `text`, which has the form MATERIAL:MM."""
        material, _, thickness = text.rpartition(":")
        try:
            thickness_mm = parse_decimal(thickness.strip().removesuffix("mm"))
        except ValueError:
            material = ""
        if not material:
            message = f"write a sheet as MATERIAL:MM, such as SPFC590DP:1.2, not {text!r}"
            raise InputError(message, "invalid_sheet_format", value=text)
        return Sheet(self.get_material(material), thickness_mm)


def _index_parts[Tool](parts: Mapping[str, Tool] | None) -> dict[str, Tool | InputError]:
    entries: dict[str, Tool | InputError] = {**(parts.errors if isinstance(parts, Parts) else {}), **(parts or {})}
    return {normalize_part_number(name): entry for name, entry in entries.items()}


def _find_part[Tool](name: str, index: Mapping[str, Tool | InputError], parse: Callable[[str], Tool]) -> Tool:
    """Return the custom tool `name`, or else the typical one. A typical tool never replaces an invalid custom one."""
    entry = index.get(normalize_part_number(name))
    if isinstance(entry, InputError):
        raise copy.copy(entry)
    return entry or parse(name)


def _copy_mapping[T](name: str, mapping: Mapping[str, T] | None, value_type: type[T]) -> dict[str, T]:
    """Return `mapping` as a new dict. Raise `InputError` unless all its values are of `value_type`."""
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping) or not all(isinstance(value, value_type) for value in mapping.values()):
        text = f"{name} must be a dict from names to {value_type.__name__}s"
        raise InputError(text, "invalid_catalogue", name=name, value_type=value_type.__name__)
    return dict(mapping)
