import csv
import json
import shutil

import numpy as np
import pytest
from runtime.helpers import run_python
from runtime.monitoring.simulated import (
    GOOD_ROWS,
    GOOD_TABLE,
    JOINTS_TABLE,
    SHIFT_ROWS,
    SHIFT_TABLE,
    TABLE_DIRECTORY,
    convert_to_kn,
    get_example_monitor,
)

import spr_runtime as spr
from spr_runtime.cli.advice import format_reason
from spr_runtime.tables import reader, size_limits
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.writer import write_table

COLUMNS = ["id", "joint", "stack_mm", "rivet_length_mm", "head_height_mm", "stroke_step_mm", "force_curve"]


@pytest.fixture
def monitor(predictor):
    return get_example_monitor(predictor)


@pytest.fixture
def monitor_command(command, monitor, tmp_path):
    monitor.reference.save(tmp_path / "line.json")
    options = "--reference line.json --min-interlock 0.1 --max-head-gap 1 --device cpu"
    return lambda table, *arguments: command(f"monitor {options}", table, *arguments)


def build_table(separator=" ", decimal_mark="."):
    rows = [COLUMNS]
    for joint in (convert_to_kn(row.joint) for row in SHIFT_ROWS[:12]):
        forces = separator.join(f"{force:.2f}".replace(".", decimal_mark) for force in joint.force_curve)
        rows.append([*(str(getattr(joint, name)).replace(".", decimal_mark) for name in COLUMNS[:-1]), forces])
    return rows


def extract_results(rows):
    return [(row["id"], row["verdict"], row["fault"], row["interlock_mm"][:5]) for row in rows]


def test_monitor_prints_judgements_in_table_order(monitor_command, monitor, tmp_path):
    result = monitor_command(SHIFT_TABLE, "--records", "all.jsonl")
    assert result.status == 0 and "not measured" in result.err
    records = (tmp_path / "all.jsonl").read_text().splitlines()
    for source, row, record in zip(SHIFT_ROWS, result.rows, records, strict=True):
        judgement = monitor.replay(record)
        assert (row["id"], row["verdict"], row["fault"]) == (source.joint.id, judgement.verdict, judgement.fault or "")
        assert (row["origin"], row["simulated_as"]) == ("inferred", source.row.text("simulated_as"))
        if interval := judgement.interval("interlock_mm"):
            assert [float(row[f"interlock_mm_{end}"]) for end in ("low", "high")] == pytest.approx(interval, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delimiter", "separator", "decimal_mark"),
    [(",", ",", "."), (",", ", ", "."), (",", ";", "."), (";", " ", ","), (";", ";", ","), ("\t", "|", ",")],
)
def test_monitor_reads_csv_dialects(monitor_command, tmp_path, delimiter, separator, decimal_mark):
    write_table(tmp_path / "clean.xlsx", build_table())
    header, *rows = build_table(separator, decimal_mark)
    with (tmp_path / "saved.csv").open("w", newline="", encoding="cp1252") as file:
        csv.writer(file, delimiter=delimiter).writerows([["Spätschicht"], [], map(str.upper, header), [], *rows])
    expected = extract_results(monitor_command("clean.xlsx").rows)
    assert extract_results(monitor_command("saved.csv").rows) == expected != []


@pytest.mark.slow
def test_monitor_uses_given_encoding(monitor_command, tmp_path):
    header, row, *_ = GOOD_TABLE.read_text().splitlines()
    (tmp_path / "shift.csv").write_text(f"note,{header}\nΩ,{row}", encoding="cp1253")
    assert monitor_command("shift.csv", "--encoding", "cp1253").rows[0]["note"] == "Ω"


def test_monitor_holds_invalid_rows_and_judges_others(monitor_command, tmp_path):
    rows = build_table()
    write_table(tmp_path / "clean.csv", rows)
    rows[1][1] = "untaught"
    rows[2][2] = "thick"
    rows[3][-1] = ""
    write_table(tmp_path / "bad.csv", rows)
    result = monitor_command("bad.csv")
    assert result.status == 2 and "line 2: the reference has no recipe" in result.err
    assert "line 3: stack_mm" in result.err
    assert [bool(row["error"]) for row in result.rows[:3]] == [True, True, False]
    assert all(row["verdict"] != "OK" and row["reasons"] for row in result.rows[:3])
    assert extract_results(result.rows[3:]) == extract_results(monitor_command("clean.csv").rows[3:])


@pytest.mark.slow
def test_monitor_does_not_skip_empty_joint_as_comment(monitor_command, tmp_path):
    write_table(tmp_path / "shift.xlsx", [*build_table()[:2], ["#14", "rail", *[None] * 4, "-"]])
    rows = monitor_command("shift.xlsx").rows
    assert [(row["id"], row["verdict"]) for row in rows[1:]] == [("#14", "NOT_DECIDABLE")]


@pytest.mark.slow
def test_monitor_judges_peak_force_column(monitor_command, tmp_path):
    header, good = build_table()[:2]
    write_table(tmp_path / "shift.csv", [[*header, "Fmax [kN]"], *([*good, peak] for peak in (None, 85, 6e4, "high"))])
    rows = monitor_command("shift.csv").rows
    assert [row["verdict"] for row in rows] == ["OK", "NOT_OK", "NOT_DECIDABLE", "NOT_DECIDABLE"]
    (reason,) = list(spr.read_set_joints("shift.csv"))[2].error_reasons
    assert (reason.code, reason.values["heading"]) == ("peak_force_implausible", "Fmax [kN]")
    assert rows[2]["error"] == format_reason(reason)
    assert rows[3]["reasons"] == f"the row cannot be read: {rows[3]['error']}"


@pytest.mark.slow
def test_monitor_passes_through_all_other_columns(monitor_command, tmp_path):
    header, row, *_ = GOOD_TABLE.read_text().splitlines()
    (tmp_path / "shift.csv").write_text(f"verdict,,input_verdict,{header}\na,b,c,{row}")
    result = monitor_command("shift.csv")
    assert result.status == 2 and '--keep "column 2"' in result.err
    (output_row,) = monitor_command("shift.csv", "--keep", "column 2").rows
    assert [output_row[name] for name in ("input_verdict", "column 2", "input_input_verdict")] == ["a", "b", "c"]


@pytest.mark.slow
def test_monitor_report_has_trends_and_held_curves_and_escapes_text(monitor_command, tmp_path):
    held_id = next(row.joint.id for row in SHIFT_ROWS if row.row.text("simulated_as") == "top sheet missing")
    text = SHIFT_TABLE.read_text().replace(held_id, "=1+1<script>").replace("simulated_as", "Verdict")
    (tmp_path / "shift.csv").write_text(text)
    assert monitor_command("shift.csv", "--report", "shift.html", "--out", "out.xlsx").status == 0
    rows = read_table("out.xlsx", ["id", "verdict", "input_Verdict"])
    page = (tmp_path / "shift.html").read_text()
    assert "<script" not in page and "=1+1&lt;script&gt;" in page and "=1+1<script>" in [row.text("id") for row in rows]
    assert page.count("inferred interlock, mm</text>") == 2
    assert page.count('class="force_curve"') == sum(row.text("verdict") != "OK" for row in rows)


@pytest.mark.slow
def test_monitor_draws_requested_section(monitor_command, tmp_path):
    header, good = build_table()[:2]
    write_table(tmp_path / "shift.csv", [header, good])
    assert monitor_command("shift.csv", "--section", good[0], "--picture", "joint.svg").status == 0
    assert "Inferred from gauges" in (tmp_path / "joint.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("section_id", "phrase"),
    [(SHIFT_ROWS[0].joint.id, "lines 2 and 3 both have the id"), ("x", "no joint with the id")],
)
def test_monitor_rejects_ambiguous_or_unknown_section_id(monitor_command, tmp_path, section_id, phrase):
    header, good = build_table()[:2]
    write_table(tmp_path / "shift.csv", [header, good, good])
    result = monitor_command("shift.csv", "--section", section_id, "--picture", "joint.svg")
    assert len(result.rows) == 2 and result.status == 2 and phrase in result.err


def test_monitor_does_not_overwrite_input(monitor_command):
    shutil.copy(SHIFT_TABLE, "shift.csv")
    assert "would overwrite an input" in monitor_command("shift.csv", "--out", "shift.csv").err


@pytest.mark.slow
def test_line_control_example_releases_only_ok_joints(monitor):
    decisions = list(map(json.loads, run_python(TABLE_DIRECTORY.parent / "line_control.py").splitlines()))
    assert [decision["id"] for decision in decisions] == [row.joint.id for row in SHIFT_ROWS]
    assert {decision["release"] for decision in decisions} == {True, False}
    for decision in decisions:
        is_ok = monitor.replay(decision["record"]).verdict == "OK"
        assert decision["release"] == is_ok == (not decision["for_the_operator"])


@pytest.mark.slow
def test_curves_alone_need_no_recipe_and_no_limits(command, tmp_path):
    for name, rows in (("good.csv", GOOD_ROWS), ("shift.csv", SHIFT_ROWS)):
        cells = [[row.joint.id, row.joint.joint, row.joint.force_curve] for row in rows]
        write_table(tmp_path / name, [["id", "program", "curve"], *cells])
    assert command("teach good.csv --force-scale 0.03 --out alone.json --device cpu").status == 0
    result = command("monitor shift.csv --force-scale 0.03 --reference alone.json --report shift.html --device cpu")
    assert result.status == 0 and "no measures are inferred" in result.err
    is_held = np.array([row["verdict"] != "OK" for row in result.rows])
    is_faulty = np.array([bool(row.row.text("simulated_fault")) for row in SHIFT_ROWS])
    assert is_held[~is_faulty].mean() < 0.04 and is_held[is_faulty].mean() > 0.7
    report = (tmp_path / "shift.html").read_text()
    assert report.index('id="held"') < report.index('id="recipes"') and "no measures are inferred" in report


@pytest.mark.slow
def test_stroke_step_applies_to_all_rows(monitor_command, tmp_path):
    rows = build_table()
    write_table(tmp_path / "with.csv", rows)
    write_table(tmp_path / "without.csv", [[*row[:5], row[6]] for row in rows])
    expected = extract_results(monitor_command("with.csv").rows)
    assert extract_results(monitor_command("without.csv", "--stroke-step", 0.04).rows) == expected
    assert "OK" not in {row["verdict"] for row in monitor_command("without.csv").rows}


@pytest.mark.slow
def test_limit_columns_apply_to_recipe_and_to_row(command, tmp_path):
    header, *recipes = JOINTS_TABLE.read_text().splitlines()
    (tmp_path / "joints.csv").write_text("\n".join([f"{header},min_interlock_mm", *(f"{row},3" for row in recipes)]))
    assert command("teach --joints joints.csv --out own.json --device cpu", GOOD_TABLE).status == 0
    headings, *rows = build_table()
    write_table(
        tmp_path / "shift.csv", [[*headings, "max_force_kn"], [*rows[0], 20], *([*row, None] for row in rows[1:])]
    )
    result = command("monitor shift.csv --reference own.json --device cpu")
    assert {row["verdict"] for row in result.rows} == {"NOT_OK"} and "the minimum 3" in result.out
    assert ["the maximum 20" in row["reasons"] for row in result.rows] == [True] + [False] * 11


def test_table_past_row_limit_is_refused_before_first_row(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_STREAMED_ROWS", len(SHIFT_ROWS))
    assert next(spr.read_set_joints(SHIFT_TABLE)).joint.id == "S001"
    monkeypatch.setattr(reader, "STREAM_CHUNK_LINES", 10)
    monkeypatch.setattr(size_limits, "MAX_STREAMED_ROWS", len(SHIFT_ROWS) - 1)
    with pytest.raises(spr.InputError, match="too large"):
        next(spr.read_set_joints(SHIFT_TABLE))
