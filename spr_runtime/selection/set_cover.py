"""Minimum set cover: the fewest pairs that cover every stack, and among such sets one of high merit."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats

SettleFunction = Callable[[int, Sequence[int]], object]
"""Makes the merits of some pairs on a stack final, which may lower them."""


class SearchTimeoutError(Exception):
    """Branch and bound reached its deadline."""


class Cover(NamedTuple):
    pairs: list[int]
    """The pairs to buy, without the free ones."""
    proven_smallest: bool


class CoverSearch:
    """`merits` has the shape (stacks, pairs), with -inf where a pair fails. Each stack's best merit must be final.

    `free_pairs` cost nothing. All searches together spend at most `timeout_seconds` in branch and bound. A *level* is a
    required merit, in whole steps of margin.
    """

    def __init__(
        self, merits: Floats, timeout_seconds: float, settle: SettleFunction, free_pairs: Sequence[int] = ()
    ) -> None:
        self._merits = merits
        self._remaining_seconds = timeout_seconds
        self._settle = settle
        self._free_pairs = list(free_pairs)

    def find_best_cover(self, previous: Sequence[int] = ()) -> Cover:
        """Return a cover of all stacks that have a passing pair. `previous` was a cover before some merits fell."""
        pairs = min(self._extend_greedily(previous), self._extend_greedily([]), key=len)
        proven_smallest = False
        with suppress(SearchTimeoutError):
            while pairs and (smaller := self._find_settled_cover(len(pairs) - 1, level=0)) is not None:
                pairs = smaller
            proven_smallest = True
            for better in self._maximize_worst_level(len(pairs)):
                pairs = better
        return Cover(self._improve_by_swaps(pairs), proven_smallest)

    def _get_open_coverage(self, pairs: Sequence[int], level: float) -> Bools:
        """Return which pairs reach `level` on each stack that neither `pairs` nor the free ones bring to it.

        The shape is (open stacks, pairs). A stack's level is capped at its best merit, so that one difficult stack does
        not lower the level of all others.
        """
        best = self._merits.max(axis=1, keepdims=True)
        coverage = (self._merits >= np.minimum(level, np.floor(best))) & (best > -np.inf)
        covered = coverage[:, [*self._free_pairs, *pairs]].any(axis=1)
        return np.asarray(coverage[coverage.any(axis=1) & ~covered])

    def _settle_cover(self, pairs: Sequence[int]) -> bool:
        """Settle each stack's best of `pairs`, the lowest merit first. Return False as soon as a merit falls."""
        pairs = [*self._free_pairs, *pairs]
        optimistic = self._merits[:, pairs].max(axis=1, initial=-np.inf)
        for stack in np.argsort(optimistic, kind="stable").tolist():
            if optimistic[stack] > -np.inf:
                pair = pairs[self._merits[stack, pairs].argmax()]
                self._settle(stack, [pair])
                if self._merits[stack, pair] < optimistic[stack]:
                    return False
        return True

    def _is_cover(self, pairs: Sequence[int], level: float) -> bool:
        while not len(self._get_open_coverage(pairs, level)):
            if self._settle_cover(pairs):
                return True
        return False

    def _extend_greedily(self, initial: Sequence[int]) -> list[int]:
        pairs = list(initial)
        while not self._is_cover(pairs, level=0):
            pairs.append(int(self._get_open_coverage(pairs, level=0).sum(axis=0).argmax()))
        return pairs

    def _find_settled_cover(self, max_size: int, level: float) -> list[int] | None:
        """Return at most `max_size` pairs that bring every stack to `level`, or None if there are none."""
        while True:
            start = time.monotonic()
            try:
                pairs = find_cover(self._get_open_coverage([], level), max_size, start + self._remaining_seconds)
            finally:
                self._remaining_seconds -= time.monotonic() - start
            if pairs is None or self._is_cover(pairs, level):
                return pairs

    def _maximize_worst_level(self, max_size: int) -> Iterator[list[int]]:
        """Yield covers with an increasing level on their worst stack, by bisection."""
        feasible = 0
        infeasible = int(self._merits.max(initial=0)) + 1
        while infeasible - feasible > 1:
            level = (feasible + infeasible) // 2
            pairs = self._find_settled_cover(max_size, level)
            if pairs is None:
                infeasible = level
            else:
                feasible = level
                yield pairs

    def _improve_by_swaps(self, pairs: list[int]) -> list[int]:
        """Replace or drop one pair at a time, until the cover no longer improves."""
        previous = None
        while pairs != previous:
            previous = pairs.copy()
            for pair in previous:
                others = [other for other in pairs if other != pair]
                pairs = sorted([*others, *self._find_replacement(pair, others)])
        return pairs

    def _find_replacement(self, pair: int, others: list[int]) -> list[int]:
        """Return the best pair that completes `others`, which may be `pair`, or no pair if they are a cover.

        Covers are compared by their lowest level, then by the next lowest and so on, and then by the sum of merits.
        """
        if self._is_cover(others, level=0):
            return []
        while True:
            candidates = np.flatnonzero(self._get_open_coverage(others, level=0).all(axis=0))
            merits = self._merits[self._merits.max(axis=1) > -np.inf]
            baseline = merits[:, [*self._free_pairs, *others]].max(axis=1, initial=-np.inf, keepdims=True)
            combined = np.maximum(merits[:, candidates], baseline)
            sorted_levels = np.sort(np.floor(combined), axis=0)
            best = int(candidates[np.lexsort((candidates == pair, combined.sum(axis=0), *sorted_levels[::-1]))[-1]])
            if self._settle_cover([*others, best]):
                return [best]


def find_cover(coverage: Bools, max_size: int, deadline: float) -> list[int] | None:
    """Return a cover of at most `max_size` pairs, or None if there is none, by branch and bound on bitsets.

    `coverage` has the shape (stacks, pairs). Raise `SearchTimeoutError` when `time.monotonic()` reaches `deadline`.
    """
    stacks_by_pair = _pack_bitsets(coverage.T)
    pairs_by_stack = _pack_bitsets(coverage)
    nodes: list[tuple[list[int], int, int]] = [([], 2 ** len(pairs_by_stack) - 1, 2 ** len(stacks_by_pair) - 1)]
    while nodes:
        chosen, uncovered, allowed = nodes.pop()
        if not uncovered:
            return chosen
        options = sorted((pairs_by_stack[stack] & allowed for stack in _iter_bits(uncovered)), key=int.bit_count)
        if not options[0] or len(chosen) + _compute_disjoint_bound(options) > max_size:
            continue
        if time.monotonic() >= deadline:
            raise SearchTimeoutError
        gains = {pair: stacks_by_pair[pair] & uncovered for pair in _iter_bits(allowed)}
        undominated = _list_undominated(gains)
        if len(chosen) + _compute_fractional_bound([gains[pair] for pair in undominated]) > max_size + 1e-9:
            continue
        allowed = sum(1 << pair for pair in undominated)
        fewest_options = min((option & allowed for option in options), key=int.bit_count)
        branches = []
        for pair in undominated:
            if fewest_options >> pair & 1:
                allowed ^= 1 << pair  # every cover with this pair is in this branch, so later branches exclude it
                branches.append(([*chosen, pair], uncovered ^ gains[pair], allowed))
        nodes += reversed(branches)
    return None


def _pack_bitsets(rows: Bools) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(rows, axis=1, bitorder="little")]


def _iter_bits(bitset: int) -> Iterator[int]:
    while bitset:
        lowest = bitset & -bitset
        yield lowest.bit_length() - 1
        bitset ^= lowest


def _list_undominated(gains: dict[int, int]) -> list[int]:
    """Return the pairs whose stacks are no subset of another pair's, in descending order of their number of stacks."""
    kept: dict[int, int] = {}
    for pair, gain in sorted(gains.items(), key=lambda item: -item[1].bit_count()):
        if gain and gain not in map(gain.__and__, kept.values()):
            kept[pair] = gain
    return list(kept)


def _compute_disjoint_bound(options: list[int]) -> int:
    """Return a lower bound on the cover's size: stacks that have no pair in common need one pair each."""
    count = 0
    taken = 0
    for option in options:
        if not option & taken:
            count += 1
            taken |= option
    return count


def _compute_fractional_bound(gains: list[int]) -> float:
    """Return a lower bound on the cover's size: a stack whose largest gain has n stacks needs 1/n of a pair.

    `gains` must be in descending order of size.
    """
    total = 0.0
    seen = 0
    for gain in gains:
        total += (gain & ~seen).bit_count() / gain.bit_count()
        seen |= gain
    return total
