"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class AccuracyName(StrEnum):
    test = "test"
    draft = "draft"
    production = "production"
    fine = "fine"


class KindName(StrEnum):
    scalar = "scalar"
    image = "image"


AccuracyOption = Annotated[AccuracyName, typer.Option(help="The mesh resolution and the time step.")]
CorpusOption = Annotated[Path, typer.Option(metavar="FOLDER", help="The corpus directory.")]
KindOption = Annotated[
    KindName | None, typer.Option(help="The kind of generator. By default scalar, or the kind of --from.")
]
ConfigOption = Annotated[Path | None, typer.Option(metavar="F.toml", help="Settings that override the preset.")]
PresetOption = Annotated[
    str | None,
    typer.Option(help="standard, long, sections, tune, tiny or paper. Default: standard; with --from, tune."),
]
OutputDirectoryOption = Annotated[Path, typer.Option(metavar="FOLDER", help="The output directory.")]
