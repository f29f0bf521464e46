"""Reading a lab's table for a calibration. The tables in data/ hold simulated values."""

import pytest
from runtime.lab.plant import COLUMNS, DATA_DIRECTORY, STACKS, UNCALIBRATED, calibrate_to_rows, read_lab_rows

import spr_runtime as spr


@pytest.mark.slow
def test_gauge_column_is_not_a_measure():
    calibration = spr.calibrate(DATA_DIRECTORY / "lab_gauge_heading.csv", UNCALIBRATED)
    assert calibration.offsets.keys() == calibration.errors_after.keys() == {"interlock_mm", "min_thickness_mm"}
    assert calibration.doubts == []


def test_measured_gauge_column_is_not_a_measure(tmp_path):
    joints, table = read_lab_rows(tmp_path, *({"Bottom thickness": mm, "interlock_mm": 0.5} for mm in (1.98, 2.03)))
    assert joints[0].measured == {"interlock_mm": 0.5}
    assert "'Bottom thickness' is the bottom sheet's gauge" in table.notes[0]
    joints, _ = read_lab_rows(tmp_path, {"Bottom thickness": 0.6})
    assert joints[0].measured == {"bottom_thickness_mm": 0.6}


@pytest.mark.slow
def test_calibration_uses_both_interlock_sides():
    calibration = spr.calibrate(DATA_DIRECTORY / "lab_left_and_right.csv", UNCALIBRATED)
    assert calibration.joints[0].measured["interlock_mm"] == pytest.approx(0.38)
    assert calibration.errors_after["interlock_mm"] < calibration.errors_before["interlock_mm"] / 3
    assert "from Interlock left, Interlock right" in calibration.summary()


@pytest.mark.parametrize(
    ("left", "right", "name", "value"),
    [
        ("left_interlock_mm", "right_interlock_mm", "interlock_mm", 0.5),
        ("Interlock (L) [mm]", "Interlock (R) [mm]", "interlock_mm", 0.5),
        ("LH undercut", "RH undercut", "interlock_mm", 0.5),
        ("Interlock 1", "Interlock 2", "interlock_mm", 0.5),
        ("Min. thickness left", "Min. thickness right", "min_thickness_mm", 0.4),
        ("Bottom thickness L", "Bottom thickness R", "bottom_thickness_mm", 0.5),
    ],
)
def test_sides_are_combined_as_on_a_section(tmp_path, left, right, name, value):
    joints, _ = read_lab_rows(tmp_path, {left: 0.6, right: 0.4}, {left: "-", right: 0.45})
    assert [joint.measured for joint in joints] == [{name: value}, {name: 0.45}]


def test_measured_head_height_is_target_if_none_is_given(tmp_path):
    [joint], _ = read_lab_rows(tmp_path, {"Head height left": 0.1, "Head height right": 0.2, "interlock_mm": 0.5})
    assert (joint.joint["head_height_mm"], joint.measured) == (0.15, {"interlock_mm": 0.5})


def test_force_beside_head_height_is_a_measure(tmp_path):
    [joint], _ = read_lab_rows(tmp_path, {"head_height_mm": 0.1, "Force [kN]": 48})
    assert (joint.joint["force_kn"], joint.measured) == (None, {"peak_force_kn": 48})


@pytest.mark.parametrize(
    ("samples", "used"),
    [(["A1", "A2", "Mean", "Std. dev."], ["A1", "A2"]), (["A mean", "A SD", "B mean", "SD"], ["A mean", "B mean"])],
)
def test_statistics_rows_are_skipped(tmp_path, samples, used):
    joints, table = read_lab_rows(tmp_path, *({"Sample": sample, "interlock_mm": 0.5} for sample in samples))
    assert [joint.id for joint in joints] == used
    assert table.notes[0].startswith("Left out as means or deviations of other rows: lines")


def test_target_column_is_not_a_measure(tmp_path):
    [joint], table = read_lab_rows(tmp_path, {"interlock_mm": 0.5, "Min thickness target": 0.2})
    assert joint.measured == {"interlock_mm": 0.5}
    assert table.notes == ["The column 'Min thickness target' is a target, not a measure."]


def test_left_out_row_is_skipped(tmp_path):
    joints, table = read_lab_rows(tmp_path, {"interlock_mm": 0.5}, {"top_material": "?", "left_out": "wrong coil"})
    assert (len(joints), table.notes) == (1, ["Left out by the column left_out: line 3."])


@pytest.mark.parametrize(
    ("cells", "stacks", "cause"),
    [
        ({"interlock_mm": 0.5}, 3, "4 different stacks"),
        ({"interlock_mm": ""}, 6, "the table has 0"),
        ({"colour": "red"}, 6, "no measured column"),
        ({"interlock_mm": 520}, 6, "line 2: interlock_mm"),
        ({"interlock_mm": 0.02}, 6, "another unit"),
        ({"Interlock (µm)": 520, "min_thickness_mm": 0.5}, 6, "is in um. Convert it to mm"),
        ({"Undercut left [in]": 0.02, "min_thickness_mm": 0.5}, 6, "is in inch"),
        ({"Interlock 1": 0.5, "Interlock 2": 0.5, "Interlock 3": 0.5}, 6, "'Interlock 3' is a third value"),
        ({"interlock_mm": 1.9, "effective_length_mm": 0.5}, 6, "interlock_mm is .* contain another measure"),
        ({"interlock_mm": "good"}, 6, "line 2: interlock_mm must be a number"),
        ({"interlock_mm": 0.5, "basis": "simulation"}, 6, "predicted values"),
        ({"interlock_mm": 0.5, "basis": "measured sections"}, 6, "predicted values"),
    ],
)
def test_unusable_table_raises_with_cause(tmp_path, cells, stacks, cause):
    with pytest.raises(spr.InputError, match=cause):
        calibrate_to_rows(tmp_path, [dict(zip(COLUMNS, stack, strict=True)) | cells for stack in STACKS[:stacks]])
