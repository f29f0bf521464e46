"""Time a selection on each table, and check its plan with the simulator.

Run as `python benchmarks/selection.py [TABLE ...]`. The check is against simulation, not against real joints.
With `--check-pruning`, compare selections with and without interpolation between head heights instead.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import spr_runtime as spr
from spr_runtime.output.formatting import format_limits
from spr_runtime.output.selection_text import describe_coverage
from spr_runtime.quantities import BUTTON_DAMAGE, PEAK_FORCE
from spr_runtime.selection import evaluation, interpolation, scoring
from spr_runtime.selection.candidates import Pair, list_default_pairs
from spr_runtime.selection.limit_arrays import tabulate_limits

EXAMPLE = Path(__file__).parents[1] / "examples" / "stacks.csv"
TARGET_SECONDS = 5  # for 60 stacks on two cores
TARGET_PASS_RATE = 0.98

HEAD_RANGES_MM = ((-0.2, 0.4), (-0.4, 0.5), (-0.1, 0.25))
RANDOM_STACK_COUNT = 12
RANDOM_PAIR_COUNT = 600
MARGIN_FACTORS = (1.0, 0.5, 0.25, 0.0)
SEARCH_SECONDS = 60  # so that no plan depends on the machine's speed


def time_selection(table: Path, limits: spr.Limits, predictor: spr.Predictor) -> spr.Selection:
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    selection = spr.select(table, limits, predictor=predictor)
    elapsed = f"{time.perf_counter() - wall_start:.1f} s, {time.process_time() - cpu_start:.1f} s of CPU"
    print(f"\n{table.name}: {elapsed} (target: {TARGET_SECONDS} s for 60 stacks)")
    print(describe_coverage(selection), *selection.caveats, sep="\n")
    for cause, reasons in selection.causes.items():
        print(f"  {cause}: {', '.join(stack for stacks in reasons.values() for stack in stacks)}")
    return selection


def simulate_plan(selection: spr.Selection, accuracy: str, max_joints: int | None, workers: int | None) -> list[bool]:
    """Return whether each joint of the saved plan meets the limits in simulation. A failed run counts as False."""
    from spr_train.simulating import simulate_rows

    if not selection.choices:
        return []
    with tempfile.TemporaryDirectory() as directory:
        plan_path = Path(directory) / "plan.csv"
        spr.save_plan(selection, plan_path)
        rows = spr.read_joints(plan_path)[:max_joints]
    passed = []
    for run in simulate_rows(rows, accuracy, workers):
        violations = (
            selection.choices[run.row.id].limits.check(run.outcome).reasons if run.outcome else (str(run.error),)
        )
        passed.append(not violations)
        if violations:
            print(f"  missed: {run.row.id}: {run.row.joint}: {'; '.join(violations)}")
    return passed


def read_stacks(table: Path) -> dict[str, spr.Joint]:
    return {row.id: row.joint for row in spr.read_joints(table, tooling=False) if row.joint}


def generate_stacks(rng: random.Random) -> dict[str, spr.Joint]:
    """Return stacks of the example's materials with random gauges. About one in six is set to a force."""
    examples = list(read_stacks(EXAMPLE).values())
    stacks = {}
    for index in range(RANDOM_STACK_COUNT):
        sheets = [*rng.choice(examples).sheets[:-1], rng.choice(examples).bottom]
        sheets = [spr.Sheet(sheet.material, round(sheet.thickness_mm * rng.uniform(0.8, 1.2), 1)) for sheet in sheets]
        force_kn = rng.randrange(40, 70) if rng.random() < 1 / 6 else None
        stacks[f"S{index}"] = spr.Joint(sheets=sheets, adhesive=rng.random() < 0.5, force_kn=force_kn)
    return stacks


def summarize_plan(selection: spr.Selection) -> object:
    """Return the decisions of a selection. Screened margins are left out: their last digits depend on the batch."""
    choices = {
        stack: (choice.result.joint, choice.margin_mm, [candidate.pair for candidate in choice.runners_up])
        for stack, choice in selection.choices.items()
    }
    return selection.tooling, choices, selection.uncovered, selection.proven_smallest, selection.pairs_tried


def count_bound_violations(
    settings: Sequence[spr.Joint], pairs: Sequence[Pair], limits: spr.Limits, predictor: spr.Predictor
) -> Counter[float | str]:
    """Count the passing joints at the inner `settings`, and those that beat their bounds at each of MARGIN_FACTORS."""
    screener = predictor.create_screener(pairs)
    encoded = screener.encoder.encode_stacks(settings)
    rows = np.arange(len(settings))
    columns = np.flatnonzero(screener.encoder.is_in_range(encoded, rows[:, None], np.arange(len(pairs))).all(axis=0))
    screening = screener.screen_joints(encoded, rows.repeat(len(columns)), np.tile(columns, len(rows)))
    indices = np.arange(len(rows) * len(columns)).reshape(len(rows), len(columns))
    limit_arrays = tabulate_limits(settings, [limits] * len(settings), predictor.provenance.crack_evidence)
    margins_mm = scoring.score_screening(screening, limit_arrays.take(rows.repeat(len(columns)))).margin_mm
    inner = indices[1:-1]
    passing = margins_mm[inner] > -np.inf
    heights_mm = np.array([[joint.head_height_mm] * len(columns) for joint in settings])

    counts = Counter[float | str](passing=int(passing.sum()))
    for factor in MARGIN_FACTORS:
        bounds = interpolation.interpolate_bounds(screening, indices[[0, -1]], heights_mm, screening.values, factor)
        violated = margins_mm[inner] > scoring.score_screening(bounds, limit_arrays.take(rows[1:-1, None])).margin_mm
        for name in (BUTTON_DAMAGE, PEAK_FORCE):
            violated |= screening.values[name][inner] < bounds.values[name]
        counts[factor] = int((violated & passing).sum())
    return counts


def compare_pruning(
    stacks: Mapping[str, spr.Joint], pairs: Sequence[Pair], limits: spr.Limits, predictor: spr.Predictor
) -> Counter[float | str]:
    """Select with and without interpolation. Return counts as `count_bound_violations` does, and of changed plans."""
    pruned = spr.select(stacks, limits, pairs, predictor=predictor, search_seconds=SEARCH_SECONDS)
    with patch.object(evaluation, "MIN_INTERPOLATED_HEIGHTS", math.inf):
        exhaustive = spr.select(stacks, limits, pairs, predictor=predictor, search_seconds=SEARCH_SECONDS)
    counts = Counter[float | str](changed=int(summarize_plan(pruned) != summarize_plan(exhaustive)))
    for stack in stacks.values():
        if stack.head_height_mm == 0:
            settings = [stack.with_head_height(height_mm) for height_mm in pruned.head_heights_mm]
            counts.update(count_bound_violations(settings, pairs, limits, predictor))
    return counts


def check_pruning(tables: Sequence[Path], random_count: int, limits: spr.Limits, predictor: spr.Predictor) -> bool:
    """Return whether interpolation changed no plan, on `tables` and on random tables with random limits."""
    catalogue = list_default_pairs()
    low_mm, high_mm = HEAD_RANGES_MM[0]
    ranged = replace(limits, min_head_height_mm=low_mm, max_head_height_mm=high_mm)
    cases = {table.name: (read_stacks(table), catalogue, ranged) for table in tables}
    for seed in range(random_count):
        rng = random.Random(seed)
        low_mm, high_mm = HEAD_RANGES_MM[seed % len(HEAD_RANGES_MM)]
        random_limits = spr.Limits(
            min_interlock_mm=rng.uniform(0.1, 0.45),
            min_thickness_mm=rng.uniform(0.1, 0.35),
            max_force_kn=rng.uniform(60, 90),
            min_head_height_mm=low_mm,
            max_head_height_mm=high_mm,
        )
        cases[f"random {seed}"] = (generate_stacks(rng), rng.sample(catalogue, RANDOM_PAIR_COUNT), random_limits)
    total = Counter[float | str]()
    for name, case in cases.items():
        counts = compare_pruning(*case, predictor)
        print(f"{name}: {'CHANGED' if counts['changed'] else 'same plan'}", flush=True)
        total.update(counts)
    print(f"\nOf {total['passing']:,} passing joints at inner head heights, these beat their interpolated bounds:")
    for factor in MARGIN_FACTORS:
        print(f"  {total[factor]:,} with {factor:.0%} of the safety margins")
    return not total["changed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, default=[EXAMPLE])
    parser.add_argument("--min-interlock", type=float, default=0.3)
    parser.add_argument("--min-thickness", type=float, default=0.2)
    parser.add_argument("--model", default="scalar")
    parser.add_argument("--calibration", type=Path)
    parser.add_argument("--accuracy", default="production", choices=("test", "draft", "production", "fine"))
    parser.add_argument("--simulate", type=int, metavar="N", help="only the first N joints of each plan")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--check-pruning", type=int, metavar="N", help="on the tables and on N random ones")
    options = parser.parse_args()
    limits = spr.Limits(min_interlock_mm=options.min_interlock, min_thickness_mm=options.min_thickness)
    predictor = spr.Predictor(options.model, "cpu", threads=2, calibration=options.calibration)
    if options.check_pruning is not None:
        sys.exit(0 if check_pruning(options.tables, options.check_pruning, limits, predictor) else 1)
    print(format_limits(limits))
    passed = []
    for table in options.tables:
        selection = time_selection(table, limits, predictor)
        passed += simulate_plan(selection, options.accuracy, options.simulate, options.workers)
    count = f"{sum(passed)} of {len(passed)} chosen joints"
    print(f"\n{count} meet every limit at {options.accuracy} accuracy (target: {TARGET_PASS_RATE:.0%})")


if __name__ == "__main__":
    main()
