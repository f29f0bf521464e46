"""Requests that are not valid HTTP, and the limit on connections."""

import socket
from contextlib import ExitStack

import pytest
from runtime.service.helpers import TIMEOUT_SECONDS

from spr_runtime.service.protocol import MAX_CONNECTIONS


@pytest.mark.parametrize(
    ("request_bytes", "code"),
    [
        (b"GET /health HTTP/1.0\r\n\r\n", "missing_host"),
        (b"GET /health HTTP/1.1\r\n\r\n", "missing_host"),
        (b"GET /health HTTP/1.1\r\nHost: localhost\r\nno colon\r\n\r\n", "invalid_http"),
    ],
)
def test_invalid_request_gets_json_error(service, request_bytes, code):
    status, error = service.send_bytes(request_bytes)
    assert (status, error["code"]) == (400, code)


def test_leaked_connections_do_not_block_new_client(service):
    with ExitStack() as cleanup:
        connections = [
            cleanup.enter_context(socket.create_connection(("127.0.0.1", service.port), TIMEOUT_SECONDS))
            for _ in range(MAX_CONNECTIONS + 1)
        ]
        assert connections[0].recv(1) == b""
        assert service.send_bytes(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")[0] == 200
