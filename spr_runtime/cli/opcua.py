"""The options of `spr serve` for an OPC UA source."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any

import typer

from spr_runtime.cli.groups import OptionGroup
from spr_runtime.errors import InputError
from spr_runtime.extras import require_extra

RunSource = Callable[[Any], Coroutine[Any, Any, None]]
SourceUrl = Annotated[str | None, typer.Option(metavar="URL", help="Judge this OPC UA server's joining results.")]
ConfigFile = Annotated[Path | None, typer.Option(metavar="F.toml", help="Its value names, outputs and credentials.")]


def create_source(opcua_source: SourceUrl = None, opcua_config: ConfigFile = None) -> RunSource | None:
    if opcua_source is None:
        if opcua_config:
            raise InputError("--opcua-config needs --opcua-source", "opcua_config_without_source")
        return None
    require_extra("opcua", "an OPC UA source")
    from spr_runtime.opcua.config import SourceConfig, load_config
    from spr_runtime.opcua.source import OpcUaSource

    return OpcUaSource(opcua_source, load_config(opcua_config) if opcua_config else SourceConfig()).run


OpcUaOptions = Annotated[RunSource | None, OptionGroup.from_signature(create_source)]
