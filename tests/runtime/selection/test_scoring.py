import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from runtime.selection.fakes import STACK, FakePredictor

import spr_runtime as spr
from spr_runtime.selection.candidates import Pair
from spr_runtime.selection.limit_arrays import tabulate_limits
from spr_runtime.selection.scoring import score_screening
from spr_runtime.selection.tolerances import Tolerances
from spr_runtime.selection.verification import Verifier

LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.2)


def test_score_screening_matches_single_joint_checks():
    random = np.random.default_rng(0)
    stacks = [STACK, replace(STACK, head_height_mm=0.2), replace(STACK, force_kn=50)]
    pairs = [Pair(spr.Rivet(), spr.Die(10, 1 + step / 100)) for step in range(100)]
    spans = {
        "interlock_mm": (0.2, 1),
        "head_height_mm": (-0.1, 0.4),
        "head_gap_mm": (0, 0.5),
        "peak_force_kn": (40, 90),
        "button_damage": (0, 3.5),
    }
    truth = {}
    for stack, pair in product(stacks, pairs):
        known = {name: random.uniform(*span) if random.random() < 0.9 else None for name, span in spans.items()}
        truth[pair.build_joint(stack)] = known | {"defect_risks": {"buckled": random.uniform(0, 0.06)}}
    predictor = FakePredictor(truth.get, half_width=0.02)
    limit_sets = [LIMITS, replace(LIMITS, max_head_height_mm=0.3), spr.Limits(max_head_gap_mm=0.3, max_button_damage=2)]
    rows, columns = np.indices((len(stacks), len(pairs))).reshape(2, -1)
    screening = predictor.create_screener(pairs).screen_joints(stacks, rows, columns)
    for stack_limits in ([LIMITS] * 3, limit_sets, limit_sets[::-1], [limit_sets[1]] * 3):
        margins = score_screening(screening, tabulate_limits(stacks, stack_limits).take(rows)).margin_mm
        checks = Verifier(Tolerances(), predictor).check_joints(list(truth), [stack_limits[row] for row in rows])
        assert margins == pytest.approx([check.margin_mm for check in checks])
        assert 20 < sum(map(math.isfinite, margins)) < 280
