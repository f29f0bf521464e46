import json

import pytest
import typer
from runtime.helpers import read_card, write_card
from typer.testing import CliRunner

from spr_runtime.cli.doctor import doctor


def run_doctor(*arguments):
    app = typer.Typer()
    app.command()(doctor)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_doctor_passes_healthy_installation(each_predictor):
    result, card = run_doctor("--model", each_predictor.card.name, "--device", "cpu"), each_predictor.card
    assert result.exit_code == 0
    for expected in (
        card.sha256,
        f"{card.name} on cpu",
        "measures.onnx",
        each_predictor.provenance.versions["onnxruntime"],
    ):
        assert expected in result.stdout


def test_both_shipped_models_are_checked_by_default():
    assert {"scalar", "image"} < {finding["subject"] for finding in json.loads(run_doctor("--json").stdout)["findings"]}


@pytest.mark.parametrize("fault", ["missing", "cut short"])
def test_doctor_checks_measures_graph(model_directory, fault):
    path = model_directory / "measures.onnx"
    if fault == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-1])
    result = run_doctor("--model", model_directory, "--device", "cpu", "--json")
    [failed] = [finding for finding in json.loads(result.stdout)["findings"] if finding["status"] == "failed"]
    assert result.exit_code == 1 and "measures.onnx" in failed["detail"] and "directory again" in failed["detail"]


@pytest.mark.parametrize("cause", ["export the model's directory again", "stored case"])
def test_doctor_fails_and_continues_with_other_models(model_directory, cause):
    card = read_card(model_directory)
    card["cases"][-1]["risk"][0] += 0.5
    write_card(model_directory, card if cause == "stored case" else card | {"sha256": "0" * 64})
    result = run_doctor("--model", model_directory, "--model", "scalar", "--device", "cpu", "--json")
    report = json.loads(result.stdout)
    [failed] = [finding for finding in report["findings"] if finding["status"] == "failed"]
    assert (result.exit_code, report["ok"], report["findings"][-1]["subject"]) == (1, False, "scalar on cpu")
    assert str(model_directory) in failed["subject"] and cause in failed["detail"]
