"""Checks of the installed commands and the service on Windows. `run` starts them under Wine."""

import _winapi
import asyncio
import json
import re
import shutil
import socket
import struct
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace

import httpx
import psutil
import pytest
from runtime.monitoring.simulated import GOOD_TABLE, JOINTS_TABLE, SHIFT_TABLE, list_shift_joints
from runtime.opcua.controller import Controller
from runtime.opcua.helpers import OK, OUTPUTS, wait_for_outputs, wait_until

from spr_runtime.output.drawing.fonts import split_by_font

EXAMPLES = Path(__file__).parents[2] / "examples"
SPR = Path(sysconfig.get_path("scripts"), "spr.exe")
SHEETS = ["--top", "DP600:1.2", "--bottom", "Al5754:2.0"]
LIMITS = ["--min-interlock", "0.1", "--max-head-gap", "1"]
GOOD_JOINT = list_shift_joints("rail")[0]
TIMEOUT_SECONDS = 180
FILE_SHARE_READ = 1


def run_command(*arguments, expected_status=0):
    """The output goes to files, because Wine's explorer.exe can inherit a pipe and keep it open."""
    with TemporaryFile() as stdout, TemporaryFile() as stderr:
        status = subprocess.call([SPR, *arguments], stdout=stdout, stderr=stderr, timeout=TIMEOUT_SECONDS)
        stdout.seek(0)
        stderr.seek(0)
        result = SimpleNamespace(stdout=stdout.read(), stderr=stderr.read().decode(errors="replace"))
    assert status == expected_status, result.stderr
    return result


@contextmanager
def run_service(*options):
    command = [sys.executable, "-c", "from spr_runtime.cli import main; main()", "serve", "--port", "0", *options]
    with Path("service.log").open("a") as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
        try:
            url = re.search(r"http://[\d.:]+", process.stdout.readline().decode())
            assert url, Path("service.log").read_text()
            with httpx.Client(base_url=url[0], timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                yield client
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "Tür 车门").mkdir()
    monkeypatch.chdir(tmp_path / "Tür 车门")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("line") / "line.json"
    run_command("teach", GOOD_TABLE, "--joints", JOINTS_TABLE, "--out", path)
    return path


def test_doctor_passes():
    run_command("doctor")


def test_measure_reads_predicted_mask():
    predicted = json.loads(run_command("predict", *SHEETS, "--picture", "a.png", "--mask", "b.png", "--json").stdout)
    measured = json.loads(run_command("measure", "b.png", "--json").stdout)
    assert measured["geometry"]["interlock_mm"] == pytest.approx(predicted["geometry"]["interlock_mm"], abs=0.03)


def test_select_and_monitor_write_their_outputs(reference):
    tooling = ["--tooling", EXAMPLES / "tooling.csv"]
    run_command("select", EXAMPLES / "stacks.csv", *tooling, *LIMITS, "--out", "plan.csv", "--report", "plan.html")
    run_command("monitor", SHIFT_TABLE, "--reference", reference, *LIMITS, "--out", "a.xlsx", "--report", "a.html")
    assert {path.name for path in Path().iterdir()} == {"plan.csv", "plan.html", "a.xlsx", "a.html"}


def test_png_text_finds_system_font():
    assert [run.text for run in split_by_font("Tür é 5 µm Дверь")] == ["Tür é 5 µm Дверь"]


def test_output_that_is_open_in_excel_is_rejected_before_work():
    Path("out.csv").write_text("old")
    handle = _winapi.CreateFile("out.csv", _winapi.GENERIC_WRITE, FILE_SHARE_READ, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        result = run_command("predict", JOINTS_TABLE, "--out", "out.csv", expected_status=2)
    finally:
        _winapi.CloseHandle(handle)
    assert "is open in another program" in result.stderr


def test_result_is_kept_if_rename_fails():
    with Path("out.csv").open("w"):  # permits other writers, but no rename
        result = run_command("predict", JOINTS_TABLE, "--out", "out.csv", "--report", "out.html", expected_status=2)
    assert "saved as out (2).csv" in result.stderr
    assert "rail" in Path("out (2).csv").read_text(encoding="utf-8") and Path("out.html").exists()


def test_service_handles_utf16_token_aborted_connections_busy_port_and_worker():
    Path("token.txt").write_text("a-token-for-these-tests\n", encoding="utf-16")
    with run_service("--token-file", "token.txt", *LIMITS) as client:
        assert client.get("/health").status_code == 401
        for _ in range(300):
            with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH", 1, 0))  # close with RST
        axes = {"x": "die_diameter_mm=9:10:1", "y": "die_depth_mm=1.6:1.8:0.2"}
        headers = {"Authorization": "Bearer a-token-for-these-tests"}
        body = {"top": "DP600:1.2", "bottom": "Al5754:2.0"} | axes
        assert (
            httpx.post(
                client.base_url.join("/window"), json=body, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
            ).status_code
            == 200
        )
        assert "already in use" in run_command("serve", "--port", str(client.base_url.port), expected_status=1).stderr


def test_startup_script_restarts_killed_service_with_its_journal(reference):
    for source, directory in [(SPR, ".venv/Scripts"), (reference, "."), (EXAMPLES / "deployment/run_station.cmd", ".")]:
        Path(directory).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, Path(directory, source.name))
    Path("data").mkdir()

    def connect_to_service(start_count):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (
            len(urls := re.findall(r"Serving at (\S+)/", Path("data/station.log").read_text(errors="replace")))
            < start_count
        ):
            assert time.monotonic() < deadline
            time.sleep(0.5)
        return httpx.Client(base_url=urls[-1], timeout=TIMEOUT_SECONDS, trust_env=False)

    def kill_service():
        for child in script.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()

    Path("data/station.log").touch()
    script = psutil.Popen(["cmd", "/c", "run_station.cmd", "--port", "0"])
    try:
        with connect_to_service(1) as client:
            reply = client.post("/monitor", json=GOOD_JOINT.as_dict()).json()
        kill_service()
        with connect_to_service(2) as client:
            assert client.get(f"/judgements/{GOOD_JOINT.id}").json() == reply
    finally:
        kill_service()
        script.kill()


def test_service_judges_opcua_result(reference):
    async def publish_and_wait():
        controller = Controller()
        await controller.initialize()
        await controller.start()
        Path("opcua.toml").write_text("\n".join(f'outputs.{name} = "{node}"' for name, node in OUTPUTS.items()))
        options = ["--opcua-source", controller.url, "--opcua-config", "opcua.toml", "--journal", "line.sqlite"]
        with run_service("--reference", reference, *LIMITS, *options) as client:
            await wait_until(lambda: controller.outputs.get("Heartbeat"))
            await controller.publish_result(controller.convert_joint(GOOD_JOINT, 1))
            await wait_for_outputs(controller, "R1", OK)
            assert client.get("/judgements/R1").json()["verdict"] == "OK"
        await controller.server.stop()

    asyncio.run(publish_and_wait())
