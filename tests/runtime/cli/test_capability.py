import csv

import pytest

JOINT = "--top DP600:1.2 --bottom Al5754:2.0"


def test_capability_json_has_lowest_cpk(command):
    record = command(f"capability {JOINT} --min-interlock 0.45 --min-thickness 0.2 --json").json
    interlock = record["quantities"]["interlock_mm"]
    assert record["cpk"] == pytest.approx((interlock["mean"] - 0.45) / (3 * interlock["process_std"]))
    assert record["cpk_interval"][0] < record["cpk"] < record["quantities"]["min_thickness_mm"]["cpk"]


def test_capability_text_shows_scatter_sources_and_basis(command):
    out = command(f"capability {JOINT} --min-interlock 0.3 --scatter friction=12% --tolerance strength=9%").out
    assert all(part in out for part in ("friction 12%", "strength 3%", "Sources of the variance", "not a measurement"))


def test_capability_table_uses_row_limits_and_reports_invalid_rows(command, tmp_path):
    (tmp_path / "joints.csv").write_text(
        "id,top_material,top_mm,bottom_material,bottom_mm,rivet,die,min_interlock_mm\n"
        "typo,DP60,1.2,Al5754,2,C5.3x5H4,9x1.8p1,\n"
        "shared,DP600,1.2,Al5754,2,C5.3x5H4,9x1.8p1,\n"
        "strict,DP600,1.2,Al5754,2,C5.3x5H4,9x1.8p1,1.0\n"
    )
    result = command("capability joints.csv --min-interlock 0.2 --out out.csv")
    assert result.status == 2 and "line 2" in result.err and result.out.index("strict") < result.out.index("shared")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        typo, shared, strict = csv.DictReader(file)
    assert typo["error"] and not typo["cpk"] and float(shared["cpk"]) > 1 > 0 > float(strict["cpk"])
    record = command("capability joints.csv --min-interlock 0.2 --json").json
    assert [joint["cpk"] is None for joint in record["joints"]] == [True, False, False]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(JOINT, "--min-interlock"), ("--min-interlock 0.2", "give a table"), (f"joints.csv {JOINT}", "is for one joint")],
)
def test_capability_rejects_incomplete_or_conflicting_options(command, arguments, cause):
    result = command(f"capability {arguments}")
    assert result.status == 2 and cause in result.err
