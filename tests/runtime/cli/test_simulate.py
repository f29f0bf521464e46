"""`spr-train simulate`, at the accuracy of tests."""

import os
import re
from pathlib import Path

import pytest
from PIL import Image

import spr_runtime as spr
from spr_train import simulating
from spr_train.cli import main

STACK = spr.Joint(spr.Sheet("DC04", 1.0), spr.Sheet("Al5754", 2.0))


@pytest.fixture
def simulate(command):
    return lambda line: command(f"simulate --accuracy test {line}", main=main)


@pytest.mark.slow
def test_simulate_single_joint_accepts_all_options(simulate):
    joint = "--top DC04:0.8 --middle Al5754:1 --bottom Al5754:2 --rivet C5.3x6H4 --force 40 --clamp 6 --adhesive"
    record = simulate(f"{joint} --max-force 30 --json --picture p.png --mask m.png").json
    setting = [record["joint"][name] for name in ("head_height_mm", "force_kn", "clamp_kn", "adhesive")]
    assert (setting, record["joint"]["middle"]["thickness_mm"]) == ([None, 40, 6, True], 1)
    assert record["peak_force_kn"] == pytest.approx(40, rel=0.03) and record["button_damage"] > 0
    assert (record["basis"], record["verdict"], record["unchecked"]) == ("simulation", "NOT_OK", [])
    assert 0.5 < record["die_fill"] <= 1
    assert record["force_curve"].keys() == {"stroke_mm", "force_kn"}
    assert spr.read_section("m.png").origin == "simulated"
    with Image.open("p.png") as picture:
        assert picture.height > picture.width * 1.4  # with the stages, the curve and the fields below the section


@pytest.mark.slow
def test_simulate_table_has_outputs_of_predict(simulate, command):
    Path("j.csv").write_text(
        "id,top_material,top_mm,bottom_material,bottom_mm,force_kn,zone\n"
        "A,DC04,1,Al5754,2,,<b>\nB,DC04,1,Al5754,2,,\nburied,DC04,1,Al5754,2,190,\ntypo,DC4x,1,Al5754,2,,\n"
    )
    result = simulate("j.csv --min-interlock 0.05 --report r.html --workers 1")
    first, second, buried, typo = result.rows
    assert result.status == 2 and list(first) == list(command("predict j.csv --min-interlock 0.05").rows[0])
    assert (first["basis"], first["verdict"], first["interlock_mm_low"], first["caveats"]) == (
        "simulation",
        "OK",
        "",
        "",
    )
    assert first["model"].startswith("solver") and first["interlock_mm"] == second["interlock_mm"]
    assert max(map(float, first["force_curve"].split())) == pytest.approx(float(first["peak_force_kn"]), rel=0.05)
    assert "not reached" in buried["error"] and "unknown material" in typo["error"]
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("<article") == 2 and "&lt;b&gt;" in page and not re.search("(?i)predict|90% interval", page)


def crash_on_thick_top_sheet(joint, accuracy):
    if joint.top.thickness_mm > 1:
        os._exit(1)
    return f"done at {accuracy}"


@pytest.mark.slow
def test_simulate_joints_isolates_process_crash():
    joints = [spr.Joint(spr.Sheet("DC04", mm), STACK.bottom) for mm in (0.8, 1.2, 1.0)]
    attempts = simulating.simulate_joints(joints, "test", workers=1, attempt=crash_on_thick_top_sheet)
    assert list(attempts.values()) == ["done at test", simulating.WORKER_TERMINATED, "done at test"]


def test_attempt_joint_reports_numerical_exception(monkeypatch):
    monkeypatch.setattr(simulating, "simulate", lambda joint, accuracy: 1 / 0)
    assert "ZeroDivisionError" in simulating.try_simulate_joint(STACK, "test").text


def test_simulate_joints_rejects_too_many_joints():
    with pytest.raises(spr.InputError, match="the limit is 10,000"):
        simulating.simulate_joints([STACK] * 10_001)
