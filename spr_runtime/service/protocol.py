"""The handling of HTTP connections, for the cases that never reach the application."""

import asyncio
import sys
import time
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from spr_runtime.service.errors import RequestError, build_missing_host_error
from spr_runtime.service.responses import JSON_MEDIA_TYPE, Reply
from spr_runtime.service.telemetry import Telemetry

MAX_CONNECTIONS = 400  # on Windows, select() raises an error above 512 sockets


class HttpProtocol(H11Protocol):
    """Based on h11, which limits the size of the headers. httptools does not."""

    def __init__(self, telemetry: Telemetry, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._telemetry = telemetry
        self.last_received = time.monotonic()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Above MAX_CONNECTIONS, close the longest idle one, so that a client that leaks them blocks no other."""
        super().connection_made(transport)
        if len(self.connections) > MAX_CONNECTIONS:
            idle = [other for other in self.connections if isinstance(other, HttpProtocol) and other.is_idle]
            oldest = min(idle, key=lambda connection: connection.last_received)
            self.connections.discard(oldest)
            oldest.transport.abort()

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def data_received(self, data: bytes) -> None:
        self.last_received = time.monotonic()
        super().data_received(data)

    def send_400_response(self, msg: str) -> None:
        """Reply in JSON. uvicorn calls this while it handles h11's exception, whose text can quote a header."""
        if "Missing mandatory Host" in str(sys.exception()):
            error = build_missing_host_error()
        else:
            text = "the request is not valid HTTP/1.1, or its headers are too large"
            error = RequestError(text, "invalid_http", status=HTTPStatus.BAD_REQUEST)
        fields = {"source": "http", "client": self.client and self.client[0], "status": error.status}
        self._telemetry.report_refusal(error.reason.code, fields | {"cause": error.reason.text})
        content = Reply.from_error(error).content
        headers = f"content-type: {JSON_MEDIA_TYPE}\r\ncontent-length: {len(content)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{headers}\r\n\r\n".encode() + content)
        self.transport.close()
