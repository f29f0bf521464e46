"""Design a die for each of 30 stacks that the catalogue covers badly or not at all, and simulate the designs.

Run as `python benchmarks/design.py`. The stacks are random, and are chosen by the catalogue's result alone. The check
is against simulation, not against real joints.
"""

import argparse
import math
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from selection import generate_stacks

import spr_runtime as spr
from spr_runtime.optimization.optimizer import MAX_STACKS, SINGLE_STACK_ID
from spr_runtime.output.formatting import format_limits
from spr_runtime.selection.limit_arrays import list_ranking_measures
from spr_runtime.selection.planner import MAX_ENOUGH_MARGIN_MM
from spr_runtime.selection.result import Choice

FLUSH_LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.2)
LIMITS = replace(FLUSH_LIMITS, min_head_height_mm=-0.2, max_head_height_mm=0.3)
POOR_MARGIN_MM = 0.05
# Without a pair at these limits either, the sheets are the cause, such as a bottom sheet that is too thin or brittle.
RELAXED_LIMITS = replace(LIMITS, min_interlock_mm=0.2, min_thickness_mm=0.1)
TARGET_SECONDS = 5
TARGET_CONFIRMED = 0.9
TARGET_IMPROVED = 0.8


class Case(NamedTuple):
    stack: spr.Joint
    catalogue_choice: Choice | None

    @property
    def catalogue_margin_mm(self) -> float:
        return self.catalogue_choice.margin_mm if self.catalogue_choice else -math.inf


def get_catalogue_margin_mm(case: Case, design: spr.Design) -> float:
    """Return the margin to beat. A design tries the catalogue's dies at more head heights than a selection does."""
    return max(case.catalogue_margin_mm, design.catalogue_best.margin_mm if design.catalogue_best else -math.inf)


def select_best(stack: spr.Joint, limits: spr.Limits, predictor: spr.Predictor) -> Choice | None:
    return spr.select({"": stack}, limits, enough_margin_mm=MAX_ENOUGH_MARGIN_MM, predictor=predictor).choices.get("")


def generate_cases(seed: int, predictor: spr.Predictor) -> Iterator[Case]:
    """Yield stacks whose best catalogue pair has a poor margin, or that have a pair only at RELAXED_LIMITS."""
    rng = random.Random(seed)
    while True:
        stacks = {key: stack for key, stack in generate_stacks(rng).items() if stack.force_kn is None}
        flush = spr.select(stacks, FLUSH_LIMITS, search_seconds=0, predictor=predictor).choices  # a faster first filter
        for key, stack in stacks.items():
            if key not in flush or flush[key].margin_mm < POOR_MARGIN_MM:
                choice = select_best(stack, LIMITS, predictor)
                if choice.margin_mm < POOR_MARGIN_MM if choice else select_best(stack, RELAXED_LIMITS, predictor):
                    yield Case(stack, choice)


def compute_simulated_margin_mm(outcome: object) -> float:
    """Return the margin of a simulated joint, or -inf if it misses a limit or its simulation failed."""
    if not isinstance(outcome, spr.Outcome) or LIMITS.check(outcome).verdict != spr.Verdict.OK:
        return -math.inf
    return min(outcome.value(name) - LIMITS.get_bounds()[name][0] for name in list_ranking_measures(LIMITS))


def simulate_designs(designs: list[tuple[Case, spr.Design]], accuracy: str, workers: int | None) -> None:
    """Simulate each design, and the catalogue's joint beside it, with nominal sheets."""
    from spr_train.simulating import simulate_joints

    designed = {case.stack: design.joints[SINGLE_STACK_ID] for case, design in designs if design.pair}
    standard = {stack: choice.result.joint for (stack, choice), _ in designs if choice and stack in designed}
    outcomes = simulate_joints(list(dict.fromkeys([*designed.values(), *standard.values()])), accuracy, workers)
    margins_mm = {joint: compute_simulated_margin_mm(outcome) for joint, outcome in outcomes.items()}
    for joint in designed.values():
        if margins_mm[joint] == -math.inf:
            outcome = outcomes[joint]
            print(
                f"  missed: {joint}: {LIMITS.check(outcome).reasons if isinstance(outcome, spr.Outcome) else outcome}"
            )
    confirmed_count = sum(margins_mm[joint] > -math.inf for joint in designed.values())
    improved_count = sum(margins_mm[designed[stack]] > margins_mm[joint] for stack, joint in standard.items())
    print(f"Confirmed at {accuracy} accuracy: {confirmed_count} of {len(designed)} (target: {TARGET_CONFIRMED:.0%})")
    print(f"Beats the catalogue's joint in simulation, where there is one: {improved_count} of {len(standard)}")


def time_large_problems(predictor: spr.Predictor) -> None:
    def build_stacks(count: int) -> dict[str, spr.Joint]:
        bottoms = [spr.Sheet("Al5754", round(1.8 + 0.7 * index / count, 2)) for index in range(count)]
        return {str(sheet): spr.Joint(spr.Sheet("DP600", 1.2), sheet) for sheet in bottoms}

    problems = {f"{count} stacks": build_stacks(count) for count in (5, MAX_STACKS)}
    problems["A set force"] = {key: replace(stack, force_kn=55) for key, stack in build_stacks(1).items()}
    for name, stacks in problems.items():
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        design = spr.optimize_tooling(stacks, LIMITS, predictor=predictor)
        elapsed = f"{time.perf_counter() - wall_start:.1f} s, {time.process_time() - cpu_start:.1f} s of CPU"
        catalogue_mm = design.catalogue_best.margin_mm if design.catalogue_best else -math.inf
        print(f"{name}: {elapsed} (target: {TARGET_SECONDS} s); {catalogue_mm:.3f} -> {design.margin_mm:.3f} mm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="scalar")
    parser.add_argument("--count", type=int, default=30, help="0 for the timings alone")
    parser.add_argument("--seed", type=int, default=3, help="the search was developed on the seeds 0 to 2")
    parser.add_argument("--accuracy", default="production", choices=("none", "test", "draft", "production", "fine"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    predictor = spr.Predictor(options.model, "cpu", threads=2)
    print(format_limits(LIMITS))
    time_large_problems(predictor)
    if not options.count:
        return
    designs = []
    seconds = []
    for case in islice(generate_cases(options.seed, predictor), options.count):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        design = spr.optimize_tooling(case.stack, LIMITS, predictor=predictor)
        designs.append((case, design))
        seconds.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
        sheets = " on ".join(map(str, case.stack.sheets))
        margins = f"{get_catalogue_margin_mm(case, design):6.3f} -> {design.margin_mm:6.3f} mm"
        print(f"{margins}  {sheets}: {design.nearest}", flush=True)
    wall_seconds, cpu_seconds = map(max, zip(*seconds, strict=True))
    print(f"\nSlowest design: {wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU (target: {TARGET_SECONDS} s)")
    uncovered = [design for case, design in designs if not case.catalogue_choice]
    print(
        f"Designs for stacks without a catalogue pair: {sum(bool(each.pair) for each in uncovered)} of {len(uncovered)}"
    )
    improved_count = sum(design.margin_mm > get_catalogue_margin_mm(case, design) + 1e-4 for case, design in designs)
    print(f"Beats the catalogue's margin: {improved_count} of {len(designs)} (target: {TARGET_IMPROVED:.0%})")
    if options.accuracy != "none":
        simulate_designs(designs, options.accuracy, options.workers)


if __name__ == "__main__":
    main()
