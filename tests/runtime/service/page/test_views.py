"""The views that the page fetches, which depend on the model card."""

import base64
import re
from dataclasses import replace
from pathlib import Path

import pytest
from runtime.helpers import FORMAT_1
from runtime.service.helpers import JOINT, PAIRS

import spr_runtime as spr
from spr_runtime.outcome import SIMULATED_STRENGTH
from spr_runtime.quantities import FailureMode
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.profiles import build_rivet_outline
from spr_runtime.selection.axes import parse_axis, replace_input
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.page.capability import CapabilityBody, build_capability_view
from spr_runtime.service.page.controls import OUT_OF_RANGE_HEADING, build_control_groups
from spr_runtime.service.page.form import FIXED_AXES, build_form_view
from spr_runtime.service.page.joint import JointBody, build_joint_view
from spr_runtime.service.page.plan import PlanBody, build_plan_view
from spr_runtime.service.page.values import get_joint_values
from spr_runtime.service.page.window import WindowBody, build_window_view
from spr_runtime.tables.joints import read_joints
from spr_runtime.tables.source import Upload
from spr_runtime.written import WrittenJoint

OPTION_OR_CODE_PATTERN = re.compile(r"--[a-z]|`|\bspr\b|[a-z]_[a-z]|=\{")
RECIPE = get_joint_values(WrittenJoint(**JOINT).joint())
LIMITS = {"min_interlock_mm": "0.3"}
WIDE_MODEL_CONTROLS = {"middle_material", "rivet_diameter_mm", "rivet_bore_mm", "die_wall_deg", "force_kn", "adhesive"}


@pytest.fixture(scope="module")
def narrow_context():
    return ServiceContext(spr.Predictor(FORMAT_1, "cpu"))


@pytest.fixture(scope="module")
def wide_context():
    return ServiceContext(spr.Predictor(device="cpu"))


def get_controls(context):
    return {control.name: control for group in build_control_groups(context) for control in group.controls}


def get_joint_view(context, limits=LIMITS, pinned=None, **changes):
    return build_joint_view(context, JointBody(recipe=RECIPE | changes, limits=limits, pinned=pinned))


def get_window_view(context, x, y, limits=LIMITS, **changes):
    return build_window_view(context, WindowBody(recipe=RECIPE | changes, limits=limits, tolerance="0", x=x, y=y))


def get_plan_view(context, **table):
    return build_plan_view(context, PlanBody(table=table, limit_values=LIMITS, tooling=PAIRS, plan=True, report=True))


def test_controls_follow_model_card(narrow_context, wide_context):
    assert not WIDE_MODEL_CONTROLS & get_controls(narrow_context).keys()
    notes = " ".join(group.note for group in build_control_groups(narrow_context))
    assert all(restriction in notes for restriction in ("two sheets", "5.3 mm", "head height", "4 kN", "adhesive"))
    assert not build_form_view(narrow_context, 0)["has_force_curve"]
    assert get_controls(wide_context).keys() >= WIDE_MODEL_CONTROLS
    assert build_form_view(wide_context, 0)["has_force_curve"]
    assert not any(group.note for group in build_control_groups(wide_context))


def test_suggested_materials_are_in_range(narrow_context):
    suggested = {option.value for option in get_controls(narrow_context)["top_material"].options}
    assert suggested == {
        name for name in spr.MATERIALS if "error" not in get_joint_view(narrow_context, top_material=name)
    }


def test_hardness_options_separate_out_of_range_classes(wide_context):
    for option in get_controls(wide_context)["rivet_hardness_hv"].options:
        view = get_joint_view(wide_context, rivet_hardness_hv=option.value)
        assert ("error" in view) == (option.heading == OUT_OF_RANGE_HEADING)


def test_raised_pip_and_soft_rivet_follow_model_card(monkeypatch):
    context = ServiceContext(spr.Predictor(device="cpu"))
    monkeypatch.setitem(context.predictor.card.ranges, "die_pip_rise_mm", (0.0, 0.3))
    monkeypatch.setitem(context.predictor.card.ranges, "rivet_hardness_hv", (280.0, 555.0))
    assert not any(option.heading for option in get_controls(context)["rivet_hardness_hv"].options)
    view = get_joint_view(context, die_pip_mm="2", rivet_hardness_hv="280")
    assert "C5.3x5.0H0, die 9.0x1.8p2.0" in view["title"]
    assert view["ranges"]["die_pip_mm"]["accepted"] == (0, 2.1)
    for pip_mm in ("2.15", "2.3"):
        assert get_joint_view(context, die_pip_mm=pip_mm)["error"]["correction"]["values"] == {"die_pip_mm": "2.1"}


def test_ranges_depend_on_shank_metal_and_stack(wide_context):
    trained = wide_context.predictor.card.ranges
    changes = {"middle_material": "DC04", "middle_thickness_mm": "1", "rivet_diameter_mm": "6.36"}
    ranges = get_joint_view(wide_context, **changes, rivet_length_mm="6")["ranges"]
    assert ranges["rivet_diameter_mm"]["trained"] == trained["rivet_diameter_mm"]
    assert ranges["clamp_kn"]["trained"] == pytest.approx([1.44 * end for end in trained["clamp_kn"]])
    middle = ranges["middle_thickness_mm"]
    assert middle["trained"] == pytest.approx([1.2 * end for end in trained["middle_thickness_mm"]])
    assert middle["accepted"] == pytest.approx([1.2 * end for end in trained["middle_steel_thickness_mm"]])
    assert ranges["rivet_length_mm"]["accepted"][1] == pytest.approx(4.2 + 1.2 * trained["rivet_beyond_stack_mm"][1])


@pytest.mark.parametrize("name", ["rivet_length_mm", "bottom_thickness_mm", "die_depth_mm", "die_pip_mm"])
def test_accepted_range_matches_model_domain(narrow_context, wide_context, name):
    for context, changes in [(narrow_context, {}), (wide_context, {"rivet_length_mm": "4.5", "die_pip_mm": "1.4"})]:
        low, high = get_joint_view(context, **changes)["ranges"][name]["accepted"]
        for value in (low - 0.01, low, high, high + 0.01):
            view = get_joint_view(context, **changes | {name: f"{value:.4f}"})
            assert ("error" in view) != (low <= value <= high)


@pytest.mark.parametrize(
    "calibration", [None, FORMAT_1.with_name("calibration-1.json")], ids=["uncalibrated", "calibrated"]
)
def test_accepted_forces_span_head_height_range(calibration):
    context = ServiceContext(spr.Predictor(device="cpu", calibration=calibration))

    def set_force(force_kn):
        return get_joint_view(context, set_to="force_kn", force_kn=str(force_kn))

    min_force_kn, max_force_kn = accepted = set_force(50)["ranges"]["force_kn"]["accepted"]
    min_head_mm, max_head_mm = context.predictor.card.ranges["head_height_mm"]
    for force_kn, head_mm in [(min_force_kn + 0.01, max_head_mm), (max_force_kn - 0.01, min_head_mm)]:
        assert float(set_force(force_kn)["reached_settings"]["head_height_mm"]) == pytest.approx(head_mm, abs=0.1)
    for force_kn in (min_force_kn - 0.01, max_force_kn + 0.01):
        view = set_force(force_kn)
        assert (view["error"]["field"], view["ranges"]["force_kn"]["accepted"]) == ("force_kn", accepted)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"top_thickness_mm": "12"}, "top_thickness_mm"),
        ({"top_thickness_mm": "3"}, "top_thickness_mm"),
        ({"bottom_thickness_mm": "7", "top_thickness_mm": "2"}, "bottom_thickness_mm"),
        ({"bottom_thickness_mm": "7", "set_to": "force_kn", "force_kn": "55"}, "bottom_thickness_mm"),
        ({"rivet_length_mm": "9"}, "rivet_length_mm"),
        ({"rivet_length_mm": "-5"}, "rivet_length_mm"),
        ({"rivet_diameter_mm": "9"}, "rivet_diameter_mm"),
        ({"rivet_bore_mm": "5.2"}, "rivet_bore_mm"),
        ({"rivet_tip_width_mm": "3"}, "rivet_tip_width_mm"),
        ({"die_depth_mm": "99"}, "die_depth_mm"),
        ({"die_depth_mm": "0.4"}, "die_depth_mm"),
        ({"die_depth_mm": "0.9", "die_pip_mm": "1.5"}, "die_pip_mm"),
        ({"die_pip_base_mm": "7.9", "die_diameter_mm": "8"}, "die_pip_base_mm"),
        ({"head_height_mm": "3"}, "head_height_mm"),
        ({"clamp_kn": "0"}, "clamp_kn"),
        ({"set_to": "force_kn", "force_kn": "140"}, "force_kn"),
        ({"set_to": "force_kn", "force_kn": "500"}, "force_kn"),
    ],
    ids=str,
)
def test_correction_moves_one_value_to_end_of_stated_range(wide_context, changes, name):
    error = get_joint_view(wide_context, **changes)["error"]
    assert error["controls"] == list(error["correction"]["values"]) == [name]
    assert not OPTION_OR_CODE_PATTERN.search(error["cause"] + error["correction"]["confirmation"])
    ends = re.search(r"the model accepts (\S+) to (\S+)", error["cause"]).groups()
    assert error["correction"]["values"][name] in ends
    for end in ends:
        assert "error" not in get_joint_view(wide_context, **changes | {name: end})


def test_corrections_resolve_several_errors_in_turn(wide_context):
    changes = {"top_thickness_mm": "12", "die_depth_mm": "99", "rivet_length_mm": "11"}
    causes = []
    for _ in range(3):
        error = get_joint_view(wide_context, **changes)["error"]
        changes |= error["correction"]["values"]
        causes.append(error["cause"])
    assert "Another value must also change" in causes[0]
    assert "error" not in get_joint_view(wide_context, **changes)


@pytest.mark.parametrize("text", ["", "abc", "1e1", "nan", "1.2.3", "1_0"])
def test_invalid_number_gets_range_but_no_correction(wide_context, text):
    error = get_joint_view(wide_context, top_thickness_mm=text)["error"]
    assert re.fullmatch(r"The top thickness must be a number\. .* accepts [\d.]+ to [\d.]+ mm\.", error["cause"])
    assert "correction" not in error


@pytest.mark.parametrize("name", FIXED_AXES)
def test_axes_do_not_depend_on_fixed_axis_value(wide_context, name):
    joint = WrittenJoint(**JOINT).joint()
    values = parse_axis(name, joint).values
    moved = replace_input(joint, name, values[len(values) // 3])
    assert moved != joint
    for other in build_form_view(wide_context, 0)["axis_labels"].keys() - {"middle_thickness_mm"}:
        assert parse_axis(other, moved) == parse_axis(other, joint)


def test_window_rejects_hardness_axis_of_outline_rivet(wide_context):
    outline_rivet = spr.Rivet(outline=build_rivet_outline(spr.Rivet(bore_mm=2.9)), name="R")
    context = ServiceContext(wide_context.predictor, Catalogue(rivets={"R": outline_rivet}))
    assert get_window_view(context, "clamp_kn=4:4:1", "die_depth_mm=1.8:1.8:1", rivet_part="R")["rows"]
    error = get_window_view(context, "rivet_hardness_hv", "die_depth_mm=1.8:1.8:1", rivet_part="R")["error"]
    assert (error["code"], error["values"]) == ("outline_hardness_axis", {"rivet": "R"})


def test_window_letter_has_one_meaning(wide_context):
    def get_letters(limits):
        (row,) = get_window_view(wide_context, "clamp_kn=4:4:1", "die_depth_mm=1.8:1.8:1", limits)["rows"]
        return row[0]["letters"]

    force, interlock = {"max_force_kn": "10"}, {"min_interlock_mm": "3"}
    assert get_letters(force) != get_letters(interlock)
    assert get_letters(force | interlock) == get_letters(interlock) + get_letters(force)


def test_strength_is_shown_with_its_basis(narrow_context, monkeypatch):
    def get_strength_rows(view):
        return [row["value"] for row in view["measures"] if row["name"] == "tension_strength_kn"]

    limits = {"min_tension_strength_kn": "3"}
    assert not get_strength_rows(get_joint_view(narrow_context))
    view = get_joint_view(narrow_context, limits)
    assert (view["verdict"], get_strength_rows(view), view["strength_note"]) == ("NOT_DECIDABLE", ["none"], "")

    result = narrow_context.predictor.predict(WrittenJoint(**JOINT).joint())
    bases = {"tension_strength_kn": SIMULATED_STRENGTH}
    provenance = replace(result.provenance, grip_radius_mm=12.5, strength_bases=bases)
    result = replace(result, tension_strength_kn=2.5, failure_mode=FailureMode.LEG_PULL_OUT, provenance=provenance)
    monkeypatch.setattr(spr.Predictor, "predict", lambda *_: result)
    basis = "The tension strength at a grip radius of 12.5 mm is simulated, not validated against measurement."
    assert get_joint_view(narrow_context)["strength_note"] == f"Predicted failure in tension: leg pull out. {basis}"
    view = get_joint_view(narrow_context, limits)
    assert (view["verdict"], get_strength_rows(view), view["notes"][-1]) == ("NOT_OK", ["2.50"], basis)


def test_out_of_range_pinned_joint_does_not_fail_view(narrow_context):
    view = get_joint_view(narrow_context, pinned=RECIPE | {"adhesive": "yes"})
    assert "adhesive" in view["pinned"]["error"]["cause"]
    assert view["section_svg"].startswith("<svg")


@pytest.mark.parametrize(
    ("changes", "expected_control"),
    [
        ({"top_material": "unobtainium"}, "top_material"),
        ({"top_material": " "}, "top_material"),
        ({"rivet_part": "R-99"}, None),
        ({"rivet_hardness_hv": "1"}, "rivet_hardness_hv"),
        ({"rivet_head_diameter_mm": "12"}, "rivet_head_diameter_mm"),
        ({"die_pip_top_mm": "6"}, "die_pip_top_mm"),
        ({"limits": {"min_interlock_mm": "-1"}}, "min_interlock_mm"),
        ({"limits": {"min_interlock_mm": "O.3"}}, "min_interlock_mm"),
        ({"limits": {"min_head_height_mm": "1", "max_head_height_mm": "0"}}, "min_head_height_mm"),
    ],
    ids=str,
)
def test_joint_error_names_control_and_uses_labels(wide_context, changes, expected_control):
    error = get_joint_view(wide_context, **changes)["error"]
    controls = get_controls(wide_context)
    assert next((name for name in error["controls"] if name in controls), None) == expected_control
    assert not OPTION_OR_CODE_PATTERN.search(error["cause"])


def test_error_quotes_typed_text_unchanged(wide_context):
    assert "'top_uts_mpa'" in get_joint_view(wide_context, top_material="top_uts_mpa")["error"]["cause"]


@pytest.mark.parametrize(
    ("x", "y", "limits"),
    [
        ("force_kn", "head_height_mm", LIMITS),
        ("middle_thickness_mm", "die_depth_mm", LIMITS),
        ("clamp_kn", "die_depth_mm", {}),
    ],
)
def test_window_error_uses_labels(wide_context, x, y, limits):
    assert not OPTION_OR_CODE_PATTERN.search(get_window_view(wide_context, x, y, limits)["error"]["cause"])


def test_window_states_same_range_as_joint(wide_context):
    error = get_window_view(wide_context, "clamp_kn", "die_depth_mm", top_thickness_mm="12")["error"]
    assert error["cause"] == get_joint_view(wide_context, top_thickness_mm="12")["error"]["cause"]


def test_plan_states_how_columns_were_read(wide_context):
    text = "top_material,Oben,bottom_material,bottom_mm,zone\nDP600,1.2,Al5754,2,door\n"
    criteria = " ".join(get_plan_view(wide_context, text=text, columns={"Oben": "top_mm"})["criteria"])
    assert all(phrase in criteria for phrase in ("Oben as top_mm", "unused: zone", "adhesive no in 1 row"))


def test_plan_error_advises_column_mapping(wide_context):
    text = "top_material,top_mm,bottom_material,bottom_mm,head_heigth\nDP600,1.2,Al5754,2,0.1\n"
    error = get_plan_view(wide_context, text=text)["error"]
    assert (error["code"], error["controls"][0]) == ("unknown_column", "columns")
    assert "Column mapping" in error["cause"]
    assert "--" not in error["cause"] and "columns=" not in error["cause"]


def test_plan_notes_guessed_encoding(wide_context):
    content = "id,top_material,top_mm,bottom_material,bottom_mm\nTür,DP600,1.2,Al5754,2\n".encode("cp1252")
    view = get_plan_view(wide_context, base64=base64.b64encode(content).decode())
    assert view["caveats"][0].endswith("save the table as CSV UTF-8")


def test_plan_names_bad_row_with_hash_id_first(wide_context):
    content = (Path(__file__).parents[2] / "tables/data/hash_ids.xlsx").read_bytes()
    view = get_plan_view(wide_context, base64=base64.b64encode(content).decode())
    assert view["caveats"][0].startswith("Not planned: #")


def test_plan_reasons_name_no_option_or_code(wide_context):
    rows = ["unobtainium,1,Al5754,2", "DP600,4,Al5754,2", "DP600,12,Al5754,2", "DP1000,2,Al5754,0.9"]
    view = get_plan_view(wide_context, text="\n".join(["top_material,top_mm,bottom_material,bottom_mm", *rows]))
    reasons = [entry["reason"] for group in view["uncovered"] for entry in group["reasons"]]
    assert len(reasons) == len(rows)
    report_reasons = re.search(r'(?s)<table id="uncovered">.*?</table>', view["report_html"])[0]
    assert not OPTION_OR_CODE_PATTERN.search(" ".join([*reasons, *view["caveats"], report_reasons]))


def test_saved_plan_states_its_limits_without_imposing_them(wide_context):
    plan = get_plan_view(wide_context, text="top_material,top_mm,bottom_material,bottom_mm\nDP600,1.2,Al5754,2\n")
    (row,) = read_joints(Upload("plan.csv", plan["plan_csv"].encode()))
    assert (row.text("plan_limits"), row.limits, row.error) == ("interlock at least 0.3 mm", {}, None)


def test_capability_names_limit_that_model_cannot_evaluate(release_predictor):
    body = CapabilityBody(recipe=RECIPE, limits={"max_button_height_mm": "2.5"}, scatter=[], tolerance=[])
    assert "button height" in build_capability_view(ServiceContext(release_predictor), body)["error"]["cause"]
