"""Errors at startup."""

import multiprocessing
import subprocess
import sys

import pytest
from runtime.service.helpers import ENVIRONMENT


def test_serve_reports_port_in_use(service, command_runner):
    status, output = command_runner("serve --port", service.port)
    assert status == 1
    assert f"cannot listen on 127.0.0.1, port {service.port}: the port is already in use" in output.err


@pytest.mark.slow
def test_serve_reports_missing_extra():
    code = "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None)\n"
    code += "from spr_runtime.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "serve"], env=ENVIRONMENT, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.startswith("error: spr serve needs the extra serve")
    assert process.stderr.endswith('pip install ".[serve]"\n')


def test_frozen_program_calls_freeze_support_before_command(command_runner, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(multiprocessing, "freeze_support", lambda: sys.exit("worker"))
    assert command_runner("--multiprocessing-fork")[0] == "worker"
