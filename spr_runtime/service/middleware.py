"""ASGI middleware that reports each request, authenticates it, and checks its host, origin, size and content type."""

import asyncio
import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spr_runtime.service.access import AccessPolicy
from spr_runtime.service.errors import RequestError, build_missing_host_error
from spr_runtime.service.responses import JSON_MEDIA_TYPE, build_error_response
from spr_runtime.service.routes import MAX_BODY_BYTES
from spr_runtime.service.telemetry import Telemetry

BODY_TIMEOUT_SECONDS = 60
MAX_LOGGED_CHARACTERS = 1000
ROUTE_KEY = "spr.route"
"""In the scope of a request that bypasses FastAPI: its route's path."""


@dataclass(frozen=True)
class TelemetryMiddleware:
    """Reports the latency of each reply and the cause of each error, and answers a request that a shutdown cancels."""

    app: ASGIApp
    telemetry: Telemetry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start = time.perf_counter()
        status = 0

        async def send_and_report(message: Message) -> None:
            nonlocal status
            await send(message)
            if message["type"] == "http.response.start":
                status = message["status"]
            elif not message.get("more_body"):
                route = scope.get(ROUTE_KEY) or getattr(scope.get("route"), "path_format", "none")
                self.telemetry.report_latency(route, status, time.perf_counter() - start)
                if status >= HTTPStatus.BAD_REQUEST:
                    self._report_refusal(scope, status, json.loads(message["body"]))

        try:
            await self.app(scope, receive, send_and_report)
        except asyncio.CancelledError:  # raised only when the server shuts down
            if not status:
                text = "the service is stopping"
                error = RequestError(text, "service_stopping", status=HTTPStatus.SERVICE_UNAVAILABLE)
                await build_error_response(error)(scope, receive, send_and_report)

    def _report_refusal(self, scope: Scope, status: int, error: Mapping[str, Any]) -> None:
        texts = {"path": scope["path"], "field": error["field"], "cause": error["cause"]}
        fields = {
            "source": "http",
            "client": scope["client"] and scope["client"][0],
            "status": status,
            "id": scope["state"].get("joint_id"),
        }
        fields |= {name: text and text[:MAX_LOGGED_CHARACTERS] for name, text in texts.items()}
        self.telemetry.report_refusal(error["code"], fields)


@dataclass(frozen=True)
class SecurityMiddleware:
    app: ASGIApp
    access: AccessPolicy
    max_bytes_by_path: Mapping[str, int]
    """The body size limit of each POST route."""
    public_paths: Collection[str]
    """The paths that need no token: the page's static files, so that the page can load and prompt for the token."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        max_bytes = self.max_bytes_by_path.get(scope["path"], MAX_BODY_BYTES)
        try:
            self._check_host(headers)
            _check_origin(headers)
            self._authenticate_request(scope["path"], headers)
            _check_body_size(int(headers.get("content-length", 0)), max_bytes)
            if scope["method"] == "POST" and scope["path"] in self.max_bytes_by_path:
                _check_content_type(headers)
            body = await _read_body(receive, max_bytes)
        except RequestError as error:
            return await build_error_response(error)(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self.app(scope, replay_body(body, receive), send)

    def _check_host(self, headers: Mapping[str, str]) -> None:
        if not headers.get("host"):
            raise build_missing_host_error()
        if not self.access.is_host_allowed(headers["host"]):
            text = "the service does not accept the name in the Host header"
            raise RequestError(text, "host_not_allowed", status=HTTPStatus.BAD_REQUEST, host=headers.get("host"))

    def _authenticate_request(self, path: str, headers: Mapping[str, str]) -> None:
        if path not in self.public_paths and not self.access.authenticate_header(headers.get("authorization", "")):
            text = "the token is missing or wrong; send it in the header Authorization: Bearer TOKEN"
            raise RequestError(text, "not_authenticated", status=HTTPStatus.UNAUTHORIZED)


def _check_origin(headers: Mapping[str, str]) -> None:
    host = headers.get("host", "").lower()
    origin = headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        text = "requests from a page of another site are not allowed"
        raise RequestError(text, "origin_not_allowed", status=HTTPStatus.FORBIDDEN, origin=origin)


def _check_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        text = f"the body is too large: the limit is {max_bytes:,} bytes"
        raise RequestError(text, "body_too_large", status=HTTPStatus.REQUEST_ENTITY_TOO_LARGE, max_bytes=max_bytes)


def _check_content_type(headers: Mapping[str, str]) -> None:
    """Require JSON, which a browser sends to another site only after a CORS preflight. The service grants none."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != JSON_MEDIA_TYPE:
        text = f"send the body as JSON, with the header Content-Type: {JSON_MEDIA_TYPE}"
        status = HTTPStatus.UNSUPPORTED_MEDIA_TYPE
        raise RequestError(text, "unsupported_media_type", status=status, media_type=media_type)


async def _read_body(receive: Receive, max_bytes: int) -> bytes:
    """Read the body and check its size after each chunk, because a chunked body has no Content-Length."""
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            while True:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                _check_body_size(len(body), max_bytes)
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        text = f"the body did not arrive within {BODY_TIMEOUT_SECONDS} s"
        status = HTTPStatus.REQUEST_TIMEOUT
        raise RequestError(text, "body_timeout", status=status, timeout_seconds=BODY_TIMEOUT_SECONDS) from None


def replay_body(body: bytes, receive: Receive) -> Receive:
    """Return a receive callable that yields `body` first, and then delegates to `receive`."""
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_message() -> Message:
        return pending.pop() if pending else await receive()

    return receive_message
