"""Output checks, progress and error reports for commands that process a table or a directory."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from spr_runtime.cli.advice import format_reason
from spr_runtime.cli.common import EXIT_INVALID_INPUT
from spr_runtime.cli.printing import escape_control_characters, print_bytes, print_line
from spr_runtime.errors import InputError, Reason
from spr_runtime.model.loader import CARD_FILE, MODEL_FILE, MODEL_FILES, resolve_model_directory
from spr_runtime.output import pictures, report
from spr_runtime.storage import StrPath, defer_lock_error, is_locked, is_same_file
from spr_runtime.tables import writer
from spr_runtime.tables.table import Row, list_referenced_paths

SUFFIXES = {
    "--out": writer.SUFFIXES,
    "--cae": writer.SUFFIXES,
    "--report": report.SUFFIXES,
    "--picture": pictures.SUFFIXES,
    "--mask": (".png",),
}
MAX_ERRORS_SHOWN = 10


def check_outputs(
    outputs: Mapping[str, Path | None],
    inputs: Iterable[StrPath | None],
    *,
    rows: Sequence[Row] = (),
    model: StrPath | None = None,
    suffixes: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Reject an output path that cannot be written, or that would overwrite an input or another output.

    `outputs` maps options to paths. `inputs` are the files that the command reads and those that they refer to. `rows`
    adds the files that a table's cells name, and `model` that model's files. `suffixes` overrides SUFFIXES by option.
    """
    requested = {option: path for option, path in outputs.items() if path is not None}
    if not requested:
        return
    input_paths = [path for path in inputs if path] + _list_model_files(model)
    if any(map(os.path.exists, requested.values())):
        input_paths += _list_referenced_files(rows)
    allowed_suffixes = {**SUFFIXES, **(suffixes or {})}
    checked: dict[str, Path] = {}
    for option, path in requested.items():
        if any(is_same_file(path, source) for source in input_paths):
            raise _build_output_error(option, path, "would overwrite an input; give another name", "output_is_input")
        _check_writable(option, path, allowed_suffixes[option])
        for other_option, other_path in checked.items():
            if is_same_file(path, other_path):
                raise InputError(
                    f"{other_option} and {option} both name {path}",
                    "duplicate_output",
                    options=[other_option, option],
                    path=str(path),
                )
        checked[option] = path
        defer_lock_error(path)


def _list_referenced_files(rows: Sequence[Row]) -> list[Path]:
    """Return the files that a table names, and the label maps and photographs of those that are sections."""
    paths = list(filter(os.path.isfile, list_referenced_paths(rows)))
    if not paths:
        return []
    from spr_runtime.section_io.files import list_related_files

    return [file for path in paths for file in list_related_files(path)]


def _list_model_files(model: StrPath | None) -> list[Path]:
    return [] if model is None else [resolve_model_directory(model) / name for name in MODEL_FILES]


def _check_writable(option: str, path: Path, allowed_suffixes: Sequence[str]) -> None:
    target = Path(os.path.realpath(path))
    if path.suffix.lower() not in allowed_suffixes:
        raise _build_output_error(option, path, f"must end in {' or '.join(allowed_suffixes)}", "unsupported_suffix")
    if not target.parent.is_dir():
        directory = target.parent if path.is_symlink() else path.parent
        problem = f"cannot be written: there is no directory {directory}"
        raise _build_output_error(option, path, problem, "output_directory_not_found")
    if target.is_dir():
        raise _build_output_error(option, path, "is a directory; give the name of a file", "output_is_directory")
    if target.name == CARD_FILE and target.with_name(MODEL_FILE).exists():
        problem = "would overwrite the card of a model; give another name"
        raise _build_output_error(option, path, problem, "output_is_model_card")
    if target.exists() and not os.access(target, os.W_OK):
        raise _build_output_error(option, path, "is read-only; give another name", "output_is_read_only")
    if is_locked(target):
        problem = "is open in another program; close it, or give another name"
        raise _build_output_error(option, path, problem, "output_is_locked")


def _build_output_error(option: str, path: Path, problem: str, code: str) -> InputError:
    return InputError(f"{option} {path} {problem}", code, option=option, path=str(path))


@contextmanager
def show_progress(title: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yield a function that advances a progress bar by one step, or to `done`. Only a terminal shows the bar."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total)

        def advance(done: int | None = None, note: str = "") -> None:
            bar.update(task, advance=int(done is None), completed=done, description=f"{title} {note}".strip())

        yield advance


def print_table(rows: writer.CellRows) -> None:
    """Print CSV in UTF-8, regardless of the console's encoding, so that no character is lost."""
    escaped_rows = (
        [escape_control_characters(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    for block in writer.encode_csv_blocks(escaped_rows):
        print_bytes(block)


def exit_on_errors(errors: Sequence[str | Reason], count: int = 0) -> None:
    """Print `errors`, and exit with EXIT_INVALID_INPUT if there are any. Call it after writing the valid results.

    `count` is the total number of errors, if `errors` holds only the first ones.
    """
    for error in errors[:MAX_ERRORS_SHOWN]:
        print_line(f"error: {format_reason(error) if isinstance(error, Reason) else error}", err=True)
    if (omitted_count := max(count, len(errors)) - MAX_ERRORS_SHOWN) > 0:
        print_line(f"error: and {omitted_count:,} more", err=True)
    if errors:
        raise typer.Exit(EXIT_INVALID_INPUT)
