"""Fitting a calibration, and predicting with it."""

import pickle
from itertools import product

import numpy as np
import pytest
from runtime.lab.plant import (
    COLUMNS,
    JOINTS,
    LENGTHS,
    SITE,
    UNCALIBRATED,
    build_stack_joint,
    calibrate_to_rows,
    predict_half_width,
    predict_lengths,
    simulate_lab_rows,
)

import spr_runtime as spr
from spr_runtime.calibration.fit import NoImprovementError
from spr_runtime.calibration.schema import Calibration

UNSEEN_JOINT = build_stack_joint(("HC340LA", 1.0, "Al5052", 2.3))


def test_fit_predicts_unseen_stack(calibration_path):
    result = spr.Predictor(calibration=calibration_path).predict(UNSEEN_JOINT)
    assert [result.value(name) for name in LENGTHS] == pytest.approx(
        np.add(predict_lengths(UNSEEN_JOINT), (0.08, 0, 0, 0)), abs=0.03
    )
    assert Calibration.load(calibration_path).site["rivet_friction"] > 2
    assert (result.basis, result.record()["calibration"][:8]) == ("simulation", "6 joints")


def test_calibrated_result_replays_and_pickles(calibration_path):
    predictor = spr.Predictor(calibration=calibration_path)
    result = predictor.sample(UNSEEN_JOINT, 2)[1]
    assert predictor.replay(result.to_json()) == result
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).section.mask, result.section.mask)


@pytest.mark.slow
def test_fit_uses_sound_joint_that_is_predicted_to_buckle(tmp_path):
    def is_only_buckled(stack):
        at_nominal, at_site = UNCALIBRATED.predict_many([build_stack_joint(stack)] * 2, [{}, SITE])
        return at_nominal.defects == at_site.defects == ("buckled",) and at_site.geometry.interlock_mm > 0.1

    stacks = product(["HC420LA", "DP600"], [1.0, 1.3], ["Al5083"], [2.5, 3.0], ["C5.3x6.5H2"])
    buckling = next(filter(is_only_buckled, stacks))
    lengths = dict(zip(LENGTHS, predict_lengths(build_stack_joint(buckling)), strict=True))
    _, clean = calibrate_to_rows(tmp_path, simulate_lab_rows())
    row = dict(zip((*COLUMNS, "rivet"), buckling, strict=True)) | lengths
    calibration, predictor = calibrate_to_rows(
        tmp_path, [*(sound | {"rivet": "C5.3x5.0H4"} for sound in simulate_lab_rows()), row]
    )
    assert calibration.lines_left_out == []
    assert predict_half_width(predictor, JOINTS[0]) < 1.2 * predict_half_width(clean, JOINTS[0])


def test_offset_that_removes_interlock_is_defect(calibration_path, tmp_path):
    sound = spr.Predictor(calibration=calibration_path).predict(JOINTS[0])
    stored = Calibration.load(calibration_path)
    offsets = stored.offsets | {"interlock_mm": stored.offsets["interlock_mm"] - sound.geometry.interlock_mm - 0.05}
    stored.model_copy(update={"offsets": offsets}).save(tmp_path / "less.json")
    predictor = spr.Predictor(calibration=tmp_path / "less.json")
    assert (sound.defects, predictor.predict(JOINTS[0]).defects) == ((), ("no_interlock",))
    assert predictor.screen(JOINTS[:1], [(JOINTS[0].rivet, JOINTS[0].die)]).failed.all()


def test_fit_raises_if_model_is_already_accurate(tmp_path):
    with pytest.raises(NoImprovementError, match="before  after"):
        calibrate_to_rows(tmp_path, simulate_lab_rows(site={}, scatter=0.02))
