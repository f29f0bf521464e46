"""The inputs of a network, against the joint that they stand for."""

from dataclasses import replace

import numpy as np
import pytest
from runtime.helpers import JOINT

import spr_runtime as spr
from spr_runtime.model.features import build_condition
from spr_runtime.model.painting import CHANNELS, Picture, paint_joint


def test_condition_matches_stored_cases(each_predictor):
    for case in each_predictor.card.cases:
        assert build_condition(spr.Joint.from_dict(case.joint), each_predictor.card.inputs) == pytest.approx(
            case.condition, rel=1e-6
        )


def test_painted_shapes_have_the_heights_and_colours_of_their_parts():
    size = Picture(CHANNELS[:9], 72, 56, radius_mm=7.0, bottom_mm=-2.4, top_mm=12.4)
    picture = paint_joint(replace(JOINT, head_height_mm=0.2), size)
    heights_mm = picture.sum(axis=1) * 14.8 / 72
    on_axis, on_wall, outside = heights_mm[4:, [0, 20, -1]].T
    np.testing.assert_allclose(on_axis, [1.2, 2.0, 1.2, 0.8, 1.2], atol=0.02)
    np.testing.assert_allclose(on_wall, [1.2, 2.0, 5.0, 1.8, 1.2], atol=0.02)
    np.testing.assert_allclose(outside, [1.2, 2.0, 0.0, 0.0, 1.2], atol=1e-4)
    assert heights_mm[2, -1] == pytest.approx((1.2 * 615 + 2.0 * 245) / 500, rel=1e-4)
