"""The command `spr serve`."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.line import FalseAlarmRateOption
from spr_runtime.cli.opcua import OpcUaOptions
from spr_runtime.cli.options import ModelOptions, OptionalLimits, UserTablesOptions
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.extras import require_extra
from spr_runtime.journal.journal import Journal
from spr_runtime.monitoring.monitor import DEFAULT_FALSE_ALARM_RATE, Monitor
from spr_runtime.monitoring.reference import Reference
from spr_runtime.output.formatting import format_basis
from spr_runtime.service.access import LOOPBACK, TOKEN_VARIABLE, AccessPolicy
from spr_runtime.service.context import ServiceContext
from spr_runtime.text import decode_text

Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Listening address. Any but loopback needs a token.")]
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 selects a free port.")]
TokenFile = Annotated[Path | None, typer.Option(metavar="F", help=f"Token file. Or set {TOKEN_VARIABLE}.")]
ReferenceFile = Annotated[Path | None, typer.Option(metavar="F.json", help="From spr teach, for POST /monitor.")]
JournalFile = Annotated[Path | None, typer.Option(metavar="F.sqlite", help="By default beside the reference.")]
AllowedHosts = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A host name of the service. Repeatable.")]


@expand_option_groups
def serve(
    *,
    host: Host = LOOPBACK,
    port: Port = 8000,
    token_file: TokenFile = None,
    allow_host: AllowedHosts = None,
    reference: ReferenceFile = None,
    journal: JournalFile = None,
    false_alarms: FalseAlarmRateOption = DEFAULT_FALSE_ALARM_RATE,
    opcua_source: OpcUaOptions,
    model_options: ModelOptions,
    user_tables: UserTablesOptions,
    limits: OptionalLimits,
) -> None:
    """Serve predict, select, window and monitor as JSON over HTTP, and a live page."""
    require_extra("serve", "spr serve")
    from spr_runtime.service import server

    access = AccessPolicy(host, _read_token(token_file), allow_host or ())
    if journal and not reference:
        raise InputError("--journal stores judgements, so it needs --reference", "journal_without_reference")
    if opcua_source and not reference:
        raise InputError("--opcua-source judges set joints, so it needs --reference", "source_without_reference")
    predictor = model_options.create_predictor()
    notes = [format_basis(predictor.provenance)]
    with ExitStack() as cleanup:
        monitor = None
        if reference:
            loaded = Reference.load(reference)  # first, so that an invalid reference leaves no journal behind
            opened = cleanup.enter_context(Journal(journal or reference.with_suffix(".sqlite")))
            opened.require_writable()
            monitor = Monitor(loaded, limits, predictor, false_alarms, journal=opened)
            notes.append(f"The journal is {opened.path}.")
        context = ServiceContext(predictor, user_tables.catalogue, limits, user_tables.columns, monitor)
        server.run_server(
            context,
            access,
            port,
            lambda url: print_line("\n".join([f"Serving at {url}/ until Ctrl+C.", *notes])),
            sources=[opcua_source] if opcua_source else [],
        )


def _read_token(path: Path | None) -> str | None:
    """Read the token from `path` or the environment. Command-line arguments are visible to all users of a machine."""
    if path is None:
        return os.environ.get(TOKEN_VARIABLE, "").strip() or None
    try:
        content = decode_text(path.read_bytes())  # PowerShell 5.1 writes UTF-16
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "unreadable_token_file", path=str(path)) from error
    return content.text.strip() if content else ""
