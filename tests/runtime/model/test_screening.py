"""Screening, compared with single predictions."""

from dataclasses import replace

import numpy as np
import pytest
from runtime.helpers import FORMAT_1, JOINT, build_varied_joints
from runtime.lab.plant import COLUMNS, JOINTS, LENGTHS, STACKS, calibrate_to_rows, simulate_lab_rows

import spr_runtime as spr
from spr_runtime.model.screening import Screener

FORCE = "peak_force_kn"
RIVETS = ["C5.3x4.0H4", "C5.3x5.0H4", "C5.3x5.5H2", "HD5.5x5.0H6", "C3.35x3.5H2"]
PAIRS = [(spr.Rivet.parse(rivet), spr.Die.parse(die)) for rivet in RIVETS for die in ("9x1.8p1", "10x1.4", "15x1")]
TEST_STACKS = [
    *JOINTS[1:5],
    *build_varied_joints(2),
    replace(JOINTS[0], middle=spr.Sheet("Al5754", 1.0)),
    replace(JOINTS[2], head_height_mm=None, force_kn=55),
]


@pytest.fixture(scope="module")
def calibrated_predictor(predictor, tmp_path_factory):
    """A plant with offsets on its lengths, 25% more force, and one recipe that broke through."""
    rows = simulate_lab_rows(offsets=(-0.2, 0.3, 0.15, 0.1))
    for row, joint in zip(rows, JOINTS, strict=True):
        row[FORCE] = 1.25 * predictor.predict(joint).peak_force_kn
    rows.append(dict(zip(COLUMNS, STACKS[4], strict=True)) | {"defects": "breakthrough"})
    return calibrate_to_rows(tmp_path_factory.mktemp("screened"), rows, accept_implausible=True)[1]


def screen_and_predict(predictor, stacks):
    """Return the screening, and the result at each of its indices that `predict` accepts."""
    results = {}
    for row, column in np.ndindex(len(stacks), len(PAIRS)):
        rivet, die = PAIRS[column]
        try:
            results[row, column] = predictor.predict(replace(stacks[row], rivet=rivet, die=die))
        except spr.OutOfRangeError:
            continue
    return predictor.screen(stacks, PAIRS), results


def compute_median_errors(screening, results):
    """Return the median error of the sound joints. Shape (5, 3): the lengths and the force, by value, low and high."""
    errors = []
    for index, result in results.items():
        if not result.defects:
            screened = [
                [part[name][index] for part in (screening.values, screening.low, screening.high)]
                for name in (*LENGTHS, FORCE)
            ]
            errors.append(
                np.subtract(screened, [[result.value(name), *result.interval(name)] for name in (*LENGTHS, FORCE)])
            )
    assert len(errors) > 10
    return np.median(np.abs(errors), axis=0)


@pytest.mark.parametrize("model", ["scalar", FORMAT_1], ids=["direct", "decoded"])
def test_screen_accepts_same_joints_as_predict(model):
    stacks = [*TEST_STACKS, replace(JOINT, middle=[JOINT.top] * 2)]
    screening, results = screen_and_predict(spr.Predictor(model, "cpu"), stacks)
    assert results and not screening.in_range[-1].any()
    assert set(map(tuple, np.argwhere(screening.in_range).tolist())) == results.keys()
    assert np.isnan(screening.values["interlock_mm"][~screening.in_range]).all()


def test_screen_agrees_with_decoded_sections(predictor):
    assert compute_median_errors(*screen_and_predict(predictor, TEST_STACKS)).max() < 0.05


def test_calibrated_screen_is_direct_and_agrees_with_predict(predictor, calibrated_predictor):
    screening, results = screen_and_predict(calibrated_predictor, TEST_STACKS)
    assert calibrated_predictor.has_direct_measures
    assert set(map(tuple, np.argwhere(screening.in_range).tolist())) == results.keys()
    assert (
        compute_median_errors(screening, results)
        < compute_median_errors(*screen_and_predict(predictor, TEST_STACKS)) + 0.015
    ).all()
    assert screening.in_range[-1].any()
    assert set(screening.high[FORCE][-1][screening.in_range[-1]]) == {55}


def test_screen_applies_plant_failures_as_predict_does(calibrated_predictor):
    screening, results = screen_and_predict(calibrated_predictor, TEST_STACKS)
    failed = [index for index, result in results.items() if result.plant_failure]
    assert 1 < len(failed) < len(results) / 2
    assert all(screening.failed[index] for index in failed)
    for index, result in results.items():
        assert screening.risk[index] == pytest.approx(sum(result.risks.values()), abs=1e-3)
    assert screening.low["min_thickness_mm"][3, 3] == results[3, 3].interval("min_thickness_mm")[0] == 0


def test_screen_returns_empty_arrays_for_empty_input(predictor):
    assert predictor.screen([JOINT], []).failed.shape == (1, 0)
    assert predictor.screen([], PAIRS).failed.shape == (0, len(PAIRS))


def test_screen_is_independent_of_threads_batches_and_tool_identity(predictor, monkeypatch):
    expected = predictor.screen(TEST_STACKS, PAIRS)
    shared_tools = {tool: tool for pair in PAIRS for tool in pair}
    pairs = [(shared_tools[rivet], shared_tools[die]) for rivet, die in PAIRS]
    monkeypatch.setattr("spr_runtime.model.screening.MIN_BATCH_SIZE", 1)
    monkeypatch.setattr(type(predictor.model.network), "direct_batch_size", 8)
    actual = Screener(predictor.model, pairs, thread_count=3).screen(TEST_STACKS)
    np.testing.assert_array_equal(actual.in_range, expected.in_range)
    for name in (*LENGTHS, FORCE):
        np.testing.assert_allclose(actual.high[name], expected.high[name], rtol=1e-4)
