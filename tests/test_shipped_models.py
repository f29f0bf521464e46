"""The accuracy of the shipped models on simulated joints that they were not trained on."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.model.loader import read_model
from spr_runtime.recipe.fitting import replace_with_fitted_tools
from spr_train.corpus.examples import get_split_examples
from spr_train.corpus.store import read_corpus
from spr_train.evaluation.families import FAMILIES, has_drawn_tools
from spr_train.evaluation.report import write_html_report
from spr_train.evaluation.scoring import RELATIVE_FORCE_ERROR, SCORED_SPLITS, evaluate_model, is_in_domain, label_noise
from spr_train.metrics import SCORED_LENGTHS, compute_mean_errors, tabulate_ground_truth, tabulate_outcomes

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
QUANTITIES = read_model(ROOT / "exported" / "scalar")[0].measures
USUAL_FAMILY = "the usual ranges"
ERROR_TARGETS = {
    "typical tools": {"interlock_mm": 0.030, "min_thickness_mm": 0.035, RELATIVE_FORCE_ERROR: 0.03},
    "any dimensions": {"interlock_mm": 0.040, "min_thickness_mm": 0.050, RELATIVE_FORCE_ERROR: 0.04},
}


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def includes(self, value):
        return self.low <= value <= self.high

    def __str__(self):
        if self.low == -math.inf:
            return f"at most {self.high:g}"
        return f"at least {self.low:g}" if self.high == math.inf else f"{self.low:g} to {self.high:g}"


TARGETS = {
    **{f"error_ratio: {family}": Range(high=1.3) for family in FAMILIES if family != USUAL_FAMILY},
    "error_ratio: all": Range(high=1),
    "usual_interlock_error_mm": Range(high=0.025),
    "false_alarms": Range(high=0.08),
    "interval_growth": Range(low=1.3),
    **{f"coverage: {name}": Range(0.87, 0.93) for name in QUANTITIES},
    **{f"spread_ratio: {name}": Range(0.8, 1.25) for name in QUANTITIES},
    **{f"direct_difference: {name}": Range(high=0.015) for name in QUANTITIES if name.endswith("_mm")},
}

# The targets that a model misses, which docs/validation.md lists. Each bound is slightly worse than the value in its
# comment, to allow for other processors. For all other metrics the target is the bound.
REGRESSION_BOUNDS = {
    ("image", "error_ratio: all"): Range(high=1.03),  # 1.019
    ("scalar", "error_ratio: three sheets"): Range(high=1.38),  # 1.338
    ("image", "error_ratio: three sheets"): Range(high=1.45),  # 1.418
    ("scalar", "false_alarms"): Range(high=0.162),  # 0.155
    ("image", "false_alarms"): Range(high=0.17),  # 0.165
    ("image", "interval_growth"): Range(low=1.15),  # 1.206
    ("scalar", "coverage: effective_length_mm"): Range(0.825, 0.93),  # 0.840
    ("image", "coverage: effective_length_mm"): Range(0.835, 0.93),  # 0.851
    ("scalar", "spread_ratio: effective_length_mm"): Range(0.56, 1.25),  # 0.598
    ("image", "spread_ratio: effective_length_mm"): Range(0.58, 1.25),  # 0.615
    ("image", "spread_ratio: head_gap_mm"): Range(0.8, 1.3),  # 1.256
    ("scalar", "direct_difference: effective_length_mm"): Range(high=0.027),  # 0.0247
    ("image", "direct_difference: effective_length_mm"): Range(high=0.032),  # 0.0295
    ("scalar", "direct_difference: min_thickness_mm"): Range(high=0.021),  # 0.0195
    ("image", "direct_difference: min_thickness_mm"): Range(high=0.024),  # 0.0220
}


def compute_error_ratio(scores, family):
    """Return the largest ratio of one of the family's errors to its entry in ERROR_TARGETS."""
    return max(
        scores.families[f"{family}, {tool_kind}"][name] / target
        for tool_kind, targets in ERROR_TARGETS.items()
        for name, target in targets.items()
    )


def compute_interval_growth(model):
    """Return the factor by which the interlock's interval widens as the top sheet thickens up to a defect."""
    bottom = spr.Sheet("Al5754", 2.0)
    joints = [spr.Joint(spr.Sheet("DP1000", mm), bottom, "C5.3x5.0H3") for mm in np.arange(0.7, 1.61, 0.05).round(2)]
    results = spr.Predictor(model).predict_many(joints)
    assert results[-1].defects
    # Only the upper half is compared, because the last interval is clipped at 0.
    first, *_, last = (
        result.interval("interlock_mm")[1] - result.geometry.interlock_mm for result in results if not result.defects
    )
    return last / first


@pytest.fixture(scope="module")
def runs():
    """The shipped models are trained on design version 1."""
    return [run for run in read_corpus(ROOT / "data", SCORED_SPLITS) if run.design_version == 1]


@pytest.fixture(scope="module", params=["scalar", "image"])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def scores(model, runs):
    return evaluate_model(spr.Predictor(model, threads=2), runs, baselines=False).scores


@pytest.fixture(scope="module")
def metrics(model, scores):
    """The value of each key of TARGETS."""
    return {
        **{f"error_ratio: {name}": compute_error_ratio(scores, name) for name in FAMILIES if name != USUAL_FAMILY},
        "usual_interlock_error_mm": scores.families[f"{USUAL_FAMILY}, typical tools"]["interlock_mm"],
        "false_alarms": scores.false_alarms,
        "interval_growth": compute_interval_growth(model),
        **{f"coverage: {name}": value for name, value in scores.coverage_told_nothing.items()},
        **{f"spread_ratio: {name}": value for name, value in scores.spread_ratio.items()},
        **{f"direct_difference: {name}": value for name, value in scores.direct_against_drawn.items()},
    }


@pytest.mark.parametrize("metric", TARGETS)
def test_metric_is_within_regression_bound(model, metrics, metric, report_target):
    value, target = metrics[metric], TARGETS[metric]
    bound = REGRESSION_BOUNDS.get((model, metric), target)
    report_target(target.includes(value), f"{model:6}  {metric:40}{value:8.4f}  target {target}, bound {bound}")
    assert bound.low <= value <= bound.high


def test_model_misses_few_defects(model, scores):
    assert scores.called_sound < 0.02
    assert spr.Predictor(model).card.missed_defects < 0.02


def test_model_files_are_under_8_mb(model):
    assert sum(path.stat().st_size for path in (ROOT / "exported" / model).iterdir()) < 8e6


def test_model_follows_published_trends(scores):
    assert [trend.followed for trend in scores.trends] == [True] * 5


def test_intervals_widen_without_yield_strength(scores):
    for name in SCORED_LENGTHS:
        assert scores.mean_width_without_yield[name] > scores.mean_width[name]


def test_crushed_rivet_is_reported_as_defect(model, tmp_path):
    joint = spr.Joint(spr.Sheet("SGAFC980Y", 1.576), spr.Sheet("Al5083", 2.57), "C5.3x7.0H2", "9.0x1.2p1.0")
    result = spr.Predictor(model).predict(joint)
    assert ("not_pierced" in result.defects, result.geometry.interlock_mm) == (True, None)
    section = result.section
    spr.save_picture(section, result.to_measurement(section), tmp_path / "joint.png")
    assert (tmp_path / "joint.png").exists()


def test_html_report_shows_eight_sections_when_most_joints_lack_outlines(runs, tmp_path):
    subset = [run for run in runs if run.split == "test"][::40]
    write_html_report(evaluate_model(spr.Predictor(), subset, baselines=False), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<figure") == 8


def test_image_model_beats_scalar_model_on_drawn_tools(runs):
    """The scalar model receives the dimensions that are fitted to the drawings."""
    image, scalar = spr.Predictor("image"), spr.Predictor("scalar")
    examples = [
        example
        for example in get_split_examples(runs, "test")
        if has_drawn_tools(example.joint)
        and example.is_sound
        and is_in_domain(image, example.joint)
        and is_in_domain(scalar, replace_with_fitted_tools(example.joint))
    ]
    assert len(examples) > 100
    noise = label_noise(example.noise for example in examples)
    image_results = image.predict_many([example.joint for example in examples], noise)
    scalar_results = scalar.predict_many([replace_with_fitted_tools(example.joint) for example in examples], noise)
    predicted = np.array([tabulate_outcomes(results).values for results in (image_results, scalar_results)])
    predicted[:, np.isnan(predicted).any(axis=0)] = np.nan  # the same joints for both models
    true = tabulate_ground_truth(examples).values
    image_errors, scalar_errors = (compute_mean_errors(values, true) for values in predicted)
    for name in ("interlock_mm", "min_thickness_mm"):
        assert image_errors[name] < scalar_errors[name]
