"""The optimisation pipeline: load the stacks, search on the screening, and verify the finalists."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from spr_runtime.errors import InputError, ModelError, OutOfRangeError
from spr_runtime.limits import Limits
from spr_runtime.model.card import Card
from spr_runtime.model.input_domain import SIMULATOR_ADVICE
from spr_runtime.optimization.objective import MAX_FAILING_SCORE, MAX_HEIGHT_COUNT, Objective, ScoredPair
from spr_runtime.optimization.result import Design, compute_shared_margin_mm
from spr_runtime.optimization.search import Run, rank_pairs, search_designs
from spr_runtime.optimization.space import DIE_VARIABLES, list_typical_rivets
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import TENSION_STRENGTH
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.selection.candidates import (
    Pair,
    StackLimits,
    StackSource,
    StackTable,
    list_default_pairs,
    load_stacks,
)
from spr_runtime.selection.planner import MAX_ENOUGH_MARGIN_MM, plan_tooling
from spr_runtime.selection.rejections import OUT_OF_RANGE_CAUSE
from spr_runtime.selection.result import Candidate, Selection
from spr_runtime.selection.strength import describe_weak_joint
from spr_runtime.selection.tolerances import ToleranceSpec
from spr_runtime.selection.verification import Verifier, require_direct_predictor, require_limits_type

MAX_STACKS = 20
MAX_RIVETS = 2000
SINGLE_STACK_ID = "stack"
MIN_FINALIST_COUNT = 5
FINALIST_RUN_COUNT = 3
REFINED_FINALIST_COUNT = 3
MAX_FINALIST_JOINTS = 20
MIN_SHANK_STEP_MM = 0.5  # a rivet that is thicker by less cannot be much stronger
MAX_PASSING_JOINTS = 6
"""Verification stops when the finalists that passed, times the stacks, reach this."""

PlanFunction = Callable[[Pair], Selection]


def optimize_tooling(
    stacks: Joint | StackSource,
    limits: Limits | None = None,
    *,
    stack_limits: StackLimits | None = None,
    rivets: Iterable[Rivet | str] | None = None,
    keep_flush: bool = False,
    catalogue: Catalogue | None = None,
    tolerance: ToleranceSpec = (),
    predictor: Predictor | None = None,
) -> Design:
    """Design one die, and choose one rivet and each stack's head height, for the largest margin over the tolerances.

    `stacks` is one joint, or as for `select`. `rivets` are those on offer: by default those of `catalogue`, or typical
    ones. Head heights are chosen as in `select`; with `keep_flush`, a flush joint stays flush.
    """
    if limits is not None:
        require_limits_type(limits)
    verifier = Verifier.from_arguments(tolerance, require_direct_predictor(predictor), catalogue)
    card = verifier.predictor.card
    _require_die_inputs(card)
    catalogue = catalogue or Catalogue()
    table = _load_valid_stacks(stacks, catalogue, limits, stack_limits or {}, keep_flush)
    distinct = list(dict.fromkeys(table.stacks.values()))
    own_rivets = _load_rivets(rivets, catalogue)
    offered = own_rivets or list_typical_rivets(card)
    catalogue_pairs = list_default_pairs(own_rivets, list(catalogue.dies.values()))
    rivets_by_shank = {rivet.diameter_mm: rivet for rivet in offered}
    objectives = {shank_mm: Objective(distinct, rivet, verifier) for shank_mm, rivet in rivets_by_shank.items()}

    @cache
    def plan_pair(pair: Pair) -> Selection:
        return plan_tooling(
            table, limits, [pair], verifier, enough_margin_mm=MAX_ENOUGH_MARGIN_MM, max_height_count=MAX_HEIGHT_COUNT
        )

    finalist_count = max(MIN_FINALIST_COUNT, MAX_FINALIST_JOINTS // len(distinct))
    passing_count = math.ceil(MAX_PASSING_JOINTS / len(distinct))
    catalogue_ranking = rank_pairs(objectives, catalogue_pairs)
    standard = _verify_finalists(_list_leaders(catalogue_ranking), plan_pair, math.ceil(passing_count / 2))
    runs = search_designs(objectives, offered, catalogue_ranking, verifier.predictor)
    if not runs:
        raise _explain_empty_search(plan_tooling(table, limits, catalogue_pairs, verifier))
    designed = _verify_finalists(_list_finalists(runs, finalist_count), plan_pair, passing_count)
    best = max(filter(None, (standard, designed)), key=lambda candidate: candidate.margin_mm, default=None)
    nearest = best.pair if best else runs[0].best.pair
    selection = plan_pair(nearest)
    if best and TENSION_STRENGTH in card.measures:
        min_shank_mm = nearest.rivet.diameter_mm + MIN_SHANK_STEP_MM
        ranking = sorted([*(run.best for run in runs), *catalogue_ranking], key=lambda entry: -entry.score)
        larger = [entry for entry in ranking if entry.pair.rivet.diameter_mm > min_shank_mm]
        if alternative := _verify_finalists(_list_leaders(larger), plan_pair, 1):
            selection = _add_strength_caveats(selection, plan_pair(alternative.pair))
    return Design(nearest=nearest, selection=selection, catalogue_best=standard)


def _add_strength_caveats(selection: Selection, alternative: Selection) -> Selection:
    choices = {}
    for key, choice in selection.choices.items():
        caveat = describe_weak_joint(choice.result, choice.limits, alternative.choices[key].result)
        choices[key] = replace(choice, strength_caveat=caveat)
    return replace(selection, choices=choices)


def _require_die_inputs(card: Card) -> None:
    for name in DIE_VARIABLES:
        if f"die_{name}" not in card.inputs:
            text = f"the model {card.name} has no input for the die's {name}, so it cannot design a die"
            raise ModelError(text, "no_die_inputs", name=name)


def _load_valid_stacks(
    source: Joint | StackSource,
    catalogue: Catalogue,
    limits: Limits | None,
    stack_limits: StackLimits,
    keep_flush: bool,
) -> StackTable:
    """Raise `InputError` at an invalid row, since a die that was designed without it would not serve the gun."""
    table = load_stacks(
        {SINGLE_STACK_ID: source} if isinstance(source, Joint) else source, catalogue, limits, stack_limits
    )
    for row in table.rows.values():
        if reason := row.reason:
            raise InputError(reason.text, reason.code, **reason.values).with_context(row.location)
    count = len(set(table.stacks.values()))
    if not 1 <= count <= MAX_STACKS:
        text = f"there are {count:,} different stacks; one gun's design takes 1 to {MAX_STACKS}"
        raise InputError(text, "design_stack_count", count=count, limit=MAX_STACKS)
    if keep_flush:
        return table._replace(
            stacks={key: replace(stack, has_free_height=False) for key, stack in table.stacks.items()}
        )
    return table


def _load_rivets(rivets: Iterable[Rivet | str] | None, catalogue: Catalogue) -> list[Rivet]:
    """Return the user's rivets. There are none if the typical ones are on offer."""
    if rivets is None:
        entries = list(catalogue.rivets.values())
    else:
        names = list(rivets) if isinstance(rivets, Iterable) and not isinstance(rivets, str) else [rivets]
        if not names or not all(isinstance(name, Rivet | str) for name in names):
            raise InputError(f"rivets is {rivets!r:.60}; expected one or more rivets or their names", "invalid_rivets")
        entries = [catalogue.get_rivet(name) if isinstance(name, str) else name for name in names]
    if len(entries) > MAX_RIVETS:
        text = f"{len(entries):,} rivets are too many: the limit is {MAX_RIVETS:,}"
        raise InputError(text, "too_many_rivets", count=len(entries), limit=MAX_RIVETS)
    return list(dict.fromkeys(entries))


def _explain_empty_search(selection: Selection) -> OutOfRangeError:
    """`selection` is the plan with the catalogue's pairs."""
    for stack, rejection in selection.rejections.items():
        if rejection.cause.startswith(OUT_OF_RANGE_CAUSE):
            return OutOfRangeError(f"{stack}: {rejection.reason.text}", "out_of_range", advice=SIMULATOR_ADVICE)
    text = "no rivet on offer is within the model's range on all of these stacks and tolerances"
    return OutOfRangeError(text, "no_shared_rivet", advice="`select` divides stacks among several guns")


def _list_finalists(runs: Sequence[Run], count: int) -> list[Pair]:
    """Return about `count` pairs, the most promising first: refinements of the best pair, then pairs of all runs."""
    refined = sorted(runs[0].refine().history, key=lambda entry: -entry.score)[:REFINED_FINALIST_COUNT]
    history = sorted((entry for run in runs for entry in run.history), key=lambda entry: -entry.score)
    # Neighbours in rank are similar, and would fail verification together, so the ranks are spread out.
    ranks = {round(len(history) / 2 * (index / count) ** 2) for index in range(count - REFINED_FINALIST_COUNT)}
    others = [*(history[rank] for rank in sorted(ranks)), *(run.best for run in runs[:FINALIST_RUN_COUNT])]
    return list(dict.fromkeys(pair for _, pair in [*refined, *sorted(others, key=lambda entry: -entry.score)]))


def _list_leaders(ranking: Sequence[ScoredPair]) -> list[Pair]:
    # The decoded section differs slightly from the screening, so the nearest failing pairs may still pass.
    return [
        pair for rank, (score, pair) in enumerate(ranking[:MIN_FINALIST_COUNT]) if score > MAX_FAILING_SCORE or rank < 2
    ]


def _verify_finalists(pairs: Sequence[Pair], plan_pair: PlanFunction, passing_count: int) -> Candidate | None:
    """Return the best of the first `passing_count` of `pairs` that pass on every stack."""
    passing = []
    for pair in pairs:
        if (margin_mm := compute_shared_margin_mm(plan_pair(pair))) > -math.inf:
            passing.append(Candidate(pair, margin_mm))
        if len(passing) == passing_count:
            break
    return max(passing, key=lambda candidate: candidate.margin_mm, default=None)
