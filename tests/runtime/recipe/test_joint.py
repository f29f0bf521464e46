"""Construction, validation and serialization of joints and their parts."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from runtime.helpers import JOINT, build_varied_joints

import spr_runtime as spr
from spr_runtime.recipe.joint import Setting


def test_sheet_resolves_material_alias():
    assert spr.Sheet("EN AW-5754", 2).material == spr.Sheet("aa5754", 2).material == spr.MATERIALS["Al5754"]


def test_tool_names_ignore_case_spaces_and_decimal_commas():
    assert spr.Rivet.parse("c 5,3 x 6 h5") == spr.Rivet(length_mm=6, hardness="H5")
    assert (spr.Die.parse("9x1.8"), spr.Die.parse("9.0X1.8P1")) == (spr.Die(9, 1.8, 0), spr.Die(9, 1.8, 1))


def test_joint_has_default_tools_and_stack_thickness():
    assert (str(JOINT.rivet), str(JOINT.die), JOINT.stack_mm) == ("C5.3x5.0H4", "9.0x1.8p1.0", 3.2)


def test_joint_round_trips_through_json():
    edge_case = replace(JOINT, middle=spr.Sheet(spr.Material(np.int64(70), 0.33, 265), 1), die=spr.Die(10, 2, 1e-5))
    for joint in (*build_varied_joints(20), edge_case):
        assert spr.Joint.from_dict(json.loads(json.dumps(joint.as_dict()))) == joint


@pytest.mark.parametrize("value", [math.nan, math.inf, -5, pytest.param(10**400, id="huge"), "1.2", None, True, [1]])
@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda value: spr.Sheet("DC01", value), "thickness_mm"),
        (lambda value: spr.Material(value, 0.3, 300), "modulus_gpa"),
        (lambda value: spr.Material(70, value, 300), "poisson"),
        (lambda value: spr.Material(70, 0.3, value), "uts_mpa"),
        (lambda value: spr.Rivet(length_mm=value), "length_mm"),
        (lambda value: spr.Die(depth_mm=value), "depth_mm"),
        (lambda value: Setting(clamp_kn=value), "clamp_kn"),
    ],
)
def test_invalid_number_error_names_parameter(build, name, value):
    with pytest.raises(spr.InputError, match=name):
        build(value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: spr.Sheet("SPFC590DX", 1), "did you mean SPFC590DP"),
        (lambda: spr.Sheet(590, 1), "name or a Material"),
        (lambda: spr.Material(70, 0.33, 200, yield_mpa=250), "cannot exceed"),
        (lambda: spr.Rivet(hardness="H9"), "H2, H3"),
        (lambda: spr.Die(9, 1, 1.5), "pip"),
        (lambda: replace(JOINT, rivet="5x5"), "cannot read the rivet"),
        (lambda: replace(JOINT, rivet="HD2 5.5x6.0 H6"), "cannot read the rivet"),
        (lambda: replace(JOINT, die="9x1.8 2"), "cannot read the die"),
        (lambda: replace(JOINT, die="flat"), "cannot read the die"),
        (lambda: replace(JOINT, top="DC01"), "top must be a Sheet"),
    ],
)
def test_invalid_part_error_names_cause(build, message):
    with pytest.raises(spr.InputError, match=message):
        build()
