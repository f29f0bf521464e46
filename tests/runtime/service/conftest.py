import json
import sys

import pytest
from runtime.monitoring.simulated import get_example_monitor
from runtime.service.helpers import TOKEN, run_service

from spr_runtime.cli import main


@pytest.fixture(scope="package")
def service():
    with run_service() as service:
        yield service


@pytest.fixture(scope="package")
def client(service):
    return service.client


@pytest.fixture(scope="package")
def plant_service(tmp_path_factory):
    """A service with a token, a default limit and a catalogue in which some names contain HTML."""
    directory = tmp_path_factory.mktemp("plant")
    tables = {
        "materials": "name,modulus_gpa,poisson,yield_mpa,uts_mpa\n<img src=x>,208,0.3,395,648\n",
        "rivets": "name,diameter_mm,length_mm,hardness\nR-50,5.3,5.0,H4\n<b>R-55</b>,5.3,5.5,H4\n",
        "dies": "name,diameter_mm,depth_mm,pip_mm\nD-9,9,1.8,1\nD-10,10,1.6,0\n",
    }
    options = ["--min-interlock", 0.25]
    for name, text in tables.items():
        (directory / f"{name}.csv").write_text(text)
        options += [f"--{name}", directory / f"{name}.csv"]
    with run_service(*options, env={"SPR_TOKEN": TOKEN}) as service:
        service.client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield service


@pytest.fixture
def command_runner(monkeypatch, capsys):
    """A function that runs `spr` in this process, and returns its exit status and its captured output."""
    monkeypatch.delenv("SPR_TOKEN", raising=False)

    def run_command(command_line, *arguments):
        monkeypatch.setattr(sys, "argv", ["spr", *command_line.split(), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr()

    return run_command


@pytest.fixture
def command_json(command_runner):
    """A function that runs `spr` with --json, and returns its parsed output."""
    return lambda *arguments: json.loads(command_runner(*arguments, "--json", "--device", "cpu")[1].out)


@pytest.fixture(scope="package")
def reference(predictor):
    return get_example_monitor(predictor).reference
