"""A fake predictor whose outputs each test defines, so that the correct selection is known."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np

import spr_runtime as spr
from spr_runtime.model.screening import Screening
from spr_runtime.outcome import SIMULATED_STRENGTH
from spr_runtime.quantities import MEASURES, QUANTITIES, TENSION_STRENGTH
from spr_runtime.selection.candidates import Pair

STACK = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0))
RANGE_ERROR = spr.OutOfRangeError("outside the fake model's range")
DEFAULT_VALUES = {
    "interlock_mm": 0.6,
    "min_thickness_mm": 0.6,
    "head_gap_mm": 0.0,
    "peak_force_kn": 50.0,
    "button_damage": 0.5,
    "tension_strength_kn": None,
    "failure_mode": None,
}
SCREENED_NAMES = tuple(name for name in QUANTITIES if name != TENSION_STRENGTH)


@cache
def predict_template_result():
    return spr.Predictor(device="cpu").predict(STACK)


class FakePredictor:
    """`truth(joint)` returns the values that differ from DEFAULT_VALUES, or None if the joint is out of range.

    `decoded` does the same for `try_predict_many`, and defaults to `truth`.
    """

    def __init__(self, truth, decoded=None, direct=True, half_width=0.0, ranges=None, measures=SCREENED_NAMES):
        self.truth = truth
        self.decoded = decoded or truth
        self.has_direct_measures = direct
        self.half_widths = dict.fromkeys(QUANTITIES, half_width)
        grip_radius_mm = 11.0 if TENSION_STRENGTH in measures else None
        self.provenance = replace(
            predict_template_result().provenance,
            grip_radius_mm=grip_radius_mm,
            strength_bases={TENSION_STRENGTH: SIMULATED_STRENGTH} if grip_radius_mm else {},
        )
        self.card = SimpleNamespace(ranges={"head_height_mm": (-0.3, 0.4)} | (ranges or {}), measures=measures)
        self.threads = 1
        self.screened_count = 0

    def check(self, joint):
        if self.decoded(joint) is None:
            raise RANGE_ERROR

    def try_predict_many(self, joints):
        outputs = map(self.decoded, joints)
        return [
            RANGE_ERROR if each is None else self.build_result(joint, each)
            for joint, each in zip(joints, outputs, strict=True)
        ]

    def build_result(self, joint, overrides):
        values = DEFAULT_VALUES | {"head_height_mm": joint.head_height_mm or 0.0} | overrides
        geometry = spr.Geometry(**{name: values.pop(name) for name in MEASURES if name in values})
        fixed = {
            "joint": joint,
            "provenance": self.provenance,
            "geometry": geometry,
            "half_widths": self.half_widths,
            "decode_section": _get_template_section,
        }
        return replace(predict_template_result(), **{"defects": (), "defect_risks": {}} | values | fixed)

    def create_screener(self, pairs):
        return FakeScreener(self, [Pair(*pair) for pair in pairs])


class FakeScreener:
    """It is also its own encoder, which leaves stacks as a list."""

    def __init__(self, predictor, pairs):
        self.predictor = predictor
        self.pairs = pairs
        self.encoder = self

    def encode_stacks(self, stacks):
        return stacks

    def is_in_range(self, stacks, stack_indices, pair_indices):
        def is_known(stack, pair):
            return self.predictor.truth(self.pairs[pair].build_joint(stacks[stack])) is not None

        return np.vectorize(is_known, [bool])(stack_indices, pair_indices)

    def screen_joints(self, stacks, stack_indices, pair_indices):
        screening = Screening.create_empty(stack_indices.shape)
        for index, (stack, pair) in enumerate(zip(stack_indices, pair_indices, strict=True)):
            joint = self.pairs[pair].build_joint(stacks[stack])
            if (overrides := self.predictor.truth(joint)) is not None:
                self.predictor.screened_count += 1
                _store_result(screening, index, self.predictor.build_result(joint, overrides))
        return screening


def _store_result(screening, index, result):
    screening.in_range[index] = True
    screening.failed[index] = bool(result.defects)
    screening.risk[index] = sum(result.risks.values())
    for name in QUANTITIES:
        if result.value(name) is not None:
            screening.values[name][index] = result.value(name)
            screening.low[name][index], screening.high[name][index] = result.interval(name)


def _get_template_section(joint, noise):
    return predict_template_result().section
