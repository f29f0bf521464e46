"""The selection pipeline: screen all pairs, search for a minimum cover, verify it, and build the result."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.limits import Limits
from spr_runtime.predictor import Predictor
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.selection.candidates import (
    Pair,
    Stack,
    StackLimits,
    StackSource,
    StackTable,
    ToolingSource,
    list_default_pairs,
    list_head_heights,
    load_pairs,
    load_stacks,
)
from spr_runtime.selection.evaluation import Evaluator, JointIndex
from spr_runtime.selection.rejections import BAD_ROW_CAUSE, Rejection, explain_rejection
from spr_runtime.selection.result import RUNNER_UP_COUNT, Candidate, Choice, Selection
from spr_runtime.selection.scoring import DEFAULT_ENOUGH_MARGIN_MM
from spr_runtime.selection.set_cover import CoverSearch
from spr_runtime.selection.strength import SCREENED_STRONGER_RATIO, describe_weak_joint
from spr_runtime.selection.tolerances import ToleranceSpec, describe_unused_amounts
from spr_runtime.selection.verification import Verifier, require_limits_type

MAX_COMBINATIONS = 12_000_000
MAX_SEARCHES = 12
STRONG_JOINT_COUNT = 8  # in case the strongest fail verification
MAX_ENOUGH_MARGIN_MM = 10.0
DEFAULT_SEARCH_SECONDS = 2.0
DIRECT_HEIGHT_COUNT = 5
DECODED_HEIGHT_COUNT = 3  # fewer, since a model without direct measures decodes every pair at every height
FALLBACK_HEIGHT_RANGE_MM = (-1.0, 2.0)


class _Plan(NamedTuple):
    assignment: dict[int, int]
    """The pair of each stack that has one, both by index."""
    proven_smallest: bool


def select(
    stacks: StackSource,
    limits: Limits | None = None,
    tooling: ToolingSource | None = None,
    *,
    stack_limits: StackLimits | None = None,
    have: ToolingSource = (),
    catalogue: Catalogue | None = None,
    tolerance: ToleranceSpec = (),
    enough_margin_mm: float = DEFAULT_ENOUGH_MARGIN_MM,
    predictor: Predictor | None = None,
    search_seconds: float = DEFAULT_SEARCH_SECONDS,
    progress: Callable[[], object] | None = None,
) -> Selection:
    """Find the fewest new pairs of rivet and die with which every stack is OK, also at its thickness tolerances.

    `stacks` is a table, its rows from `read_joints`, or joints by id, whose rivets and dies are ignored. `tooling` is a
    table or (rivet, die) pairs. It defaults to every combination of the rivets and dies of `catalogue`, or of typical
    ones. The pairs in `have` cost nothing. `progress` is called once per stack.

    A stack's own limits override `limits`. They are columns of its row, or its entry in `stack_limits`, by id.
    """
    require_number("search_seconds", search_seconds, 0, 86_400)
    enough_margin_mm = require_number("enough_margin_mm", enough_margin_mm, 0, MAX_ENOUGH_MARGIN_MM)
    catalogue = catalogue or Catalogue()
    if limits is not None:
        require_limits_type(limits)
    verifier = Verifier.from_arguments(tolerance, predictor, catalogue)
    table = load_stacks(stacks, catalogue, limits, stack_limits or {})
    owned_pairs = load_pairs(have, catalogue)
    pairs = _list_offered_pairs(tooling, owned_pairs, catalogue)
    return plan_tooling(table, limits, pairs, verifier, owned_pairs, enough_margin_mm, search_seconds, progress)


def plan_tooling(
    table: StackTable,
    limits: Limits | None,
    pairs: Sequence[Pair],
    verifier: Verifier,
    owned_pairs: Sequence[Pair] = (),
    enough_margin_mm: float = DEFAULT_ENOUGH_MARGIN_MM,
    search_seconds: float = DEFAULT_SEARCH_SECONDS,
    progress: Callable[[], object] | None = None,
    max_height_count: int | None = None,
) -> Selection:
    """As `select`, with validated arguments. `pairs` starts with `owned_pairs`."""
    stack_counts = Counter(table.stacks.values())  # a car body repeats its stacks, and each is evaluated once
    distinct = list(stack_counts)
    _check_problem_size(len(table.stacks), len(pairs))
    pairs_by_shank = {pair.rivet.diameter_mm: pair for pair in pairs}
    resolved_limits = [stack.resolve_limits(pairs_by_shank) for stack in distinct]
    heights_mm = [
        choose_head_heights(set(by_shank.values()), verifier.predictor, max_height_count)
        for by_shank in resolved_limits
    ]
    settings = list(map(Stack.list_settings, distinct, heights_mm))
    _check_problem_size(sum(map(len, settings)), len(pairs))

    def report_progress(index: int) -> None:
        for _ in range(stack_counts[distinct[index]]):
            if progress:
                progress()

    evaluator = Evaluator(settings, resolved_limits, pairs, verifier, enough_margin_mm)
    evaluator.screen_nominal(report_progress)
    # Before the search excludes joints for their button damage, since those would pass the limits too.
    strongest = [evaluator.list_strongest_joints(index, STRONG_JOINT_COUNT) for index in range(len(distinct))]
    plan = _find_verified_plan(evaluator, range(len(owned_pairs)), search_seconds)
    plan_pairs = sorted(set(plan.assignment.values()))
    chosen = {
        distinct[index]: _build_choice(evaluator, index, pair, plan_pairs, strongest[index])
        for index, pair in plan.assignment.items()
    }
    rejected = {
        stack: explain_rejection(evaluator, index, stack.joint, stack.has_free_height and not heights_mm[index])
        for index, stack in enumerate(distinct)
        if stack not in chosen
    }
    choices = {key: chosen[stack] for key, stack in table.stacks.items() if stack in chosen}
    rejections = {key: rejected[stack] for key, stack in table.stacks.items() if stack in rejected}
    for key, row in table.rows.items():
        if row.reason:
            rejections[key] = Rejection(BAD_ROW_CAUSE, row.reason._replace(text=f"line {row.line}: {row.reason.text}"))
    tolerances = verifier.tolerances
    return Selection(
        tooling=_group_stacks_by_pair(choices),
        have=tuple(owned_pairs),
        proven_smallest=plan.proven_smallest,
        choices=choices,
        rejections=rejections,
        limits=limits,
        tolerances=tolerances,
        unused_tolerances=describe_unused_amounts(
            "tolerance", (tolerances.thickness, tolerances.strength), (stack.joint for stack in distinct)
        ),
        head_heights_mm=tuple(sorted({height_mm for heights in heights_mm for height_mm in heights})),
        enough_margin_mm=enough_margin_mm,
        provenance=verifier.predictor.provenance,
        pairs_offered=len(pairs),
        pairs_tried=int(evaluator.in_range.any(axis=0).sum()),
        rows=table.rows,
    )


def _list_offered_pairs(tooling: ToolingSource | None, owned_pairs: list[Pair], catalogue: Catalogue) -> list[Pair]:
    """Return `owned_pairs`, followed by the other pairs on offer."""
    if tooling is None:
        offered = list_default_pairs(list(catalogue.rivets.values()), list(catalogue.dies.values()))
    else:
        offered = load_pairs(tooling, catalogue)
    if not owned_pairs and not offered:
        raise InputError("tooling has no pair of rivet and die", "empty_tooling")
    return list(dict.fromkeys([*owned_pairs, *offered]))


def choose_head_heights(limits: Iterable[Limits], predictor: Predictor, max_count: int | None = None) -> list[float]:
    trained_range_mm = predictor.card.ranges.get("head_height_mm", FALLBACK_HEIGHT_RANGE_MM)
    max_count = max_count or (DIRECT_HEIGHT_COUNT if predictor.has_direct_measures else DECODED_HEIGHT_COUNT)
    return list_head_heights(limits, trained_range_mm, max_count)


def _check_problem_size(stack_count: int, pair_count: int) -> None:
    if stack_count * pair_count > MAX_COMBINATIONS:
        raise InputError(
            f"{stack_count:,} stacks and head heights times {pair_count:,} pairs are too many combinations: "
            f"the limit is {MAX_COMBINATIONS:,}",
            "selection_too_large",
            stack_count=stack_count,
            pair_count=pair_count,
            limit=MAX_COMBINATIONS,
        )


def _find_verified_plan(evaluator: Evaluator, free_pairs: Sequence[int], timeout_seconds: float) -> _Plan:
    """Search for a cover and verify it. Repeat while verification leaves a stack without a pair."""
    stacks = range(len(evaluator.merits))
    best_pairs = evaluator.find_best_pair_by_stack(stacks)
    for stack in stacks:
        if stack not in best_pairs and evaluator.in_range[stack].any():
            evaluator.admit_nearest(stack)
    evaluator.exclude_damaging_joints(_verify_best_pairs(evaluator, stacks))
    evaluator.rank_by_strength()
    search = CoverSearch(evaluator.merits, timeout_seconds, evaluator.settle_pairs, free_pairs)
    pairs: list[int] = []
    for _ in range(MAX_SEARCHES):
        pairs, proven_smallest = search.find_best_cover(pairs)
        coverable = [stack for stack in stacks if evaluator.merits[stack].max() > -np.inf]
        assignment = _assign_pairs(evaluator, coverable, [*free_pairs, *pairs])
        unassigned = [stack for stack in coverable if stack not in assignment]
        if not unassigned:
            return _Plan(assignment, proven_smallest)
        fallbacks = _verify_best_pairs(evaluator, unassigned)
    return _Plan(assignment | fallbacks, False)


def _assign_pairs(evaluator: Evaluator, stacks: Sequence[int], pairs: list[int]) -> dict[int, int]:
    """Return the best of `pairs` that passes verification, for each stack that has one."""

    def pick_pairs(open_stacks: Sequence[int]) -> dict[int, int]:
        merits = {stack: evaluator.merits[stack, pairs] for stack in open_stacks}
        return {stack: pairs[row.argmax()] for stack, row in merits.items() if row.max() > -np.inf}

    return _verify_until_passing(evaluator, stacks, pick_pairs)


def _verify_best_pairs(evaluator: Evaluator, stacks: Sequence[int]) -> dict[int, int]:
    """Return the best of all pairs that passes verification, for each stack that has one."""
    return _verify_until_passing(evaluator, stacks, evaluator.find_best_pair_by_stack)


def _verify_until_passing(
    evaluator: Evaluator, stacks: Sequence[int], pick_pairs: Callable[[Sequence[int]], dict[int, int]]
) -> dict[int, int]:
    """Verify a pick for each stack in one batch. Repeat for the stacks that fail, until none of them has a pick."""
    verified: dict[int, int] = {}
    while picks := pick_pairs(stacks):
        for (stack, pair), verification in zip(picks.items(), evaluator.verify_pairs(picks), strict=True):
            if verification.passed:
                verified[stack] = pair
        stacks = [stack for stack in picks if stack not in verified]
    return verified


def _build_choice(
    evaluator: Evaluator, stack: int, pair: int, plan_pairs: Sequence[int], strongest: Sequence[JointIndex]
) -> Choice:
    (verification,) = evaluator.verify_pairs({stack: pair})
    result = verification.nominal.result
    assert result is not None
    margin_mm = verification.worst_check.margin_mm
    stronger = evaluator.find_stronger_result(stack, pair, strongest, SCREENED_STRONGER_RATIO)
    runners_up = [other for other in evaluator.find_best_pairs(stack, RUNNER_UP_COUNT + 1) if other != pair]
    evaluator.settle_pairs(stack, plan_pairs)
    passing = [other for other in plan_pairs if evaluator.merits[stack, other] > -np.inf]
    return Choice(
        pair=evaluator.pairs[pair],
        margin_mm=margin_mm,
        result=result,
        limits=verification.limits,
        tolerance_caveat=verification.tolerance_caveat,
        crack_caveat=verification.crack_caveat,
        strength_caveat=describe_weak_joint(result, verification.limits, stronger),
        runners_up=_list_candidates(evaluator, stack, runners_up[:RUNNER_UP_COUNT]),
        plan_margins_mm=dict(_list_candidates(evaluator, stack, passing)) | {evaluator.pairs[pair]: margin_mm},
        rank_pairs=partial(_rank_pairs, evaluator, stack),
    )


def _rank_pairs(evaluator: Evaluator, stack: int) -> tuple[Candidate, ...]:
    return tuple(_list_candidates(evaluator, stack, evaluator.find_best_pairs(stack, len(evaluator.pairs))))


def _list_candidates(evaluator: Evaluator, stack: int, pairs: Sequence[int]) -> list[Candidate]:
    return [Candidate(evaluator.pairs[pair], evaluator.get_margin_mm(stack, pair)) for pair in pairs]


def _group_stacks_by_pair(choices: Mapping[str, Choice]) -> dict[Pair, list[str]]:
    """Return the ids of each pair's stacks, the pair with the most stacks first."""
    stacks_by_pair: dict[Pair, list[str]] = {}
    for stack, choice in choices.items():
        stacks_by_pair.setdefault(choice.pair, []).append(stack)
    return dict(sorted(stacks_by_pair.items(), key=lambda item: -len(item[1])))
