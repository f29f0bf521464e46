"""Limits from a table's columns and from a standard, and the risk of a cracked button, in the commands."""

from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).parents[1] / "tables" / "data"
HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
STACK = "DP600,1.2,Al5754,2.0"
JOINT = "--top DP600:1.2 --bottom Al5754:2.0"
TOOLING = "rivet,die\nC5.3x5H4,9x1.8p1\nC5.3x5.5H4,10x1.6\nC5.3x5H6,9x1.2p1\nHD5.5x5.5H4,10x1.6\n"


def test_predict_judges_row_by_its_own_limit(command):
    (row,) = command("predict --min-interlock 0.2", DATA_DIRECTORY / "row_limits.csv").rows
    assert row["verdict"] == "NOT_OK" and "past the minimum 0.9" in row["reasons"]


def test_row_limits_reach_every_output_and_are_read_back(command):
    Path("j.csv").write_text(f"{HEADER},Spec,min_thickness_mm\nA,{STACK},0.9,\nB,{STACK},,0.9\nC,{STACK},,\n")
    process = command("predict j.csv --column Spec=min_interlock_mm --out out.csv --report r.html --json")
    assert [joint.get("verdict") for joint in process.json["joints"]] == ["NOT_OK", "NOT_OK", None]
    assert Path("r.html").read_text(encoding="utf-8").count("at least 0.9") == 2
    rows = command("predict out.csv --min-interlock 0.2 --out again.csv --json").json["joints"]
    assert [row["verdict"] for row in rows] == ["NOT_OK", "NOT_OK", "OK"]
    assert [row["verdict"] for row in command("predict again.csv").rows] == ["NOT_OK", "NOT_OK", ""]


@pytest.mark.parametrize("line", ["predict j.csv", "select j.csv --tooling t.csv"])
def test_contradictory_row_is_an_error_of_that_row_only(command, line):
    Path("j.csv").write_text(f"{HEADER},min_head_height_mm\nA,{STACK},0.5\nB,{STACK},\n")
    Path("t.csv").write_text(TOOLING)
    process = command(f"{line} --max-head-height 0.3")
    assert process.status == 2 and "line 2: min_head_height_mm cannot exceed" in process.err
    assert "line 3" not in process.err and "B" in process.out


def test_one_plan_serves_equal_stacks_with_different_limits(command):
    rows = f"A,{STACK},0.1,,\nB,{STACK},0.5,,\nC,{STACK},2,,\nD,{STACK},0.1,0.1,0.3\n"
    Path("s.csv").write_text(f"{HEADER},min_interlock_mm,min_head_height_mm,max_head_height_mm\n{rows}")
    Path("t.csv").write_text(TOOLING)
    plan = command("select s.csv --tooling t.csv --out plan.csv --report plan.html --json").json
    stacks = {stack["id"]: stack for stack in plan["stacks"]}
    assert plan["uncovered"] == ["C"] and stacks["B"]["limits"] == {"min_interlock_mm": 0.5}
    assert stacks["B"]["intervals"]["interlock_mm"][0] >= 0.5
    assert [stacks[key]["head_height_mm"] for key in "AD"] == [0, 0.2]
    assert [row["verdict"] for row in command("predict plan.csv").rows] == ["OK"] * 3
    assert "its limits: interlock at least 0.5 mm" in command("select s.csv --tooling t.csv").out


def test_select_without_any_limit_names_the_options(command):
    Path("s.csv").write_text(f"{HEADER}\nA,{STACK}\n")
    process = command("select s.csv")
    assert process.status == 2 and "--min-interlock" in process.err


def test_row_overrides_option_which_overrides_standard(command):
    Path("std.csv").write_text("bottom_metal,min_interlock_mm\naluminium,0.9\n")
    Path("j.csv").write_text(f"{HEADER},min_interlock_mm\nA,{STACK},\nB,{STACK},0.8\nC,Al5754,1.5,DC04,1.5,\n")
    rows = command("predict j.csv --standard std.csv").rows
    assert ["minimum 0.9" in rows[0]["reasons"], "minimum 0.8" in rows[1]["reasons"]] == [True, True]
    assert rows[2]["verdict"] != "OK" and "std.csv gives no min_interlock_mm" in rows[2]["reasons"]
    rows = command("predict j.csv --standard std.csv --min-interlock 0.2").rows
    assert [row["verdict"] for row in rows[:2]] == ["OK", "NOT_OK"]
    assert "would overwrite an input" in command("predict j.csv --standard std.csv --out std.csv").err


@pytest.mark.parametrize("rule", ["", "any,5.3,2\n"])
def test_select_avoids_rivet_size_that_standard_forbids_or_omits(command, rule):
    Path("std.csv").write_text(f"bottom_metal,rivet_diameter_mm,min_interlock_mm\nany,5.5,0.05\n{rule}")
    Path("s.csv").write_text(f"{HEADER}\nA,{STACK}\n")
    Path("t.csv").write_text(TOOLING)
    (stack,) = command("select s.csv --tooling t.csv --standard std.csv --report r.html --json").json["stacks"]
    assert (stack["rivet"], stack["runners_up"]) == ("HD5.5x5.5H4", [])


def test_window_applies_standard_by_nominal_thickness_of_each_cell(command):
    Path("std.csv").write_text("bottom_metal,bottom_from_mm,min_interlock_mm\nany,,0.1\nany,2.05,2\n")
    line = f"window {JOINT} --standard std.csv --x bottom_thickness=2:2.1:0.1 --y clamp=4:4:1 --json"
    assert [cell["state"] for cell in command(line).json["cells"]] == ["OK", "NOT_OK"]


def test_predict_without_limits_warns_of_cracked_button(command):
    process = command("predict --top DP600:1.2 --bottom AlSi9Cu3:2.5")
    assert "Warning: risk of a cracked button" in process.out


@pytest.mark.parametrize(
    ("bottom", "option", "has_warning"),
    [
        ("AlSi9Cu3:2.5", "", True),
        ("AlSi9Cu3:2.5", "--min-interlock 0.1", True),
        ("AlSi9Cu3:2.5", "--max-button-damage 50", False),
        ("Al5754:2", "--max-button-damage 0.1", True),
    ],
)
def test_picture_warns_by_the_given_damage_limit(command, bottom, option, has_warning):
    command(f"predict --top DP600:1.2 --bottom {bottom} {option} --picture joint.svg")
    assert ("risk of a cracked button" in Path("joint.svg").read_text(encoding="utf-8")) == has_warning


@pytest.mark.slow
def test_select_rejects_brittle_bottom_and_suggests_reversal(command):
    plan = command("select --min-interlock 0.1 --min-thickness 0.15 --json", DATA_DIRECTORY / "brittle_bottom.csv").json
    assert plan["causes"] == {"Risk of a cracked button": ["C1", "C2"]}
    assert all("reverse the stack" in reason for reason in plan["why_uncovered"].values())


@pytest.mark.slow
def test_select_covers_structural_castings_and_tests_them_first(command):
    rows = f"plain,{STACK}\nextrusion,22MnB5,1.2,Al6060-T6,3\ncasting,DP600,1.2,AlSi10MnMg-F,3\n"
    Path("s.csv").write_text(f"{HEADER}\n{rows}")
    plan = command("select s.csv --min-interlock 0.1 --min-head-height -0.25 --max-head-height 0.4 --json").json
    assert plan["uncovered"] == [] and plan["coupons"][0] == "casting"
    assert any("casting" in caveat and "may crack" in caveat for caveat in plan["caveats"])
