"""A joint in text form."""

import pickle

import pytest

import spr_runtime as spr
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.written import FieldError, WrittenJoint

STACK = {"top": "DP600:1.2", "bottom": "Al5754:2.0"}


def test_written_joint_passes_all_fields_to_joint():
    rivet = spr.Rivet(length_mm=7, name="K-17")
    fields = {"middle": ["DC04:0.8", "DC04:1"], "rivet": "k-17", "die": "10x2", "force_kn": 55, "clamp_kn": 8}
    joint = WrittenJoint.read(STACK | fields | {"adhesive": True}).joint(Catalogue(rivets={"K-17": rivet}))
    sheets = [spr.Sheet(*sheet) for sheet in (("DP600", 1.2), ("DC04", 0.8), ("DC04", 1), ("Al5754", 2))]
    assert joint == spr.Joint(sheets=sheets, rivet=rivet, die="10x2", force_kn=55, clamp_kn=8, adhesive=True)
    assert WrittenJoint.read(STACK).joint() == spr.Joint(sheets[0], sheets[-1])
    assert WrittenJoint.read(STACK | {"middle": "DC04:1"}).joint().middle == sheets[2]


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        ({"top": "DP600:1.2"}, "bottom", "MATERIAL:MM"),
        ({"top": "DP600:1.2", "botom": "Al5754:2"}, "botom", "no such field"),
        (STACK | {"top": "DP60:1"}, "top", "did you mean"),
        (STACK | {"top": "x" * 500 + ":1"}, "top", "at most 400"),
        (STACK | {"middle": ["DC04:1"] * 3}, "middle", "at most 4 sheets"),
        (STACK | {"middle": 1.0}, "middle", "should be"),
        (STACK | {"rivet": "C50644A"}, "rivet", "part number"),
        (STACK | {"die": "9x9"}, "die", "depth_mm"),
        (STACK | {"head_height_mm": float("nan")}, "head_height_mm", "from -1 to 2"),
        (STACK | {"head_height_mm": True}, "head_height_mm", "number"),
        (STACK | {"head_height_mm": 0, "force_kn": 50}, "force_kn", "not both"),
        (STACK | {"clamp_kn": 99}, "clamp_kn", "to 30"),
        (STACK | {"adhesive": "no"}, "adhesive", "boolean"),
    ],
)
def test_field_error_names_field(fields, field, message):
    with pytest.raises(FieldError, match=message) as raised:
        WrittenJoint.read(fields).joint()
    restored = pickle.loads(pickle.dumps(raised.value))
    assert (restored.field, restored.cause, restored.reason) == (field, raised.value.cause, raised.value.reason)


def test_field_error_keeps_code_and_values_of_cause():
    with pytest.raises(spr.InputError) as original:
        Catalogue().get_die("9x9")
    with pytest.raises(FieldError) as raised:
        WrittenJoint.read(STACK | {"die": "9x9"}).joint()
    reason = original.value.reason
    assert raised.value.cause == reason.text
    assert raised.value.reason == (reason.code, f"die: {reason.text}", {**reason.values, "field": "die"})
