from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from spr_runtime import Joint, Rivet
from spr_runtime.model.features import compute_features, scale_to_reference_shank
from spr_runtime.model.input_domain import measure_outline_error
from spr_runtime.model.noises import NOISES
from spr_runtime.recipe.joint import Sheet
from spr_train.corpus.campaign import steer_candidates
from spr_train.corpus.design import (
    BODY,
    Round,
    build_points,
    convert_noise_to_conditions,
    generate_candidates,
    sample_unsteered_points,
)
from spr_train.corpus.examples import Example, Run, pack_facts
from spr_train.corpus.freeform_tools import draw_freeform_tools
from spr_train.corpus.sampler import Sampler
from spr_train.evaluation.families import FAMILIES, TOOL_KINDS
from spr_train.forming.riveting import Conditions

ROUND = Round("some", 0)


@pytest.fixture(scope="module")
def recipes():
    return [candidate.joint for candidate in islice(generate_candidates(ROUND, seed=3), 3000)]


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("top_steel_thickness_mm", 0.6, 2.2),
        ("middle_steel_uts_mpa", 270, 1600),
        ("bottom_steel_uts_mpa", 270, 1600),
        ("top_aluminium_uts_mpa", 130, 580),
        ("bottom_aluminium_thickness_mm", 0.8, 4.0),
        ("stack_mm", 1.7, 7.95),
        ("rivet_diameter_mm", 3.35, 6.5),
        ("rivet_beyond_stack_mm", -0.3, 3.0),
        ("rivet_hardness_hv", 410, 555),
        ("rivet_bore_mm", 2.8, 3.6),
        ("die_wall_deg", 1, 45),
        ("clamp_kn", 2, 10),
    ],
)
def test_candidates_cover_range_with_small_margin(recipes, name, low, high):
    rows = [scale_to_reference_shank(compute_features(joint), joint.rivet.scale) for joint in recipes]
    values = [row[name] for row in rows if name in row]
    margin = 0.35 * (high - low) if name != "clamp_kn" else 16  # a small rivet's clamp is large for it
    assert low - margin <= min(values) <= low + 0.01
    assert high - 0.01 <= max(values) <= high + margin


@pytest.fixture(scope="module")
def joints():
    return [point.joint for point in sample_unsteered_points(400, seed=1)]


def test_design_covers_each_family(joints):
    assert all(sum(map(is_member, joints)) > 25 for is_member in FAMILIES.values())


def test_design_has_half_typical_tools(joints):
    fractions = {name: np.mean(list(map(has_tools, joints))) for name, has_tools in TOOL_KINDS.items()}
    assert sum(fractions.values()) == pytest.approx(1)
    assert fractions["typical tools"] == pytest.approx(0.5, abs=0.07)


def test_freeform_tools_deviate_from_dimensioned_shapes(joints):
    freeform_tools = [tool for joint in joints for tool in (joint.rivet, joint.die) if tool.outline]
    assert np.median([measure_outline_error(tool, 1.0) for tool in freeform_tools[:20]]) > 0.05


def test_longer_design_starts_with_shorter_design():
    for short, long in zip(sample_unsteered_points(20, seed=1), sample_unsteered_points(50, seed=1), strict=False):
        assert (short.name, short.joint, short.head_heights_mm) == (long.name, long.joint, long.head_heights_mm)
        assert np.array_equal(short.site + short.repeat, long.site + long.repeat)


def test_evaluation_rounds_are_unsteered_production_runs():
    evaluation_rounds = [round_ for round_ in BODY if round_.split in ("test", "validation")]
    assert {(round_.is_steered, round_.accuracy) for round_ in evaluation_rounds} == {(False, "production")}
    for round_ in evaluation_rounds:
        (point,) = build_points(round_, next(generate_candidates(round_, seed=0)))
        assert (point.site.any(), point.repeat.any()) == (round_.noise_kind == "plant",) * 2


def test_round_names_are_unique():
    assert max(Counter(round_.name for round_ in BODY).values()) == 1


def test_zero_noise_gives_nominal_conditions():
    assert convert_noise_to_conditions(np.zeros(len(NOISES))) == (Conditions(), 0)


def test_each_noise_component_changes_one_condition():
    for name, unit in zip(NOISES, np.eye(len(NOISES)), strict=True):
        conditions, head_mm = convert_noise_to_conditions(unit)
        changed = [key for key, value in vars(conditions).items() if value != getattr(Conditions(), key)]
        assert changed + ["head_height_mm"] * bool(head_mm) == [name]


def test_steer_candidates_rejects_most_predicted_failures(recipes):
    def is_failure(joint):
        return joint.top.material.uts_mpa > 500

    def build_run(joint):
        facts = pack_facts(
            {"peak_force_kn": 10, "not_pierced": is_failure(joint), "no_interlock": 0, "breakthrough": 0, "buckled": 0}
        )
        return Run("a", "a", "train", "simulation", "a rule", (Example(joint, None, None, None, facts),))

    accepted = steer_candidates(
        generate_candidates(replace(ROUND, name="later"), seed=3), list(map(build_run, recipes[:400]))
    )
    failure_fraction = np.mean([is_failure(candidate.joint) for candidate in islice(accepted, 400)])
    assert 0.01 < failure_fraction < 0.15 < 0.35 < np.mean(list(map(is_failure, recipes)))


def test_draw_freeform_tools_keeps_tool_if_outline_is_invalid():
    tiny = Rivet(diameter_mm=3.35, length_mm=2.1, head_diameter_mm=4.6)
    joint = Joint(Sheet("DC04", 0.5), Sheet("Al5754", 0.6), tiny, "6x1")
    rivets = {draw_freeform_tools(joint, Sampler([seed])).rivet for seed in range(8)}
    assert rivets == {tiny}
