"""The objective of a design: its smallest margin over all stacks and tolerances, from the screening."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats, Indices
from spr_runtime.model.result import Result
from spr_runtime.model.screening import Screener, Screening
from spr_runtime.quantities import BUTTON_DAMAGE, MEASURES, PEAK_FORCE
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.selection.candidates import Pair, Stack
from spr_runtime.selection.limit_arrays import tabulate_limits
from spr_runtime.selection.planner import choose_head_heights
from spr_runtime.selection.scoring import score_screening
from spr_runtime.selection.verification import Verifier, require_screened_limits

# An optimiser seeks out a model's errors. It therefore works with wider intervals and a higher risk than a verdict
# does, which steers it to where the model is sure.
INTERVAL_FACTOR = 1.2
RISK_FACTOR = 2.5
# It would also give up all of one of these lengths for the other, unless both have a limit.
PREFERRED_MINIMUMS_MM = {"interlock_mm": 0.15, "min_thickness_mm": 0.1}
"""For the lower end of the interval, at the reference shank. They count like the safety factors."""

MAX_MARGIN_MM = 2.0  # replaces the infinite margin of a joint with no limit on a length
MM_PER_DAMAGE = 0.005
MM_PER_KN = 0.00005
MAX_MARGINAL_SCORE = -1.0
MAX_FAILING_SCORE = -2.0
OUT_OF_RANGE_SCORE = -1000.0
MAX_HEIGHT_COUNT = 9
MIN_BEAM_WIDTH = 32
BEAM_FRACTION = 0.4
MAX_BEAM_CASES = 6
MAX_DECODED_CASES = 10


class ScoredPair(NamedTuple):
    score: float
    pair: Pair


class Evaluation(NamedTuple):
    """One pair on all cases."""

    settings: Indices
    """Shape (stacks,): the index of each stack's best setting."""
    case_scores: Floats
    """Shape (cases,), at these settings."""


class Objective:
    """Scores pairs whose rivets have the shank of `rivet`.

    A *case* is a stack with nominal sheets or at one corner of its tolerances. The first cases are the nominal stacks.
    A joint that passes with the safety factors scores about its margin in mm. One that passes only without them scores
    below MAX_MARGINAL_SCORE, and one that fails scores below MAX_FAILING_SCORE, each by its shortfall.
    """

    def __init__(self, stacks: Sequence[Stack], rivet: Rivet, verifier: Verifier) -> None:
        self._predictor = predictor = verifier.predictor
        example = Pair(rivet, Die())
        limits = [stack.limits.resolve_for(example.build_joint(stack.joint)) for stack in stacks]
        for stack_limits in limits:
            require_screened_limits(stack_limits, predictor.card)
        settings = [
            stack.list_settings(choose_head_heights([stack_limits], predictor, MAX_HEIGHT_COUNT))
            for stack, stack_limits in zip(stacks, limits, strict=True)
        ]
        cases = [(index, stack.joint.sheets) for index, stack in enumerate(stacks)]
        for index, stack in enumerate(stacks):
            corners = verifier.tolerances.list_main_corners(example.build_joint(stack.joint))
            cases += [(index, corner.sheets) for corner in verifier.clip_corners(corners, stack.joint)]
        rows = [(index, sheets, joint) for index, sheets in cases for joint in settings[index]]

        self.has_set_force = any(stack.joint.force_kn is not None for stack in stacks)
        self.stacks_mm = np.array([stack.joint.stack_mm for stack in stacks])
        self.setting_counts = np.array(list(map(len, settings)))
        self.case_stacks = np.array([index for index, _ in cases])
        self._first_rows = np.cumsum([0, *self.setting_counts[self.case_stacks[:-1]]])
        self._preferred_minimums_mm = {
            name: np.array(
                [-np.inf if name in limits[index].get_bounds() else rivet.scale * size_mm for index, _ in cases]
            )
            for name, size_mm in PREFERRED_MINIMUMS_MM.items()
        }
        self._section_offsets: dict[str, Floats] = {}
        """Shape (cases,), by measure: the value on a decoded section less that of the screening."""
        self._encoded = predictor.create_screener([example]).encoder.encode_stacks(
            [Joint(sheets=sheets, setting=joint.setting) for _, sheets, joint in rows]
        )
        self._limit_arrays = tabulate_limits(
            [joint for _, _, joint in rows],
            [limits[index] for index, _, _ in rows],
            predictor.provenance.crack_evidence,
        )

    def create_screener(self, pairs: Sequence[Pair]) -> Screener:
        return self._predictor.create_screener(pairs)

    def score_joints(self, screener: Screener, pairs: Indices, cases: Indices, settings: Indices) -> Floats:
        """The three index arrays are broadcast to the shape of the result."""
        rows, pairs = np.broadcast_arrays(self._first_rows[cases] + settings, pairs)
        screening = screener.screen_joints(self._encoded, rows, pairs)
        limits = self._limit_arrays.take(rows)
        offsets = {name: by_case[cases] for name, by_case in self._section_offsets.items()}
        shortfall_mm = score_screening(_widen_intervals(screening, offsets), limits).shortfall_mm
        safe_screening = _widen_intervals(_add_safety_factors(screening), offsets)
        safe_margin_mm, safe_shortfall_mm = score_screening(safe_screening, limits)
        for name, minimums_mm in self._preferred_minimums_mm.items():
            safe_shortfall_mm += np.fmax(minimums_mm[cases] - safe_screening.low[name], 0)
        damage, force_kn = (np.nan_to_num(screening.values[name]) for name in (BUTTON_DAMAGE, PEAK_FORCE))
        return np.select(
            [shortfall_mm > 0, safe_shortfall_mm > 0],
            [
                np.maximum(MAX_FAILING_SCORE - shortfall_mm, OUT_OF_RANGE_SCORE),
                MAX_MARGINAL_SCORE - np.tanh(safe_shortfall_mm),
            ],
            np.minimum(safe_margin_mm, MAX_MARGIN_MM) - MM_PER_DAMAGE * damage - MM_PER_KN * force_kn,
        )

    def find_pairs_in_range(self, screener: Screener, pair_count: int) -> Indices:
        """Return the indices of the pairs that the model can predict on every nominal stack, at any setting."""
        is_in_range = np.ones(pair_count, np.bool_)
        for first_row, count in zip(self._first_rows, self.setting_counts, strict=False):
            rows = first_row + np.arange(count)[:, None]
            is_in_range &= screener.encoder.is_in_range(self._encoded, rows, np.arange(pair_count)).any(axis=0)
        return np.flatnonzero(is_in_range)

    def evaluate_pair(self, pair: Pair) -> Evaluation:
        counts = self.setting_counts[self.case_stacks]
        cases, settings = np.nonzero(np.arange(counts.max()) < counts[:, None])
        scores = np.full((len(counts), counts.max()), -np.inf)
        scores[cases, settings] = self.score_joints(self.create_screener([pair]), np.array(0), cases, settings)
        stack_scores = np.full((len(self.setting_counts), counts.max()), np.inf)
        np.minimum.at(stack_scores, self.case_stacks, scores)
        best_settings = stack_scores.argmax(axis=1)
        return Evaluation(best_settings, scores[np.arange(len(counts)), best_settings[self.case_stacks]])

    def rank_pairs(self, pairs: Sequence[Pair]) -> list[ScoredPair]:
        """Return the best of `pairs`, the best first. With more than MAX_BEAM_CASES cases, a score is an upper bound.

        This is a beam search: after each case only the better pairs remain, and the leader's worst case is the next.
        """
        screener = self.create_screener(pairs)
        indices = self.find_pairs_in_range(screener, len(pairs))
        if not len(indices):
            return []
        has_setting = np.arange(self.setting_counts.max()) < self.setting_counts[:, None]
        bounds = np.tile(np.where(has_setting, np.inf, -np.inf), (len(indices), 1, 1))  # (pairs, stacks, settings)
        evaluate_pair = cache(self.evaluate_pair)
        remaining_cases = list(range(len(self.case_stacks)))
        for step in range(min(len(remaining_cases), MAX_BEAM_CASES)):
            if step and len(self.case_stacks) > MAX_BEAM_CASES:
                remaining_cases.sort(key=evaluate_pair(pairs[indices[0]]).case_scores.tolist().__getitem__)
            case = remaining_cases.pop(0)
            stack = self.case_stacks[case]
            count = self.setting_counts[stack]
            scores = self.score_joints(screener, indices[:, None], np.array(case), np.arange(count))
            bounds[:, stack, :count] = np.minimum(bounds[:, stack, :count], scores)
            width = max(MIN_BEAM_WIDTH, int(BEAM_FRACTION * len(indices)))
            kept = np.argsort(-bounds.max(axis=2).min(axis=1), kind="stable")[:width]
            indices, bounds = indices[kept], bounds[kept]
        pair_scores = bounds.max(axis=2).min(axis=1).tolist()
        return [ScoredPair(score, pairs[index]) for score, index in zip(pair_scores, indices.tolist(), strict=True)]

    def fit_to_sections(self, pair: Pair) -> "Objective":
        """Return an objective for pairs near `pair`, whose intervals also cover those of the decoded sections.

        A section's measures differ from the screening's by up to 0.05 mm, which is as much as many designs' margins.
        """
        evaluation = self.evaluate_pair(pair)
        cases = evaluation.case_scores.argsort(kind="stable")[:MAX_DECODED_CASES]
        rows = self._first_rows[cases] + evaluation.settings[self.case_stacks[cases]]
        screening = self.create_screener([pair]).screen_joints(self._encoded, rows, np.array(0))
        results = self._predictor.try_predict_many([pair.build_joint(self._encoded.joints[row]) for row in rows])
        fitted = copy.copy(self)
        fitted._section_offsets = {name: np.zeros(len(self.case_stacks)) for name in MEASURES}
        for name, offsets in fitted._section_offsets.items():
            decoded = np.array([each.value(name) if isinstance(each, Result) else None for each in results], float)
            offsets[cases] = np.nan_to_num(decoded - screening.values[name])
        return fitted


def _widen_intervals(screening: Screening, offsets: Mapping[str, Floats]) -> Screening:
    """Return `screening` with each interval extended to one side by its offset."""
    low = {name: screening.low[name] + np.minimum(offset, 0) for name, offset in offsets.items()}
    high = {name: screening.high[name] + np.maximum(offset, 0) for name, offset in offsets.items()}
    return replace(screening, low=screening.low | low, high=screening.high | high)


def _add_safety_factors(screening: Screening) -> Screening:
    """Return `screening` with wider intervals, a higher risk, and the upper end of the damage as its value."""
    values = screening.values
    low, high = (
        {name: value + INTERVAL_FACTOR * (ends[name] - value) for name, value in values.items()}
        for ends in (screening.low, screening.high)
    )
    damage = np.fmax(screening.high[BUTTON_DAMAGE], values[BUTTON_DAMAGE])
    return replace(
        screening, risk=RISK_FACTOR * screening.risk, values=values | {BUTTON_DAMAGE: damage}, low=low, high=high
    )
