"""The errors of the predicted tension strength and failure mode against simulated pull tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_runtime import Predictor
from spr_runtime.quantities import TENSION_STRENGTH, FailureMode
from spr_train.corpus.examples import Example
from spr_train.metrics import CLEAR_INTERLOCK_MM
from spr_train.training.pull_fit import MIN_STRENGTH_KN

# A closed form that was fitted to 41 other simulated pull tests, at a grip radius of 11 mm.
PULL_OUT_FACTOR, INTERLOCK_EXPONENT, PULL_THROUGH_FACTOR = 0.94, 0.38, 1.25


@dataclass(frozen=True)
class StrengthErrors:
    relative_error: float
    """The mean, with true strengths below MIN_STRENGTH_KN divided by that value."""
    clear_interlock_relative_error: float
    """The same for the joints with an interlock above CLEAR_INTERLOCK_MM."""
    error_kn: float
    failure_mode_accuracy: float


@dataclass(frozen=True)
class StrengthScores:
    """The scores on every pulled joint at nominal conditions, including those that are predicted to be defective."""

    joints: int
    clear_interlock_joints: int
    grip_radius_mm: float
    model: StrengthErrors
    closed_form: StrengthErrors
    """The closed form receives the simulated interlock, which the model does not."""


def estimate_by_closed_form(example: Example) -> tuple[float, FailureMode]:
    """Return the lower of the strengths in kN against pull-out and against pull-through, and its mode."""
    rivet, (*uppers, bottom) = example.joint.rivet, example.joint.sheets
    depth_mm = example.get_fact("interlock_mm") ** INTERLOCK_EXPONENT * bottom.thickness_mm ** (1 - INTERLOCK_EXPONENT)
    pull_out_n = PULL_OUT_FACTOR * math.pi * rivet.diameter_mm * depth_mm * bottom.material.uts_mpa
    upper_n_per_mm = sum(sheet.thickness_mm * sheet.material.uts_mpa for sheet in uppers)
    pull_through_n = PULL_THROUGH_FACTOR * rivet.shape.head_diameter_mm * upper_n_per_mm
    return min((pull_out_n / 1000, FailureMode.LEG_PULL_OUT), (pull_through_n / 1000, FailureMode.HEAD_PULL_THROUGH))


def score_strength(predictor: Predictor, examples: Sequence[Example]) -> StrengthScores | None:
    """Score the network's outputs, which a result withholds if it has a defect. None without any pull test."""
    card = predictor.card
    tests = {example: test for example in examples if (test := example.pull_test) and not example.noise.any()}
    if not tests or card.grip_radius_mm is None:
        return None
    joints = [example.joint for example in tests]
    noise = [predictor.model.nominal_noise] * len(joints)
    outputs = predictor.model.network.run(joints, noise, ["measures", "failure_mode"])
    strengths_kn = outputs["measures"][:, card.measures.index(TENSION_STRENGTH)].tolist()
    modes = [card.failure_modes[index] for index in outputs["failure_mode"].argmax(axis=1)]
    true_kn = np.array([test.tension_strength_kn for test in tests.values()])
    is_clear = np.array([example.get_fact("interlock_mm") > CLEAR_INTERLOCK_MM for example in tests])

    def compute_errors(strengths_kn: Sequence[float], modes: Sequence[FailureMode]) -> StrengthErrors:
        errors_kn = np.abs(np.subtract(strengths_kn, true_kn))
        relative = errors_kn / true_kn.clip(min=MIN_STRENGTH_KN)
        matches = [mode == test.failure_mode for mode, test in zip(modes, tests.values(), strict=True)]
        columns = (relative, relative[is_clear], errors_kn, np.array(matches))
        return StrengthErrors(*(float(column.mean()) if len(column) else math.nan for column in columns))

    closed_form = compute_errors(*zip(*map(estimate_by_closed_form, tests), strict=True))
    model = compute_errors(strengths_kn, modes)
    return StrengthScores(len(tests), int(is_clear.sum()), card.grip_radius_mm, model, closed_form)
