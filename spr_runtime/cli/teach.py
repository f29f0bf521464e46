"""`spr teach`."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.line import ForceScale, StrokeStep, stream_set_joints
from spr_runtime.cli.options import ModelOptions, UserTablesOptions
from spr_runtime.cli.printing import print_line
from spr_runtime.line_tables import teaching
from spr_runtime.tables.cells import normalize_heading


@expand_option_groups
def teach(
    table: Annotated[Path, typer.Argument(help="A table of set joints: 10 or more good ones of each recipe.")],
    *,
    joints: Annotated[
        Path | None, typer.Option(metavar="F.csv", help="The table of recipes. It is required to infer measures.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="F.json", help="The reference to write.")],
    force_scale: ForceScale = None,
    stroke_step: StrokeStep = None,
    tables: UserTablesOptions,
    model_options: ModelOptions,
) -> None:
    """Build the reference for spr monitor from a line's good joints."""
    rows = stream_set_joints(table, force_scale, stroke_step, tables.columns, tables.encoding)
    first_row = next(rows)
    header = first_row.row.header
    used_keys = {normalize_heading(header.headings[index]) for index in header.column_indices.values()}
    recipe_columns = {
        heading: name for heading, name in tables.columns.items() if normalize_heading(heading) not in used_keys
    }
    recipes = replace(tables, columns=recipe_columns).read_joints(joints) if joints else None
    inputs = [table, joints, model_options.calibration, *tables.files]
    batch.check_outputs(
        {"--out": out}, inputs, rows=recipes or (), model=model_options.model, suffixes={"--out": (".json",)}
    )
    reference = teaching.teach(chain([first_row], rows), recipes, model_options.create_predictor())
    reference.save(out)
    print_line(f"{reference.summary()}\nWrote {out}. Use it with spr monitor --reference.")
    batch.exit_on_errors(reference.errors)
