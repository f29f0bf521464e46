"""Derived features, anchors and the readout, checked against geometry."""

import math
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

import spr_runtime as spr
from spr_runtime.model.features import build_condition
from spr_runtime.recipe.profiles import build_die_outline, build_rivet_outline
from spr_train.corpus.examples import get_split_examples
from spr_train.corpus.parts import read_part
from spr_train.networks.anchors import AnchorCoordinates
from spr_train.networks.derived_features import DERIVED_FEATURES, DerivedFeatures
from spr_train.networks.locator import Locator
from spr_train.networks.readout import Readout, encode_targets
from spr_train.networks.spec import DEFAULT_SPEC

LAYOUT = DEFAULT_SPEC.model_copy(update={"balances": DERIVED_FEATURES})
JOINT = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.5), "C5.3x6.0H4", "10x1.6p0.8")


def compute_derived_features(joint, **noise):
    conditions = torch.tensor([build_condition(joint, LAYOUT.inputs)])
    row = torch.tensor([[noise.get(name, 0.0) for name in LAYOUT.noise]])
    features = DerivedFeatures(LAYOUT)(conditions, row, torch.tensor([[joint.rivet.scale]]))
    return dict(zip(DERIVED_FEATURES, features[0].tolist(), strict=True))


def compute_revolved_volume_mm3(polygon):
    """Return the volume of revolution, by Pappus's theorem."""
    return 2 * math.pi * polygon.centroid.x * polygon.area


def test_derived_volumes_match_revolved_outlines():
    features = compute_derived_features(JOINT)
    cavity = shapely.box(0, -3, 5.5, 0) - shapely.Polygon([*build_die_outline(JOINT.die), (-1, -6)])
    assert math.exp(features["die"]) == pytest.approx(compute_revolved_volume_mm3(cavity), rel=0.02)
    assert math.exp(features["rivet"]) == pytest.approx(
        compute_revolved_volume_mm3(shapely.Polygon(build_rivet_outline(JOINT.rivet))), rel=0.08
    )


def test_rivet_travel_includes_upper_sheets_head_and_noise():
    joint = spr.Joint(JOINT.top, JOINT.bottom, JOINT.rivet, head_height_mm=0.3, middle=spr.Sheet("DC04", 0.8))
    assert compute_derived_features(joint)["past_upper_mm"] == pytest.approx(6.0 - 0.3 - 1.2 - 0.8, abs=1e-3)
    moved = compute_derived_features(joint, head_height_mm=-2, upper_thickness=3)
    assert moved["past_upper_mm"] == pytest.approx(6.0 - 0.24 - 2.0 * math.exp(0.03), abs=1e-3)


def test_derived_features_are_scale_invariant():
    def build_joint(k):
        rivet = spr.Rivet(diameter_mm=3.3 * k, length_mm=3.2 * k)
        die = spr.Die(6 * k, 1.1 * k, wall_deg=8)
        return spr.Joint(spr.Sheet("DC04", 0.6 * k), spr.Sheet("Al5754", 1.2 * k), rivet, die, -0.1 * k)

    assert compute_derived_features(build_joint(2)) == pytest.approx(compute_derived_features(build_joint(1)), abs=1e-3)


def test_neck_anchors_lie_on_bottom_sheet_and_span_min_thickness(sound_examples):
    landmarks = torch.tensor(
        encode_targets(sound_examples, DEFAULT_SPEC)[:, : len(DEFAULT_SPEC.landmarks)], dtype=torch.float32
    )
    findings = torch.nn.functional.pad(landmarks.nan_to_num(), (0, len(DEFAULT_SPEC.defects)))
    for example, points in zip(sound_examples, AnchorCoordinates(DEFAULT_SPEC)(findings).numpy(), strict=True):
        anchors = dict(zip(DEFAULT_SPEC.anchors, map(shapely.Point, points), strict=True))
        outline = shapely.MultiLineString([[*ring, ring[0]] for ring in example.side.bottom])
        necks = [(anchors[f"{zone}_neck"], anchors[f"across_{zone}_neck"]) for zone in ("centre", "slug", "foot")]
        assert max(outline.distance(end) for neck in necks for end in neck) < 0.01
        thinnest_mm = min(one.distance(other) for one, other in necks)
        assert thinnest_mm == pytest.approx(example.measurement.geometry.min_thickness_mm, abs=0.005)


@pytest.mark.slow
def test_readout_inverts_force_curve_labels():
    runs = read_part(min((Path(__file__).parents[3] / "data").glob("part-*")))
    examples = [one for one in get_split_examples(runs, "test") if one.is_sound][:6]
    labels = torch.tensor(encode_targets(examples, DEFAULT_SPEC), dtype=torch.float32)
    conditions = torch.tensor([build_condition(one.joint, DEFAULT_SPEC.inputs) for one in examples])
    scales = torch.tensor([[one.joint.rivet.scale] for one in examples])
    true_kn = np.array([one.resample_force_curve_kn(DEFAULT_SPEC.curve_points) for one in examples])
    curves = Readout(DEFAULT_SPEC).decode_force_curve(
        labels, conditions, scales, torch.tensor(true_kn.max(axis=1, keepdims=True))
    )
    assert curves[:, 1, 1:].numpy() == pytest.approx(true_kn[:, 1:], abs=0.01)
    assert curves[:, 0, -1].tolist() == pytest.approx([one.get_fact("stroke_mm") for one in examples], abs=1e-4)


def test_locator_findings_have_no_negative_interlock_and_one_thinnest_neck():
    torch.manual_seed(0)
    located = Locator(DEFAULT_SPEC, 2, 16)(5 * torch.randn(200, DEFAULT_SPEC.feature_count))
    excesses = [DEFAULT_SPEC.landmarks.index(f"{neck}_neck_excess_mm") for neck in ("centre", "slug", "foot")]
    assert located.regression_targets[:, 0].min() < 0
    assert torch.equal(located.guidance[:, 0], located.regression_targets[:, 0].clamp(min=0))
    assert located.guidance[:, excesses].amin(1).abs().max() < 1e-6
