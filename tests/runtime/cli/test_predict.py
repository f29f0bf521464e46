import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

import spr_runtime as spr
from spr_runtime.cli import options as cli_options
from spr_runtime.limits import LIMITS
from spr_runtime.model.pipeline import Model
from spr_runtime.output.makers import prediction_record

PREDICT_JOINT = "predict --top SPFC590DP:1.2 --bottom Al5754:2.0"


def test_predict_json_equals_library_result(command):
    process = command(f"{PREDICT_JOINT} --die 10x1.6 --head-height -0.1 --json")
    joint = spr.Joint(spr.Sheet("SPFC590DP", 1.2), spr.Sheet("Al5754", 2.0), die="10x1.6", head_height_mm=-0.1)
    assert (process.status, process.err) == (0, "")
    assert process.json.keys() >= {"geometry", "defects", "pixel_mm", "intervals", "joint", "model", "device"}
    assert process.json["geometry"] == asdict(spr.Predictor().predict(joint).geometry)


def test_predict_exits_with_0_for_violated_limit(command):
    process = command(f"{PREDICT_JOINT} --min-interlock 5")
    assert process.status == 0 and "NOT_OK" in process.out and "not a measurement" in process.out


def test_predict_mask_reads_back_as_simulation(command):
    predicted = command(f"{PREDICT_JOINT} --mask m.png --picture p.png --json").json
    measured = command("measure m.png --json").json
    assert (measured["basis"], measured["pixel_mm"]) == ("simulation", predicted["pixel_mm"])
    for name in ("interlock_mm", "min_thickness_mm", "bottom_thickness_mm"):
        assert measured["geometry"][name] == pytest.approx(predicted["geometry"][name], abs=0.02)
    with Image.open("p.png") as picture:
        assert picture.format == "PNG"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict", "--top"),
        ("predict --top DP600 --bottom Al5754:2", "MATERIAL:MM"),
        ("predict --top DP60:1 --bottom Al5754:2", "did you mean DP600"),
        ("predict --top DP600:3 --bottom Al5754:2", "top_thickness_mm is 3"),
        (f"{PREDICT_JOINT} --head-height high", "--head-height"),
        (f"{PREDICT_JOINT} --colour red", "--colour"),
        (f"{PREDICT_JOINT} --device tpu", "tpu"),
        (f"{PREDICT_JOINT} --model nowhere", "nowhere"),
        (f"{PREDICT_JOINT} --mask a.png --picture a.png", "both name a.png"),
        (f"{PREDICT_JOINT} --out a.csv", "need a table"),
        (f"{PREDICT_JOINT} --middle DC04", "--middle: write a sheet"),
        (f"{PREDICT_JOINT} --middle DC04:1 --middle DC04:1", "4 sheets"),
        (f"{PREDICT_JOINT} --force 50 --head-height 0", "--force: a rivet is set"),
        (f"{PREDICT_JOINT} --clamp 99", "--clamp: "),
        (f"{PREDICT_JOINT} --rivet C50644A", "--rivet: "),
        ("predict --top DP600:1", "--bottom: "),
        ("predict stacks.csv --adhesive", "--adhesive is for one joint"),
        ("predict stacks.csv --head-height 0", "--head-height is for one joint"),
        ("predict missing.csv", "missing.csv"),
        ("predict stacks.csv --rivet C5.3x5.0H4", "--rivet is for one joint"),
        ("predict stacks.csv --out ./stacks.csv", "would overwrite an input"),
        ("predict stacks.csv --out out.xls", ".xlsx"),
        ("predict stacks.csv --report no/r.html", "no directory"),
        ("window --top DP600:1.2 --bottom Al5754:2", "--min-interlock"),
        ("select stacks.csv --min-interlock nan", "min_interlock_mm"),
        ("measure", "source"),
        ("rivet", "rivet"),
    ],
)
def test_invalid_input_prints_short_error_and_writes_nothing(command, stacks, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    process = command(line)
    assert (process.status, process.out) == (2, "")
    assert message.lower() in process.err.lower() and len(process.err.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_device_error_exits_with_1(command, monkeypatch):
    def raise_device_error(*arguments, **options):
        raise spr.DeviceError("no CUDA here", "test_error")

    monkeypatch.setattr(cli_options, "Predictor", raise_device_error)
    process = command(PREDICT_JOINT)
    assert (process.status, process.err) == (1, "error: no CUDA here\n")


def test_predict_table_keeps_all_rows_and_columns(command, stacks):
    process = command("predict stacks.csv")
    single = command("predict --top DP600:1.2 --bottom Al5754:2 --head-height -0.1 --json").json
    first, _, typo, heavy = process.rows
    assert process.status == 2 and "line 4" in process.err and "line 5" in process.err
    assert {name: float(first[name]) for name in single["geometry"]} == pytest.approx(single["geometry"], abs=1e-4)
    assert (first["id"], first["Note"], first["basis"], first["error"]) == ("'=1+1", "Tür", "simulation", "")
    assert (first["input_interlock_mm"], first["input_head_height_mm"]) == ("9,87", "-0.1")
    assert "unknown material" in typo["error"] and not typo["interlock_mm"]
    assert "trained range" in heavy["error"] and heavy["Note"] == "kept"


@pytest.mark.parametrize("arguments", ["stacks.csv", "--top DP600:3 --bottom Al5754:2"])
def test_predict_advises_simulation_for_joint_out_of_range(command, stacks, arguments):
    assert command(f"predict {arguments}").err.count("`spr-train simulate`") == 1


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_predict_output_round_trips(command, stacks, name):
    assert command(f"predict stacks.csv --min-interlock 5 --out {name}").out == ""
    expected, written = ([(row.id, row.joint) for row in spr.read_joints(path)] for path in (stacks, name))
    assert written == expected
    assert spr.read_joints(name)[0].text("verdict") == "NOT_OK"
    assert name == "out.csv" or openpyxl.load_workbook(name).active["A2"].data_type == "s"


def test_materials_option_adds_user_materials(command):
    Path("own.csv").write_text("name,modulus_gpa,poisson,uts_mpa\nOurs,70,0.33,265\n")
    process = command("predict --top DP600:1.2 --bottom ours:2 --materials own.csv --json")
    assert process.json["joint"]["bottom"]["material"]["uts_mpa"] == 265
    _, *catalogue, user_line = command("materials --materials own.csv").out.splitlines()
    assert len(catalogue) == len(spr.MATERIALS) and all("typical" in line for line in catalogue)
    assert user_line.split() == ["Ours", "70", "0.33", "assumed", "265", "(0.54)", "own.csv"]


def test_materials_command_isolates_unknown_grade(command):
    process = command("materials AL9-XYZ DP600+Z100 CFRP")
    assert process.status == 2 and "as DP600" in process.out
    assert "'AL9-XYZ'" in process.err and "'CFRP'" in process.err


@pytest.mark.slow
def test_predict_single_joint_imports_no_unused_library():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import spr_runtime.cli as c; c.main()"
    process = subprocess.run(
        [sys.executable, "-c", script, *PREDICT_JOINT.split()], capture_output=True, text=True, check=True
    )
    assert not {"rich", "jinja2", "openpyxl", "PIL"} & set(process.stdout.split())


def test_version_option_prints_version(command):
    process = command("--version")
    assert (process.status, process.out) == (0, f"spr {spr.__version__}\n")


@pytest.mark.parametrize("name", LIMITS)
def test_each_limit_has_an_option(command, name):
    flag = "--" + name.removesuffix("_mm").removesuffix("_kn").replace("_", "-")
    result = spr.Predictor().predict(spr.Joint(spr.Sheet("SPFC590DP", 1.2), spr.Sheet("Al5754", 2.0)))
    assert command(f"{PREDICT_JOINT} {flag} 0.7 --json").json == prediction_record(result, spr.Limits(**{name: 0.7}))


def test_part_numbers_appear_in_all_outputs(command):
    Path("rivets.csv").write_text("name,diameter_mm,length_mm,hardness\nK-17,5.3,5.0,H4\n")
    Path("dies.csv").write_text("name,diameter_mm,depth_mm\nDZ <9>,10,1.6\n")
    Path("j.csv").write_text(
        "top_material,top_mm,bottom_material,bottom_mm,rivet,die\nSPFC590DP,1.2,Al5754,2,k-17,DZ <9>\n"
    )
    user_tables = "--rivets rivets.csv --dies dies.csv"
    record = command(f"{PREDICT_JOINT} {user_tables} --rivet K-17 --die dz<9> --json").json
    assert (record["joint"]["rivet"], record["joint"]["die"]) == ("K-17", "DZ <9>")
    assert record["geometry"] == command(f"{PREDICT_JOINT} --die 10x1.6 --json").json["geometry"]
    assert "rivet K-17, die DZ <9>" in command(f"{PREDICT_JOINT} {user_tables} --rivet K-17 --die dz<9>").out
    (row,) = command(f"predict j.csv {user_tables} --report r.html").rows
    assert (row["rivet"], row["die"]) == ("K-17", "DZ <9>")
    assert '>DZ &lt;9&gt;</th><td class="number">10</td><td class="number">1.6<' in Path("r.html").read_text("utf-8")
    assert "would overwrite an input" in command(f"predict j.csv {user_tables} --out dies.csv").err


def test_predict_output_keeps_middle_sheet_and_setting(command):
    Path("j.csv").write_text(
        "top_material,top_mm,middle_material,middle_mm,bottom_material,bottom_mm,force_kn,clamp_kn,adhesive\n"
        "DP600,1.2,DC04,0.8,Al5754,2,55,8,yes\nDP600,1.2,,,Al5754,2,,,\n"
    )
    command("predict j.csv --out out.csv")
    assert [row.joint for row in spr.read_joints("out.csv")] == [row.joint for row in spr.read_joints("j.csv")]


@pytest.fixture
def override_results(monkeypatch):
    """A function that overrides fields of every prediction."""

    def override(**fields):
        build_result = Model._build_result
        monkeypatch.setattr(Model, "_build_result", lambda *arguments: replace(build_result(*arguments), **fields))

    return override


def test_force_and_damage_appear_in_all_outputs(command, stacks, override_results):
    curve = spr.ForceCurve((0.0, 4.0, 6.3), (0.0, 20.0, 91.5))
    override_results(peak_force_kn=91.5, button_damage=0.75, force_curve=curve)
    record = command(f"{PREDICT_JOINT} --min-interlock 0.1 --json").json
    assert (record["peak_force_kn"], record["button_damage"], record["force_curve"]) == (91.5, 0.75, curve.as_dict())
    assert (record["verdict"], record["unchecked"], record["caveats"]) == ("NOT_OK", [], [])
    assert "peak force 91.5 kN" in " ".join(command(PREDICT_JOINT).out.split())
    row = command("predict stacks.csv --report r.html --out out.csv --json").json["joints"][0]
    written = spr.read_joints("out.csv")[0]
    assert (row["peak_force_kn"], written.number("peak_force_kn"), written.number("stroke_step_mm")) == (
        91.5,
        91.5,
        0.1,
    )
    assert written.text("force_curve").split()[40::23] == ["20.0", "91.5"]
    page = Path("r.html").read_text("utf-8")
    assert page.count('class="force_curve"') == 2 and ">91.5<" in page and ">0.75<" in page


def test_unchecked_force_is_reported_in_all_outputs(command, stacks, override_results):
    override_results(peak_force_kn=None)
    caveat = "The model gives no peak force, so the limit of 80 kN was not checked."
    assert caveat in command(f"{PREDICT_JOINT} --min-interlock 0.1").out
    assert command(f"{PREDICT_JOINT} --min-interlock 0.1 --json").json["caveats"] == [caveat]
    assert command("predict stacks.csv --min-interlock 0.1 --report r.html").rows[0]["caveats"] == caveat
    assert caveat in Path("r.html").read_text("utf-8")


def test_commands_do_not_overwrite_model_files(command, stacks):
    shutil.copytree(spr.Predictor().directory, "own")
    os.link("own/card.json", "card.csv")
    for line in ("predict stacks.csv --out card.csv", "select stacks.csv --min-interlock 0.1 --report card.csv"):
        process = command(f"{line} --model own")
        assert process.status == 2 and "would overwrite an input" in process.err


@pytest.mark.slow
def test_select_escapes_ids_for_terminal(stacks):
    text = "id,top_material,top_mm,bottom_material,bottom_mm\n\x1b[2J\u0141\u94c6,DP600,1.2,Al5754,2\n"
    stacks.write_text(text, encoding="utf-8-sig")
    line = [sys.executable, "-c", "import spr_runtime.cli as c; c.main()", "select", "stacks.csv"]
    line += ["--tooling", "tooling.csv", "--min-interlock", "0.1"]
    process = subprocess.run(
        line, capture_output=True, cwd=stacks.parent, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (
        process.returncode == 0
        and rb"\x1b[2J\u0141\u94c6" in process.stdout
        and b"\x1b" not in process.stdout + process.stderr
    )
