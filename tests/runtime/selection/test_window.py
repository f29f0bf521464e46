"""The process window, with a fake predictor whose outputs are linear."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from runtime.selection.fakes import STACK, FakePredictor

import spr_runtime as spr
from spr_runtime.model.features import compute_features
from spr_runtime.output.window_text import format_window
from spr_runtime.selection.axes import AXIS_INPUTS, parse_axis, replace_input

LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.2)


def linear_truth(joint):
    """Pass from a length of 4.5 mm, or 4.75 mm with thick sheets, and at a depth of 1.4 to 1.8 mm."""
    beyond_mm = joint.rivet.length_mm - joint.stack_mm
    depth_mm = joint.die.depth_mm
    if not (3.9 < joint.rivet.length_mm < 5.8 and 1.15 < depth_mm < 2.15):
        return None
    return {"interlock_mm": beyond_mm / 4, "min_thickness_mm": 2.05 - depth_mm, "peak_force_kn": 215 - 100 * depth_mm}


@pytest.fixture(scope="module")
def window():
    return spr.window(STACK, LIMITS, predictor=FakePredictor(linear_truth))


def test_window_finds_ok_region_and_edges(window):
    lengths = (4.75, 5.0, 5.25, 5.5, 5.75)
    assert {(cell.x, cell.y) for cell in window.ok} == {(x, y) for x in lengths for y in (1.4, 1.5, 1.6, 1.7, 1.8)}
    assert {cell.x for cell in window if cell.state == "NOMINAL_ONLY"} == {4.5}
    assert window.edges == {
        "less rivet_length_mm": ["interlock_mm"],
        "more rivet_length_mm": ["out_of_range"],
        "less die_depth_mm": ["peak_force_kn"],
        "more die_depth_mm": ["min_thickness_mm"],
    }
    assert (window.centre.joint.rivet.length_mm, window.centre.joint.die) == (5.25, spr.Die(9, 1.6, 1))
    assert (window.x.values[0], window.y.values[-1]) == (3.75, 2.2)  # one step past the model's range


def test_window_text_json_and_picture_agree(window, tmp_path):
    record = json.loads(json.dumps(window.record(), allow_nan=False))
    assert (record["ok_cells"], len(record["centre"]["at_tolerances"]), record["basis"]) == (25, 4, "simulation")
    spr.save_window(window, tmp_path / "w.svg")
    picture_texts = [element.text for element in ElementTree.parse(tmp_path / "w.svg").iter()]
    for sentence in ("OK in 25 cells.", "With less die_depth_mm it is limited by: peak force."):
        assert sentence in picture_texts and sentence in format_window(window)


def test_window_reports_clipped_corners(window):
    edge = spr.window(STACK, LIMITS, predictor=FakePredictor(linear_truth, ranges={"bottom_thickness_mm": (1.0, 2.05)}))
    (caveat,) = edge.record()["caveats"]
    assert "1.26 + 2.1 mm were not checked" in caveat and f"for {len(edge.ok)} of the OK cells" in caveat
    assert caveat in format_window(edge) and not window.caveats


def test_window_without_ok_cell_reports_limits():
    empty = spr.window(STACK, spr.Limits(min_interlock_mm=5), predictor=FakePredictor(linear_truth))
    assert (empty.centre, empty.edges, empty.limited_by[0]) == (None, {}, "interlock_mm")
    assert "No cell is OK." in format_window(empty)


def test_window_marks_invalid_tool_as_out_of_range():
    pip_window = spr.window(
        STACK,
        LIMITS,
        ("die_pip", [1, 1.5, 2.4, 3]),
        ("die_depth_mm", [2.1, 1.6]),
        predictor=FakePredictor(linear_truth),
    )
    states = [[cell.state for cell in row] for row in pip_window.cells]
    assert states == [["OK", "OK", "OUT_OF_RANGE", "OUT_OF_RANGE"], ["NOT_OK", "NOT_OK", "NOT_OK", "OUT_OF_RANGE"]]
    assert "cannot rise above" in pip_window.cells[0][2].why_not


@pytest.mark.parametrize("name", AXIS_INPUTS)
def test_replace_input_changes_named_input(name):
    joint = replace(STACK, middle=[spr.Sheet("DC04", 0.7)] * 2, rivet=spr.Rivet(length_mm=7, name="K-17"))
    values = parse_axis(name, joint).values
    value = values[len(values) // 2 + 1]
    changed = replace_input(joint, name, value)
    assert (compute_features(changed) | {"force_kn": changed.force_kn})[name] == pytest.approx(value)
    assert (changed.rivet.name == "K-17") != name.startswith("rivet")


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        (("colour", "die_depth_mm"), "the inputs are"),
        (("die_depth", "die_depth_mm"), "free of each other"),
        (("force_kn", "head_height_mm"), "free of each other"),
        (("middle_thickness_mm",), "no middle sheet"),
        (("rivet_length_mm=4:7",), "FROM:TO:STEP"),
        (("rivet_length_mm=4:7:1e-9",), "at most 50"),
        (("rivet_length_mm=4:inf:1",), "at most 50"),
        ((("rivet_length_mm", []),), "1 to 50"),
        (("rivet_length_mm=8:9:1",), "outside the fake model's range"),
    ],
)
def test_window_rejects_invalid_axes(axes, cause):
    with pytest.raises(spr.InputError, match=cause):
        spr.window(STACK, LIMITS, *axes, predictor=FakePredictor(linear_truth))
