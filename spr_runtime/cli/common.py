"""The application setup, error handling and simple options that `spr` and `spr-train` share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli.advice import format_reason
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError, SprError
from spr_runtime.storage import collect_lock_errors
from spr_runtime.version import __version__

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


ModelName = Annotated[str, typer.Option(help="scalar, image, or the directory of an exported model.")]
DeviceOption = Annotated[
    DeviceName, typer.Option(case_sensitive=False, help="With cuda, it is an error if CUDA is unavailable.")
]
PictureFile = Annotated[Path | None, typer.Option(metavar="F.png|F.svg", help="Draw the section with its measures.")]
MaskFile = Annotated[Path | None, typer.Option(metavar="F.png", help="Write the label image, without annotations.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
CalibrationFile = Annotated[
    Path | None, typer.Option(metavar="F.json", help="The calibration file from spr calibrate.")
]
ReportFile = Annotated[Path | None, typer.Option(metavar="F.html", help="Write a printable HTML report.")]
TableFile = Annotated[Path | None, typer.Option(metavar="F.csv|F.xlsx", help="Write the table of results.")]


def create_app(description: str) -> typer.Typer:
    app = typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_handle_global_options)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        print_line(f"spr {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]


def _handle_global_options(version: Version = False) -> None:
    pass


def run_app(app: typer.Typer) -> None:
    """Run a command. Report the package's errors and usage errors as a message and an exit status."""
    with collect_lock_errors() as lock_errors:
        status = _run_command(app)
    for error in lock_errors:
        print_line(f"error: {format_reason(error.reason)}", err=True)
    sys.exit(EXIT_INVALID_INPUT if lock_errors else status)


def _run_command(app: typer.Typer) -> int:
    try:
        return app(args=sys.argv[1:] or ["--help"], standalone_mode=False) or 0
    except (SprError, OSError) as error:
        message = format_reason(error.reason) if isinstance(error, SprError) else str(error)
        status = EXIT_INVALID_INPUT if isinstance(error, InputError) else EXIT_FAILURE
    except Exception as error:
        # The class of a usage error is click's in some releases of typer, and private in others.
        if not hasattr(error, "format_message"):
            raise
        message = f"{error.format_message()}\nAdd --help to see the options."
        status = EXIT_INVALID_INPUT
    print_line(f"error: {message}", err=True)
    return status
