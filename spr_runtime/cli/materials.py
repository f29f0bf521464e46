"""`spr materials`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from spr_runtime.cli import batch, common, tables
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.recipe.materials.grades import MATERIALS, MaterialIndex
from spr_runtime.recipe.materials.material import Material

COLUMNS = ("modulus_gpa", "poisson", "yield_mpa", "uts_mpa", "fracture_strain")
MaterialNames = Annotated[list[str] | None, typer.Argument(help="Grade names to look up, as written on a drawing.")]


def materials(
    names: MaterialNames = None,
    materials: tables.MaterialsFile = None,
    column: tables.MappedColumns = None,
    keep: tables.IgnoredColumns = None,
    encoding: tables.Encoding = None,
    as_json: common.AsJson = False,
) -> None:
    """List the named materials and where their values come from."""
    catalogue = tables.read_user_tables(materials, column=column, keep=keep, encoding=encoding).catalogue
    entries = [] if names else list(MaterialIndex({**MATERIALS, **catalogue.materials}).values())
    errors = []
    for name in names or ():
        try:
            entries.append(catalogue.get_material(name))
        except InputError as error:
            errors.append(error.reason)
    if as_json:
        records = [asdict(material) | {"ductility": material.ductility} for material in entries]
        print_line(json.dumps({"materials": records}))
    elif entries:
        _print_table(entries)
    batch.exit_on_errors(errors)


def _print_table(entries: list[Material]) -> None:
    width = max(len("name"), *(len(material.name) for material in entries))
    print_line(f"{'name':{width}}  {'  '.join(COLUMNS)}  source")
    for material in entries:
        values = (_format_value(material, column).rjust(len(column)) for column in COLUMNS)
        print_line(f"{material.name:{width}}  {'  '.join(values)}  {material.source}")


def _format_value(material: Material, column: str) -> str:
    if (value := getattr(material, column)) is not None:
        return f"{value:g}"
    return f"({material.ductility:.2f})" if column == "fracture_strain" else "assumed"
