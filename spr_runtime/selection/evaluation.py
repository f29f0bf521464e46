"""The merit of every pair on every stack, evaluated lazily.

A joint is evaluated in up to four stages. Each costs more than the one before, and can only lower the merit:

1. interpolation between the lowest and the highest head height, which gives an optimistic bound;
2. screening with nominal sheets;
3. screening at the corners of the tolerances, which *settles* the merit;
4. verification on decoded sections.

A search can therefore work on optimistic merits, and pay only for those that it relies on. Only `admit_nearest` and
`rank_by_strength` raise a merit, and they do so before the search.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from spr_runtime.array_types import Floats, Indices
from spr_runtime.limits import Limits
from spr_runtime.model.result import Result
from spr_runtime.model.screening import Screening
from spr_runtime.quantities import BUTTON_DAMAGE, PEAK_FORCE, QUANTITIES, TENSION_STRENGTH
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.candidates import Pair
from spr_runtime.selection.interpolation import interpolate_bounds
from spr_runtime.selection.limit_arrays import LimitArrays, tabulate_limits
from spr_runtime.selection.scoring import (
    Scores,
    apply_strength,
    compute_damage_limit,
    compute_merit,
    compute_tie_break,
    score_screening,
)
from spr_runtime.selection.verification import Verification, Verifier, list_unscreened_measures

# These sizes bound the memory of one screening, and let a progress bar advance.
DIRECT_CHUNK_JOINTS = 200_000
DECODED_CHUNK_ROWS = 4

MIN_INTERPOLATED_HEIGHTS = 3
FIRST_SHORTLIST_SIZE = 16
NO_CORNER = -1
MIN_STRENGTH_KN = 0.001

JointIndex = tuple[int, int]
"""A row and a pair."""


class Evaluator:
    """Stacks and pairs are identified by index. A stack has one *row* for each setting that is tried on it.

    A stack's settings differ only in head height, in ascending order. `limits` has, for each stack, its resolved
    limits by the shank diameter in mm.
    """

    def __init__(
        self,
        stacks: Sequence[Sequence[Joint]],
        limits: Sequence[Mapping[float, Limits]],
        pairs: Sequence[Pair],
        verifier: Verifier,
        enough_margin_mm: float,
    ) -> None:
        self.pairs = pairs
        self.verifier = verifier
        self.merits = np.full((len(stacks), len(pairs)), -np.inf)
        """Shape (stacks, pairs): the merit at the best setting. It is updated in place."""
        self.in_range = np.zeros(self.merits.shape, np.bool_)
        self._enough_margin_mm = enough_margin_mm
        self._is_direct = verifier.predictor.has_direct_measures
        self._has_strength = TENSION_STRENGTH in verifier.predictor.card.measures
        self._screener = verifier.predictor.create_screener(pairs)

        self._joints = [joint for settings in stacks for joint in settings]
        self._encoded = self._screener.encoder.encode_stacks(self._joints)
        self._heights_mm = np.array([joint.head_height_mm for joint in self._joints], float)
        self._rows = [range(*ends) for ends in pairwise(accumulate(map(len, stacks), initial=0))]
        self._row_stacks = np.repeat(np.arange(len(stacks)), list(map(len, stacks)))
        width = max(map(len, stacks), default=1)
        padded = [[*rows, *[rows[-1]] * (width - len(rows))] for rows in self._rows]
        self._padded_rows = np.array(padded, np.intp).reshape(len(stacks), width)
        """Shape (stacks, most settings). A stack with fewer settings repeats its last row."""

        shanks_mm = [pair.rivet.diameter_mm for pair in pairs]
        diameters_mm, self._shank_examples, self._shank_indices = np.unique(
            shanks_mm, return_index=True, return_inverse=True
        )
        self._limits = limits
        self._limit_arrays = tabulate_limits(
            [joint for joint in self._joints for _ in diameters_mm],
            [
                limits[stack][diameter_mm]
                for stack in self._row_stacks.tolist()
                for diameter_mm in diameters_mm.tolist()
            ],
            verifier.predictor.provenance.crack_evidence,
        ).omit(list_unscreened_measures(verifier.predictor))
        corner_count = verifier.tolerances.max_main_corner_count
        self._corner_indices = np.full((len(self._joints), len(self._shank_examples), corner_count), NO_CORNER)
        self._encoded_corners = self._screener.encoder.encode_stacks([])

        shape = (len(self._joints), len(pairs))
        self._margins_mm = np.full(shape, -np.inf)
        self._tie_breaks = np.zeros(shape)
        self._damage = np.zeros(shape, np.float32)
        self._strengths_kn = np.zeros(shape if self._has_strength else 0, np.float32)
        """The lower end of the interval, with nominal sheets."""
        self._max_strengths_kn: Floats | None = None
        """For each row, that of its stack's strongest joint. It is None while strength does not affect the merits."""
        self._proximity_mm = np.full(shape, -np.inf)
        """The nominal margin of a passing joint, and the negated shortfall of a failing one."""
        self._interpolated = np.zeros(shape, np.bool_)
        self._unsettled = np.zeros(shape, np.bool_)
        self._pending = np.full(self.merits.shape, self._is_direct)
        """Whether a pair is still to be settled before the search. With a direct model, large batches cost less than
        the many small ones of a lazy search."""
        self._verifications: dict[JointIndex, Verification] = {}

    def screen_nominal(self, report_progress: Callable[[int], object]) -> None:
        """Give every pair a merit on every stack. `report_progress` receives the index of each finished stack."""
        row_count = DIRECT_CHUNK_JOINTS // len(self.pairs) if self._is_direct else DECODED_CHUNK_ROWS
        chunk_size = max(1, row_count // self._padded_rows.shape[1])
        for start in range(0, len(self._rows), chunk_size):
            stacks = np.arange(start, min(start + chunk_size, len(self._rows)))
            setting_counts = np.array([len(self._rows[stack]) for stack in stacks])
            for count in set(setting_counts.tolist()):
                self._screen_settings(self._padded_rows[stacks[setting_counts == count], :count])
            for stack in stacks.tolist():
                self._update_stack(stack)
                report_progress(stack)
        self._encode_corners()

    def _screen_settings(self, rows: Indices) -> None:
        """Screen or interpolate every pair in `rows`, which has the shape (stacks, settings)."""
        all_pairs = np.arange(len(self.pairs))
        remaining = self._screener.encoder.is_in_range(self._encoded, rows[..., None], all_pairs)
        if self._is_direct and rows.shape[1] >= MIN_INTERPOLATED_HEIGHTS:
            stacks, pairs = np.nonzero(remaining.all(axis=1))
            self._interpolate_heights(rows[stacks].T, pairs)
            remaining[stacks, :, pairs] = False
        stacks, settings, pairs = np.nonzero(remaining)
        self._screen_joints(rows[stacks, settings], pairs)

    def _interpolate_heights(self, rows: Indices, pairs: Indices) -> None:
        """Screen the first and the last of `rows`, shape (settings, pairs), and bound those between them."""
        screening = self._screen_joints(rows[[0, -1]].ravel(), np.tile(pairs, 2))
        indices = np.arange(2 * len(pairs)).reshape(2, len(pairs))
        names = {*self._limit_arrays.bounds, BUTTON_DAMAGE, PEAK_FORCE}
        names |= {TENSION_STRENGTH} if self._has_strength else set()
        names |= {height for name in names if (height := QUANTITIES[name].allowance_measure)}
        self._store_scores(rows[1:-1], pairs, interpolate_bounds(screening, indices, self._heights_mm[rows], names))
        self._interpolated[rows[1:-1], pairs] = True

    def _screen_joints(self, rows: Indices, pairs: Indices) -> Screening:
        screening = self._screener.screen_joints(self._encoded, rows, pairs)
        margins_mm, shortfalls_mm = self._store_scores(rows, pairs, screening)
        # Of the passing joints, the one with the largest margin is the most likely to pass at the tolerances too.
        self._proximity_mm[rows, pairs] = np.where(shortfalls_mm > 0, -shortfalls_mm, margins_mm)
        self._interpolated[rows, pairs] = False
        self.in_range[self._row_stacks[rows[screening.in_range]], pairs[screening.in_range]] = True
        return screening

    def _store_scores(self, rows: Indices, pairs: Indices, screening: Screening) -> Scores:
        scores = score_screening(screening, self._get_limit_arrays(rows, pairs))
        damage = screening.values[BUTTON_DAMAGE]
        self._margins_mm[rows, pairs] = scores.margin_mm
        self._tie_breaks[rows, pairs] = compute_tie_break(damage, screening.values[PEAK_FORCE], scores.margin_mm)
        self._damage[rows, pairs] = np.fmax(damage, 0)
        if self._has_strength:
            self._strengths_kn[rows, pairs] = np.fmax(screening.low[TENSION_STRENGTH], 0)
        self._unsettled[rows, pairs] = scores.margin_mm > -np.inf
        return scores

    def _get_limit_arrays(self, rows: Indices, pairs: Indices) -> LimitArrays:
        return self._limit_arrays.take(rows * len(self._shank_examples) + self._shank_indices[pairs])

    def _encode_corners(self) -> None:
        """Build the main corners of each row for each shank diameter, on which the model's ranges depend."""
        corners: list[Joint] = []
        for stack, rows in enumerate(self._rows):
            unclipped = self.verifier.tolerances.list_main_corners(self._joints[rows[0]])
            first_indices: dict[tuple[object, ...], int] = {}
            for shank in set(self._shank_indices[self.in_range[stack]].tolist()):
                pair = self.pairs[self._shank_examples[shank]]
                clipped = self.verifier.clip_corners(list(map(pair.build_joint, unclipped)), self._joints[rows[0]])
                for position, corner in enumerate(clipped):
                    if corner.sheets not in first_indices:
                        first_indices[corner.sheets] = len(corners)
                        corners += [Joint(sheets=corner.sheets, setting=self._joints[row].setting) for row in rows]
                    self._corner_indices[rows, shank, position] = first_indices[corner.sheets] + np.arange(len(rows))
        self._encoded_corners = self._screener.encoder.encode_stacks(corners)

    def settle_pairs(self, stack: int, pairs: Sequence[int] | Indices) -> None:
        """Make the merits of `pairs` on a stack final, short of verification."""
        self._settle_best_settings(np.full(len(pairs), stack), np.asarray(pairs, np.intp))

    def _settle_best_settings(self, stacks: Indices, pairs: Indices) -> None:
        """Screen each pair's best setting at the tolerances, until the best setting is a settled one."""
        self._pending[stacks, pairs] = False
        rows = self._padded_rows[stacks]
        unsettled = self._unsettled[rows, pairs[:, None]]
        if not unsettled.any():
            return
        positions, settings = np.nonzero(unsettled & self._interpolated[rows, pairs[:, None]])
        if len(positions):
            self._screen_joints(rows[positions, settings], pairs[positions])
        while True:
            best_rows = self._update_merits(stacks, pairs)
            unsettled = self._unsettled[best_rows, pairs]
            if not unsettled.any():
                return
            stacks, pairs = stacks[unsettled], pairs[unsettled]
            self._screen_corners(best_rows[unsettled], pairs)

    def _screen_corners(self, rows: Indices, pairs: Indices) -> None:
        """Lower each joint's margin to that of its worst main corner. A joint that fails skips the other corners."""
        self._unsettled[rows, pairs] = False
        for corners in self._corner_indices[rows, self._shank_indices[pairs]].T:
            needed = (corners != NO_CORNER) & (self._margins_mm[rows, pairs] > -np.inf)
            if needed.any():
                joints = (rows[needed], pairs[needed])
                screening = self._screener.screen_joints(self._encoded_corners, corners[needed], pairs[needed])
                scores = score_screening(screening, self._get_limit_arrays(*joints))
                self._margins_mm[joints] = np.minimum(self._margins_mm[joints], scores.margin_mm)

    def _settle_in_chunks(self, stacks: Indices, pairs: Indices) -> None:
        chunk_size = DIRECT_CHUNK_JOINTS // self._padded_rows.shape[1]
        for start in range(0, len(pairs), chunk_size):
            self._settle_best_settings(stacks[start : start + chunk_size], pairs[start : start + chunk_size])

    def find_best_pair_by_stack(self, stacks: Sequence[int]) -> dict[int, int]:
        """Return the best pair of each of `stacks` that has a passing one. This batches the work of all stacks."""
        open_stacks = np.array(stacks, np.intp)
        shortlist_size = FIRST_SHORTLIST_SIZE
        while True:
            leaders = self.merits[open_stacks].argmax(axis=1)
            is_open = self._pending[open_stacks, leaders] & (self.merits[open_stacks, leaders] > -np.inf)
            open_stacks = open_stacks[is_open]
            if not len(open_stacks):
                return {stack: best[0] for stack in stacks if (best := self.find_best_pairs(stack, 1))}
            shortlists = np.argsort(-self.merits[open_stacks], axis=1, kind="stable")[:, :shortlist_size]
            positions, ranks = np.nonzero(self._pending[open_stacks[:, None], shortlists])
            self._settle_in_chunks(open_stacks[positions], shortlists[positions, ranks])
            shortlist_size *= 2

    def find_best_pairs(self, stack: int, count: int) -> list[int]:
        """Return up to `count` passing pairs of a stack, in descending order of merit. They are settled."""
        while True:
            order = np.argsort(-self.merits[stack], kind="stable")[:count]
            best = order[self.merits[stack, order] > -np.inf]
            optimistic = self.merits[stack, best]
            self.settle_pairs(stack, best)
            if np.array_equal(self.merits[stack, best], optimistic):
                return list(best.tolist())

    def list_strongest_joints(self, stack: int, count: int) -> list[JointIndex]:
        """Return up to `count` of a stack's joints that pass the screening at the tolerances, the strongest first."""
        if not self._has_strength:
            return []
        rows = self._rows[stack]
        settings, pairs = np.nonzero((self._margins_mm[rows] > -np.inf) & ~self._interpolated[rows])
        order = np.argsort(-self._strengths_kn[rows][settings, pairs], kind="stable")
        strongest: list[JointIndex] = []
        start, size = 0, FIRST_SHORTLIST_SIZE
        while len(strongest) < count and start < len(order):
            shortlist = order[start : start + size]
            joints = rows.start + settings[shortlist], pairs[shortlist]
            unsettled = self._unsettled[joints]
            self._screen_corners(joints[0][unsettled], joints[1][unsettled])
            passing = self._margins_mm[joints] > -np.inf
            strongest += zip(joints[0][passing].tolist(), joints[1][passing].tolist(), strict=True)
            start, size = start + size, 2 * size
        self._update_stack(stack)
        return strongest[:count]

    def find_stronger_result(self, stack: int, pair: int, joints: Sequence[JointIndex], ratio: float) -> Result | None:
        """Return the first of `joints` that passes verification, if it screens `ratio` times as strong as `pair`."""
        for joint in joints:
            if self._strengths_kn[joint] >= ratio * self._strengths_kn[self._find_best_row(stack, pair), pair]:
                (verification,) = self._verify_joints([joint])
                if verification.passed:
                    return verification.nominal.result
        return None

    def exclude_damaging_joints(self, best_pairs: Mapping[int, int]) -> None:
        """Reject the joints whose button damage is far above that of their stack's verified best pair.

        The pending pairs that keep a passing setting are settled.
        """
        damage_limits = np.full(len(self._rows), np.inf, np.float32)
        for stack, pair in best_pairs.items():
            damage_limits[stack] = compute_damage_limit(float(self._damage[self._find_best_row(stack, pair), pair]))
        row_limits = damage_limits[self._row_stacks, None]
        acceptable = (self._damage <= row_limits) & (self._margins_mm > -np.inf)
        self._settle_in_chunks(*np.nonzero(self._pending & acceptable[self._padded_rows].any(axis=1)))
        excessive = self._damage > row_limits  # settling has replaced interpolated values
        self._margins_mm[excessive] = -np.inf
        self._unsettled[excessive] = False
        self._pending[:] = False
        for stack in range(len(self._rows)):
            self._update_stack(stack)

    def rank_by_strength(self) -> None:
        """Make strength the first tie-break. Call it after `exclude_damaging_joints`, so that it raises no limit."""
        if not self._has_strength:
            return
        is_passing = (self._margins_mm > -np.inf) & ~self._interpolated
        by_row_kn = self._strengths_kn.max(axis=1, where=is_passing, initial=MIN_STRENGTH_KN).astype(float)
        self._max_strengths_kn = by_row_kn[self._padded_rows].max(axis=1)[self._row_stacks]
        for stack in range(len(self._rows)):
            self._update_stack(stack)

    def get_margin_mm(self, stack: int, pair: int) -> float:
        return float(self._margins_mm[self._find_best_row(stack, pair), pair])

    def verify_pairs(self, picks: Mapping[int, int]) -> list[Verification]:
        """Verify a pair on each stack, at its best setting. A setting that fails is never offered again."""
        return self._verify_joints([(self._find_best_row(stack, pair), pair) for stack, pair in picks.items()])

    def verify_nearest(self, stack: int) -> Verification:
        """Verify the joint of a stack that came nearest to passing."""
        return self._verify_joints([self._find_nearest(stack)])[0]

    def admit_nearest(self, stack: int) -> None:
        """Offer the nearest joint of a stack on which none passed the screening, if it passes verification."""
        verification = self.verify_nearest(stack)
        if verification.passed:
            self._margins_mm[self._find_nearest(stack)] = verification.worst_check.margin_mm
            self._update_stack(stack)

    def iter_failed_verifications(self, stack: int) -> Iterator[Verification]:
        rows = self._rows[stack]
        return (result for (row, _), result in self._verifications.items() if row in rows and not result.passed)

    def _find_nearest(self, stack: int) -> JointIndex:
        """Return the joint that came nearest to passing."""
        rows = self._rows[stack]
        settings, pairs = np.nonzero(self._interpolated[rows])
        if len(pairs):
            self._screen_joints(rows.start + settings, pairs)
            self._update_stack(stack)
        setting, pair = divmod(int(self._proximity_mm[rows].argmax()), len(self.pairs))
        return rows[setting], pair

    def _verify_joints(self, joints: Sequence[JointIndex]) -> list[Verification]:
        """Verify each joint at most once."""
        new = [joint for joint in joints if joint not in self._verifications]
        verifications = self.verifier.verify_joints(
            [self.pairs[pair].build_joint(self._joints[row]) for row, pair in new],
            [self._limits[self._row_stacks[row]][self.pairs[pair].rivet.diameter_mm] for row, pair in new],
        )
        for (row, pair), verification in zip(new, verifications, strict=True):
            self._verifications[row, pair] = verification
            if not verification.passed:
                self._margins_mm[row, pair] = -np.inf
                self._update_merits(self._row_stacks[[row]], np.array([pair]))
        return [self._verifications[joint] for joint in joints]

    def _find_best_row(self, stack: int, pair: int) -> int:
        return self._rows[stack][int(self._compute_merits(self._padded_rows[stack], pair).argmax())]

    def _update_stack(self, stack: int) -> None:
        self.merits[stack] = self._compute_merits(self._padded_rows[stack], slice(None)).max(axis=0)

    def _update_merits(self, stacks: Indices, pairs: Indices) -> Indices:
        """Recompute `merits[stacks, pairs]`, and return the row of each one's best setting."""
        row_merits = self._compute_merits(self._padded_rows[stacks], pairs[:, None])
        self.merits[stacks, pairs] = row_merits.max(axis=1)
        return self._padded_rows[stacks, row_merits.argmax(axis=1)]

    def _compute_merits(self, rows: Indices, pairs: Indices | slice | int) -> Floats:
        tie_breaks = self._tie_breaks[rows, pairs]
        if self._max_strengths_kn is not None:
            max_strength_kn = self._max_strengths_kn[rows]
            max_strength_kn = max_strength_kn[:, None] if isinstance(pairs, slice) else max_strength_kn
            tie_breaks = apply_strength(tie_breaks, self._strengths_kn[rows, pairs] / max_strength_kn)
        return compute_merit(self._margins_mm[rows, pairs], tie_breaks, self._enough_margin_mm)
