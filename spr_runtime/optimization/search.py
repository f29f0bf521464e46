"""The search for a design: starts from random and known dies, then CMA-ES on the die in a shrinking number of runs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from cmaes import CMA

from spr_runtime.array_types import Floats, Indices
from spr_runtime.optimization.objective import (
    MAX_FAILING_SCORE,
    MAX_MARGINAL_SCORE,
    OUT_OF_RANGE_SCORE,
    Objective,
    ScoredPair,
)
from spr_runtime.optimization.space import DIE_VARIABLES, LENGTH_STEP_MM, DieSpace
from spr_runtime.predictor import Predictor
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.selection.candidates import Pair
from spr_runtime.threads import map_on_threads

SEED = 0
RANDOM_PAIR_COUNT = 300  # for each shank
RANDOM_DIE_COUNT = 100
INITIAL_STEP = 0.2
REFINEMENT_STEP = 0.07
REFINEMENT_GENERATIONS = 12
MAX_SETTING_VARIABLES = 4
EXTRA_ROUNDS = ((4, 8), (2, 12))
"""They follow the rounds of an `Effort` if the best design is near the limits, but lacks the safety factors."""
MAX_EXTRA_SHORTFALL_MM = 0.05


class Effort(NamedTuple):
    rounds: tuple[tuple[int, int], ...]
    """The number of runs that continue in each round, and the number of generations in it."""
    population_size: int
    max_active_cases: int
    max_checked_cases: int
    """With more cases, only every SPARSE_CHECK_INTERVAL-th generation is checked on all of them."""


EFFORT = Effort(((8, 8), (4, 8), (2, 12)), 32, 6, 50)
SET_FORCE_EFFORT = Effort(((6, 6), (4, 6), (2, 8)), 16, 3, 10)  # the screening of a set force takes ten times as long
SPARSE_CHECK_INTERVAL = 2


class Run:
    """CMA-ES over the unit cube of DIE_VARIABLES and of the stacks' settings. It may change between `rivets`."""

    def __init__(
        self, start: Pair, rivets: Sequence[Rivet], objective: Objective, space: DieSpace, step: float = INITIAL_STEP
    ) -> None:
        settings, case_scores = objective.evaluate_pair(start)
        self.history = [ScoredPair(float(case_scores.min()), start)]
        """Pairs that were scored on all cases."""
        self._rivet = start.rivet
        self._rivets = rivets
        self._objective = objective
        self._space = space
        self._setting_weights = _build_setting_weights(objective)
        setting_point = np.linalg.pinv(self._setting_weights) @ ((settings + 0.5) / objective.setting_counts)
        mean = np.concatenate([space.find_point(start.die), setting_point])
        self._effort = _get_effort(objective)
        self._optimizer = CMA(mean, step, seed=SEED, population_size=self._effort.population_size)
        self._active_cases = self._find_worst_cases(case_scores)
        """A generation is scored on the cases that were worst for an earlier one, and only its best on all."""

    @property
    def best(self) -> ScoredPair:
        return max(self.history, key=lambda entry: entry.score)

    def advance(self, generation_count: int) -> None:
        if self._optimizer.generation:
            self._choose_rivet()
        has_many_cases = len(self._objective.case_stacks) > self._effort.max_checked_cases
        for generation in range(1, generation_count + 1):
            self._advance_generation(not has_many_cases or generation % SPARSE_CHECK_INTERVAL == 0)

    def refine(self) -> "Run":
        """Return a short run from the best pair, whose scores allow for the decoded sections of that pair."""
        pair = self.best.pair
        run = Run(pair, self._rivets, self._objective.fit_to_sections(pair), self._space, REFINEMENT_STEP)
        run.advance(REFINEMENT_GENERATIONS)
        return run

    def _advance_generation(self, check_all_cases: bool) -> None:
        objective = self._objective
        samples = np.array([self._optimizer.ask() for _ in range(self._effort.population_size)])
        points = samples.clip(0, 1)
        dies = map(self._space.build_die, points[:, : len(DIE_VARIABLES)].tolist())
        pairs = [Pair(self._rivet, die) for die in dies]
        settings = self._decode_settings(points[:, len(DIE_VARIABLES) :])[:, objective.case_stacks]
        screener = objective.create_screener(pairs)
        cases = self._active_cases
        scores = objective.score_joints(screener, np.arange(len(pairs))[:, None], cases, settings[:, cases])
        # Outside the cube the score is constant, so a small penalty leads back to its surface.
        costs = 0.01 * ((samples - points) ** 2).sum(axis=1) - scores.min(axis=1)
        self._optimizer.tell(list(zip(samples, costs.tolist(), strict=True)))
        if not check_all_cases:
            return

        best = int(scores.min(axis=1).argmax())
        case_scores = scores[best]
        if len(cases) < len(objective.case_stacks):
            all_cases = np.arange(len(objective.case_stacks))
            case_scores = objective.score_joints(screener, np.array(best), all_cases, settings[best])
        self._active_cases = self._find_worst_cases(case_scores)
        self.history.append(ScoredPair(float(case_scores.min()), pairs[best]))

    def _find_worst_cases(self, case_scores: Floats) -> Indices:
        return np.sort(case_scores.argsort(kind="stable")[: self._effort.max_active_cases])

    def _choose_rivet(self) -> None:
        """Continue with the rivet of a similar length that suits the best die so far."""
        rivet, die = self.best.pair
        similar = [other for other in self._rivets if abs(other.length_mm - rivet.length_mm) <= LENGTH_STEP_MM]
        for _, pair in self._objective.rank_pairs([Pair(other, die) for other in similar])[:1]:
            self.history.append(ScoredPair(float(self._objective.evaluate_pair(pair).case_scores.min()), pair))
        self._rivet = self.best.pair.rivet

    def _decode_settings(self, points: Floats) -> Indices:
        """Return each stack's setting index, shape (points, stacks)."""
        counts = self._objective.setting_counts
        return np.asarray(np.minimum(points @ self._setting_weights.T * counts, counts - 1), np.intp)


def _get_effort(objective: Objective) -> Effort:
    return SET_FORCE_EFFORT if objective.has_set_force else EFFORT


def _build_setting_weights(objective: Objective) -> Floats:
    """Return the weight of each variable in each stack's setting, shape (stacks, variables).

    Many variables would slow the convergence, so many stacks share two: the settings of the thinnest and the thickest.
    """
    is_free = objective.setting_counts > 1
    if is_free.sum() <= MAX_SETTING_VARIABLES:
        return np.eye(len(is_free))[:, is_free]
    fractions = objective.stacks_mm.argsort(kind="stable").argsort() / (len(is_free) - 1)
    return np.asarray(np.column_stack([1 - fractions, fractions]) * is_free[:, None])


def rank_pairs(objectives: Mapping[float, Objective], pairs: Sequence[Pair]) -> list[ScoredPair]:
    """Return the best of `pairs` for each shank, in descending order of score. `objectives` is by shank in mm."""
    ranking = []
    for shank_mm, objective in objectives.items():
        if same_shank := [pair for pair in pairs if pair.rivet.diameter_mm == shank_mm]:
            ranking += objective.rank_pairs(same_shank)
    return sorted(ranking, key=lambda entry: -entry.score)


def search_designs(
    objectives: Mapping[float, Objective], rivets: Sequence[Rivet], known: Sequence[ScoredPair], predictor: Predictor
) -> list[Run]:
    """Return all runs, the best first. There is none if no rivet is in the model's range on every stack.

    The runs start from the best of the `known` pairs and of random ones.
    """
    scales = {rivet.diameter_mm: rivet.scale for rivet in rivets}
    spaces = {shank_mm: DieSpace.from_card(predictor.card, scale) for shank_mm, scale in scales.items()}
    usable = {mm: _list_usable_rivets(objectives[mm], space, mm, rivets) for mm, space in spaces.items()}
    random_pairs = [pair for mm, space in spaces.items() for pair in _sample_pairs(usable[mm], space)]
    starts = [entry for entry in known if entry.pair.die.outline is None] + rank_pairs(objectives, random_pairs)

    def create_run(start: Pair) -> Run:
        shank_mm = start.rivet.diameter_mm
        return Run(start, usable[shank_mm] or [start.rivet], objectives[shank_mm], spaces[shank_mm])

    rounds = _get_effort(next(iter(objectives.values()))).rounds
    runs = map_on_threads(create_run, _choose_starts(starts, rounds[0][0]), predictor.threads)
    _run_rounds(runs, rounds, predictor.threads)
    if runs and MAX_FAILING_SCORE - MAX_EXTRA_SHORTFALL_MM < runs[0].best.score <= MAX_MARGINAL_SCORE:
        _run_rounds(runs, EXTRA_ROUNDS, predictor.threads)
    return runs


def _run_rounds(runs: list[Run], rounds: Sequence[tuple[int, int]], thread_count: int) -> None:
    """Advance the best of `runs` in each round, and sort them in place."""
    for run_count, generation_count in rounds:
        map_on_threads(partial(Run.advance, generation_count=generation_count), runs[:run_count], thread_count)
        runs.sort(key=lambda run: -run.best.score)


def _list_usable_rivets(
    objective: Objective, space: DieSpace, diameter_mm: float, rivets: Sequence[Rivet]
) -> list[Rivet]:
    """Return those of `rivets` that have the shank `diameter_mm`, and are in the model's range on every stack."""
    die = space.build_die([0.5] * len(DIE_VARIABLES))
    pairs = [Pair(rivet, die) for rivet in rivets if rivet.diameter_mm == diameter_mm]
    return [pairs[index].rivet for index in objective.find_pairs_in_range(objective.create_screener(pairs), len(pairs))]


def _sample_pairs(rivets: Sequence[Rivet], space: DieSpace) -> list[Pair]:
    """Return up to RANDOM_PAIR_COUNT combinations of `rivets` with random dies."""
    if not rivets:
        return []
    rng = np.random.default_rng(SEED)
    dies = list(map(space.build_die, rng.random((RANDOM_DIE_COUNT, len(DIE_VARIABLES))).tolist()))
    indices = rng.permutation(len(rivets) * len(dies))[:RANDOM_PAIR_COUNT]
    return [Pair(rivets[index // len(dies)], dies[index % len(dies)]) for index in indices.tolist()]


def _choose_starts(starts: Sequence[ScoredPair], count: int) -> list[Pair]:
    """Return the best start of each rivet size and kind of die, and if those are fewer than `count`, the next best."""
    ranked = [pair for score, pair in sorted(starts, key=lambda entry: -entry.score) if score > OUT_OF_RANGE_SCORE]
    kinds = [(rivet.diameter_mm, rivet.length_mm, rivet.shape, die.pip_mm > 0) for rivet, die in ranked]
    order = sorted(range(len(ranked)), key=lambda index: kinds[:index].count(kinds[index]))
    return [ranked[index] for index in order[:count]]
