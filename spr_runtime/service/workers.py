"""Worker processes for slow handlers.

In a thread, such a handler would compete with single predictions for the GIL, and could not be cancelled.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from multiprocessing.connection import Connection

from starlette.requests import Request
from starlette.responses import Response

from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError
from spr_runtime.service.responses import Handler, Reply, run_handler

MAX_QUEUE_LENGTH = 16


class Worker:
    """Runs requests one at a time, in order of arrival. Starts its process on demand, and again after it exits."""

    def __init__(self, context: ServiceContext) -> None:
        self._context = replace(context, monitor=None)
        self._child: _ChildProcess | None = None
        self._lock = asyncio.Lock()
        self._request_count = 0  # the running request and the queued ones

    async def submit_request(self, handler: Handler, body: object) -> Reply:
        """Queue a request and wait for its reply. Cancelling a running request kills the process."""
        if self._request_count > MAX_QUEUE_LENGTH:
            text = f"{MAX_QUEUE_LENGTH} requests of this type are already queued; try again later"
            status = HTTPStatus.SERVICE_UNAVAILABLE
            return Reply.from_error(RequestError(text, "queue_full", status=status, queue_length=MAX_QUEUE_LENGTH))
        self._request_count += 1
        try:
            async with self._lock:
                return await self._run_request(handler, body)
        finally:
            self._request_count -= 1

    async def _run_request(self, handler: Handler, body: object) -> Reply:
        if self._child is None or not self._child.process.is_alive():
            self._child = _ChildProcess(self._context)
        try:
            return await asyncio.to_thread(self._child.call_handler, handler, body)
        except (EOFError, OSError):
            self.stop()
            text = "the worker process exited during this request; see the service's log"
            return Reply.from_error(RequestError(text, "worker_exited", status=HTTPStatus.INTERNAL_SERVER_ERROR))
        except asyncio.CancelledError:
            self.stop()
            raise

    def stop(self) -> None:
        if self._child:
            self._child.process.kill()
            self._child.process.join()
        self._child = None


async def await_unless_disconnected(request: Request, reply: Awaitable[Reply]) -> Response:
    """Wait for `reply`, and cancel it if the client disconnects first. The request's body must have been read."""
    reply_task = asyncio.ensure_future(reply)
    disconnect_task = asyncio.ensure_future(request.receive())  # the only message that can follow the body
    try:
        await asyncio.wait([reply_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        return reply_task.result().to_response() if reply_task.done() else Response(status_code=HTTPStatus.NO_CONTENT)
    finally:
        reply_task.cancel()
        disconnect_task.cancel()


class _ChildProcess:
    def __init__(self, context: ServiceContext) -> None:
        spawn = multiprocessing.get_context("spawn")  # CUDA cannot be used after a fork
        self._connection, child_connection = spawn.Pipe()
        self._unsent_context: ServiceContext | None = context
        self.process = spawn.Process(target=_serve_requests, args=(child_connection,), daemon=True)
        self.process.start()
        child_connection.close()

    def call_handler(self, handler: Handler, body: object) -> Reply:
        """Block until the process replies. The first call sends the context, because sending it can block too."""
        if self._unsent_context:
            self._connection.send(self._unsent_context)
            self._unsent_context = None
        self._connection.send((handler, body))
        reply: Reply = self._connection.recv()
        return reply


def _serve_requests(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl+C, and then stops this process
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        context = connection.recv()
        while True:
            connection.send(run_handler(context, *connection.recv()))


def _exit_with_parent() -> None:
    """Exit when the server does, because a killed server cannot stop its workers."""
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(0)
