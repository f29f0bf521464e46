"""Helpers that run `spr serve` on a free loopback port, and shared request data."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[3]
SPR_COMMAND = [sys.executable, "-c", "from spr_runtime.cli import main; main()"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "SPR_TOKEN"} | {"PYTHONPATH": str(ROOT)}
TIMEOUT_SECONDS = 120
TOKEN = "a-token-for-these-tests"
JSON_HEADERS = {"Content-Type": "application/json"}
JOINT = {"top": "DP600:1.2", "bottom": "Al5754:2.0"}
LIMITS = {"min_interlock_mm": 0.3}
PAIRS = [{"rivet": "C5.3x5.0H4", "die": "9.0x1.8p1.0"}, {"rivet": "C5.3x5.5H4", "die": "10.0x1.6"}]


@dataclass
class Service:
    process: subprocess.Popen
    url: str
    client: httpx.Client

    @property
    def port(self):
        return httpx.URL(self.url).port

    def open_connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def send_bytes(self, request):
        """Return the status and the JSON body of the reply to a raw `request`."""
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT_SECONDS) as connection:
            connection.sendall(request)
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                return response.status, json.load(response)


@contextmanager
def run_service(*options, env=None, stderr=None):
    command = [*SPR_COMMAND, "serve", "--port", "0", "--device", "cpu", *map(str, options)]
    environment = ENVIRONMENT | (env or {})
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                yield Service(process, url, client)
        finally:
            process.terminate()


def wait_until(condition):
    """Poll `condition`, and return its first true result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
