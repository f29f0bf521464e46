"""The options and the table reader that `spr teach` and `spr monitor` share."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli.advice import format_reason
from spr_runtime.cli.tables import print_header_notes
from spr_runtime.line_tables.rows import SetJointRow, read_set_joints
from spr_runtime.tables.schema import ColumnMap

FalseAlarmRateOption = Annotated[
    float, typer.Option(metavar="FRACTION", help="The fraction of good joints that may be classified as faults.")
]
ForceScale = Annotated[
    float | None, typer.Option(metavar="KN", help="The force of one count, if the curves are not in kN.")
]
StrokeStep = Annotated[
    float | None, typer.Option(metavar="MM", help="The travel between two forces, for rows that give none.")
]


def stream_set_joints(
    table: Path,
    force_scale_kn: float | None,
    stroke_step_mm: float | None,
    columns: ColumnMap,
    encoding: str | None,
    required_names: Collection[str] = (),
) -> Iterator[SetJointRow]:
    """Yield the rows, with command-line advice in their errors. Print the notes on the header after the last row."""
    row_count = 0
    rows = read_set_joints(
        table,
        force_scale_kn=force_scale_kn,
        stroke_step_mm=stroke_step_mm,
        columns=columns,
        encoding=encoding,
        required_names=required_names,
    )
    for row in rows:
        row_count += 1
        reasons = tuple(reason._replace(text=format_reason(reason)) for reason in row.error_reasons)
        yield replace(row, error_reasons=reasons) if reasons else row
    print_header_notes(row.row.header, row_count)
