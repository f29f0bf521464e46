"""`spr window`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.options import (
    JointFields,
    ModelOptions,
    RequiredLimits,
    ToleranceOption,
    UserTablesOptions,
    build_joint,
)
from spr_runtime.cli.printing import print_line
from spr_runtime.output import pictures
from spr_runtime.output.window_text import format_window
from spr_runtime.selection import window as windows

AXIS_FORMAT = "INPUT[=FROM:TO:STEP]"
XAxis = Annotated[str, typer.Option("--x", metavar=AXIS_FORMAT, help="The horizontal input, such as head_height_mm.")]
YAxis = Annotated[
    str, typer.Option("--y", metavar=AXIS_FORMAT, help="The vertical input, such as die_diameter_mm=9:11:0.5.")
]
PictureFile = Annotated[Path | None, typer.Option(metavar="F.png|F.svg", help="Draw the window.")]

TYPICAL_JOINT_COUNT = 500


@expand_option_groups
def window(
    *,
    fields: JointFields,
    limits: RequiredLimits,
    x: XAxis = windows.DEFAULT_X,
    y: YAxis = windows.DEFAULT_Y,
    tolerance: ToleranceOption = None,
    user_tables: UserTablesOptions,
    model_choice: ModelOptions,
    picture: PictureFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Vary two inputs of a joint, and show where it is OK and which limits it misses."""
    inputs = (*user_tables.files, model_choice.calibration)
    batch.check_outputs({"--picture": picture}, inputs, model=model_choice.model)
    joint = build_joint(fields, user_tables.catalogue)
    predictor = model_choice.create_predictor(TYPICAL_JOINT_COUNT)
    process_window = windows.window(
        joint, limits, x, y, tolerance=tolerance or (), catalogue=user_tables.catalogue, predictor=predictor
    )
    if picture:
        pictures.save_window(process_window, picture)
    print_line(json.dumps(process_window.record()) if as_json else format_window(process_window))
