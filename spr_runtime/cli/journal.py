"""The command `spr journal`."""

from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.journal.archive import export_records
from spr_runtime.journal.journal import Journal
from spr_runtime.journal.query import parse_time

Before = Annotated[str | None, typer.Option(metavar="TIME", help="Only older records, such as 2027-01-31.")]


def journal(
    file: Annotated[Path, typer.Argument(help="The journal of spr serve. The service may be running.")],
    *,
    out: Annotated[Path, typer.Option(metavar="F.jsonl", help="A new file, with one record on each line.")],
    before: Before = None,
    remove: Annotated[bool, typer.Option("--remove", help="Then remove the exported records. Needs --before.")] = False,
) -> None:
    """Export the records of a station's journal, and optionally remove them from it."""
    if not file.is_file():
        raise InputError(f"cannot read {file}: there is no such file", "read_failed", path=str(file))
    if remove and before is None:
        raise InputError("--remove needs --before, the time up to which records are removed", "remove_without_time")
    batch.check_outputs({"--out": out}, [file], suffixes={"--out": (".jsonl",)})
    with Journal(file) as opened:
        record_count = export_records(opened, out, None if before is None else parse_time(before), remove)
    print_line(f"Records written to {out}{' and removed from the journal' if remove else ''}: {record_count:,}")
