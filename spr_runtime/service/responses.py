"""Serialization of handler results and errors, and the HTTP headers of each response."""

import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple, Self

from starlette.responses import Response

from spr_runtime.errors import SprError
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError, translate_input_errors
from spr_runtime.service.handlers import Record

Handler = Callable[[ServiceContext, Any], Record | str]
"""Takes the context and the parsed request body. Returns a JSON object or an HTML page."""

JSON_MEDIA_TYPE = "application/json"
HTML_MEDIA_TYPE = "text/html"
COMMON_HEADERS = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}
HEADERS_BY_STATUS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
}
# A report that the page opens inherits this policy, and has inline styles.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
PAGE_HEADERS = {"Content-Security-Policy": CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"}


class Reply(NamedTuple):
    """A status and a serialized body, which a worker process can send to the server."""

    status: int
    content: bytes
    media_type: str = JSON_MEDIA_TYPE

    @classmethod
    def from_record(cls, record: Record, status: int = HTTPStatus.OK) -> Self:
        return cls(status, json.dumps(record).encode())

    @classmethod
    def from_error(cls, error: RequestError) -> Self:
        return cls.from_record(error.to_record(), error.status)

    def to_response(self) -> Response:
        if self.media_type == HTML_MEDIA_TYPE:
            return build_file_response(self.content, self.media_type)
        headers = COMMON_HEADERS | HEADERS_BY_STATUS.get(self.status, {})
        return Response(self.content, self.status, headers, self.media_type)


def run_handler(context: ServiceContext, handler: Handler, body: object) -> Reply:
    """Call `handler`, in the server or in a worker, and serialize its result or its error."""
    try:
        with translate_input_errors():
            result = handler(context, body)
        if isinstance(result, str):
            return Reply(HTTPStatus.OK, result.encode(errors="backslashreplace"), HTML_MEDIA_TYPE)
        return Reply.from_record(result)
    except RequestError as error:
        return Reply.from_error(error)
    except SprError as error:
        return Reply.from_error(RequestError.from_error(error, status=HTTPStatus.INTERNAL_SERVER_ERROR))


def build_error_response(error: RequestError) -> Response:
    return Reply.from_error(error).to_response()


def build_file_response(content: bytes, media_type: str) -> Response:
    return Response(content, headers=COMMON_HEADERS | PAGE_HEADERS, media_type=media_type)
