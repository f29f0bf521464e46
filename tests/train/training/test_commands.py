"""The commands of `spr-train`."""

import json

import pytest
from PIL import Image

import spr_runtime as spr


@pytest.mark.slow
def test_simulate_prints_json_and_writes_readable_mask(run_cli, tmp_path):
    mask, picture = tmp_path / "mask.png", tmp_path / "picture.png"
    joint = ("--top", "DC04:0.8", "--middle", "Al5754:1.0", "--bottom", "Al5754:2.0", "--rivet", "C5.3x6.0H4")
    status, stdout, _ = run_cli(
        "simulate", *joint, "--accuracy", "draft", "--json", "--mask", mask, "--picture", picture
    )
    record, section = json.loads(stdout), spr.read_section(mask)
    assert (status, record["basis"], section.basis) == (0, "simulation", "simulation")
    assert spr.measure(section).geometry.interlock_mm == pytest.approx(record["geometry"]["interlock_mm"], abs=0.02)
    assert max(record["force_curve"]["force_kn"]) == pytest.approx(record["peak_force_kn"], abs=1e-3)
    assert Image.open(picture).height > 1000


@pytest.mark.slow
def test_simulate_judges_each_row_by_its_own_limits(run_cli, tmp_path):
    rows = "".join(f"DP600,1.2,Al5754,2.0,{limits}\n" for limits in (",", "0.9,", ",0.1"))
    table = tmp_path / "joints.csv"
    table.write_text(f"top_material,top_mm,bottom_material,bottom_mm,min_interlock_mm,max_button_damage\n{rows}")
    status, stdout, _ = run_cli(
        "simulate", table, "--accuracy", "draft", "--workers", "1", "--min-interlock", "0.1", "--json"
    )
    assert (status, [joint["verdict"] for joint in json.loads(stdout)["joints"]]) == (0, ["OK", "NOT_OK", "NOT_OK"])


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["simulate", "--top", "DP60:1", "--bottom", "Al5754:2"], "DP600"),
        (["simulate", "--top", "DP600:nan", "--bottom", "Al5754:2"], "thickness_mm"),
        (["train", "--out", "run", "--corpus", "nowhere"], "holds no corpus"),
        (["train", "--out", "run", "--preset", "huge"], "no preset"),
        (["train", "--out", "run", "--config", "bad.toml"], "learning_rat"),
        (["train", "--out", "run", "--from", "scalar", "--model", "image"], "kind scalar"),
        (["export", "nowhere", "--out", "model"], "not a training run"),
        (["export", "nowhere", "--out", "."], "holds more than a model"),
    ],
)
def test_invalid_input_exits_with_its_cause(run_cli, tmp_path, monkeypatch, arguments, expected_text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.toml").write_text("learning_rat = 0.1")
    status, stdout, stderr = run_cli(*arguments)
    assert (status, stdout) == (2, "")
    assert expected_text in stderr


@pytest.mark.slow
def test_evaluate_reports_baselines_and_writes_page(run_cli, small_corpus, tmp_path):
    status, stdout, _ = run_cli("evaluate", "--corpus", small_corpus, "--json", "--report", tmp_path / "page.html")
    errors = json.loads(stdout)["errors"]
    assert status == 0
    for baseline in ("nearest training joint", "Gaussian process"):  # which have seen only 32 runs
        assert errors["model"]["interlock_mm"] < errors[baseline]["interlock_mm"]
    page = (tmp_path / "page.html").read_text()
    assert (page.count("data:image/png"), page.count("<figure")) == (1, 8)
