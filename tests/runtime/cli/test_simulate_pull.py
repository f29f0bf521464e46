"""`spr-train simulate --pull-test`."""

from pathlib import Path

import pytest
from PIL import Image

from spr_train.cli import main

JOINT = "--top SPFC590DP:1.2 --bottom Al5754:2.0"


@pytest.fixture
def simulate(command):
    return lambda line: command(f"simulate --accuracy test {line}", main=main)


@pytest.mark.slow
def test_pull_test_json_has_strength_mode_grip_radius_and_curve(simulate):
    record = simulate(f"{JOINT} --pull-test --grip-radius 9 --json --pull-picture pull.png").json
    assert (record["failure_mode"], record["grip_radius_mm"]) == ("leg_pull_out", 9)
    assert record["tension_strength_kn"] == pytest.approx(max(record["pull_curve"]["force_kn"]), abs=1e-4)
    assert "not validated against measurement" in record["strength_basis"]
    with Image.open("pull.png") as picture:
        assert picture.size == (1200, 750)


@pytest.mark.slow
def test_pull_test_text_names_grip_radius(simulate):
    assert "at a grip radius of 11 mm is simulated, not validated" in simulate(f"{JOINT} --pull-test").out


@pytest.mark.slow
def test_pull_test_of_table_skips_joint_with_defect(simulate):
    Path("joints.csv").write_text("top_material,top_mm,bottom_material,bottom_mm\nDC04,1,Al5754,2\nAl5754,6,Al5754,2\n")
    sound, failed = simulate("joints.csv --pull-test --workers 1 --json").json["joints"]
    assert sound["tension_strength_kn"] > 0
    assert (failed["tension_strength_kn"], failed["failure_mode"]) == (None, None)
    assert any("skipped" in caveat for caveat in failed["caveats"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{JOINT} --grip-radius 9", "--grip-radius requires --pull-test"),
        (f"{JOINT} --pull-picture pull.png", "--pull-picture requires --pull-test"),
        (f"{JOINT} --pull-test --grip-radius 30", "grip_radius_mm"),
        (f"{JOINT} --pull-test --pull-picture pull.gif", "pull.gif"),
        (f"{JOINT} --pull-test --pull-picture a.png --picture a.png", "a.png"),
        ("joints.csv --pull-test --pull-picture pull.png", "for one joint"),
    ],
)
def test_pull_test_rejects_invalid_options(simulate, arguments, message):
    result = simulate(arguments)
    assert result.status == 2
    assert message in result.err
