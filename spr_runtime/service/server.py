"""The listening socket, the uvicorn server, and the sources of joints that run beside it."""

import asyncio
import errno
import gc
import logging
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import uvicorn

from spr_runtime.errors import SprError
from spr_runtime.service.access import LOOPBACK, AccessPolicy
from spr_runtime.service.app import create_app
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.log import log_event, log_to_standard_error
from spr_runtime.service.protocol import HttpProtocol
from spr_runtime.service.station import Source, Station
from spr_runtime.service.telemetry import Telemetry
from spr_runtime.version import __version__

KEEP_ALIVE_SECONDS = 300  # a station that is idle between parts keeps its connection
SHUTDOWN_TIMEOUT_SECONDS = 1
SOURCE_SHUTDOWN_TIMEOUT_SECONDS = 3


def run_server(
    context: ServiceContext,
    access: AccessPolicy,
    port: int,
    on_ready: Callable[[str], object],
    sources: Sequence[Source] = (),
) -> None:
    """Serve until interrupted. Call `on_ready` with the URL once clients can connect. Port 0 selects a free port.

    `sources` need a monitor in `context`. When one of them ends, the server stops and raises its error, if any.
    """
    telemetry = Telemetry(context.monitor.recipes if context.monitor else ())
    station = Station(context.monitor, telemetry) if context.monitor else None
    config = uvicorn.Config(
        create_app(context, access, telemetry, station),
        http=partial(HttpProtocol, telemetry),  # type: ignore[arg-type]
        interface="asgi3",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    with _create_listener(access.host, port) as listener, log_to_standard_error(access.token):
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        server = uvicorn.Server(config)
        _handle_stop_signals(server)
        log_event(logging.INFO, "started", url=url, version=__version__, limits=context.limit_values)
        gc.freeze()  # a full collection of the objects from start-up would delay verdicts
        on_ready(url)
        # The default loop of Windows closes the listener when a client aborts during accept().
        asyncio.run(_serve(server, listener, station, sources), loop_factory=asyncio.SelectorEventLoop)
        log_event(logging.INFO, "stopped")


def _handle_stop_signals(server: uvicorn.Server) -> None:
    """After its shutdown, uvicorn passes the signal to the previous handler. The default one would skip the cleanup."""
    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: setattr(server, "should_exit", True))


async def _serve(
    server: uvicorn.Server, listener: socket.socket, station: Station | None, sources: Sequence[Source]
) -> None:
    async def run_source(source: Source, station: Station) -> None:
        try:
            await source(station)
        finally:
            server.should_exit = True

    tasks = [asyncio.create_task(run_source(source, station)) for source in sources] if station else []
    await server.serve([listener])
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError, TimeoutError):
            await asyncio.wait_for(task, SOURCE_SHUTDOWN_TIMEOUT_SECONDS)


def _create_listener(host: str, port: int) -> socket.socket:
    host = LOOPBACK if host.lower() == "localhost" else host  # regardless of what the name resolves to
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        # os.strerror does not know Winsock's codes. create_server appends the address to the system's own text.
        system_text = (error.strerror or str(error)).partition(" (while attempting")[0]
        cause = "the port is already in use" if error.errno == errno.EADDRINUSE else system_text
        text = f"cannot listen on {host}, port {port}: {cause}"
        raise SprError(text, "listen_failed", host=host, port=port) from error
    # Connections inherit this option. Nagle's algorithm would delay each body until its headers are acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
