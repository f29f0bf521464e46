"""Calibration and tuning, evaluated on a simulated plant. Nothing here is a measurement.

python benchmarks/stand_in_plant.py [DIRECTORY] [--plant NAME] [--model KIND] [--groups NAME ...] [--tune] [--workers N]

The stand-in has other frictions, another rivet tip and another die wall than the models are given. Its sections are
saved as tilted masks, and then used as a lab's would be. The calibration sees 12 stacks of 3 repeats, each with its
force. It is tested on single joints of other recipes. An error is always that against a single joint, unless it says
otherwise. The sections in the directory are not simulated again.
"""

import argparse
import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from simulated_plants import PLANTS, REPEATS, TEST_JOINT_COUNTS, Plant, simulate_plant

import spr_runtime as spr
from spr_runtime.calibration.offsets import MAIN_LENGTHS
from spr_runtime.calibration.schema import Calibration
from spr_runtime.lab.inspecting import MeasuredSection
from spr_runtime.lab.inspection_table import build_inspection_table
from spr_runtime.model.loader import SHIPPED_MODELS, resolve_model_directory
from spr_runtime.quantities import PEAK_FORCE
from spr_runtime.tables.writer import write_table

SCORED_QUANTITIES = (*MAIN_LENGTHS, PEAK_FORCE)
SectionsByGroup = Mapping[str, Sequence[MeasuredSection]]


def print_errors(title: str, before: Sequence[float], after: Sequence[float]) -> None:
    """Print mean errors, which are in the order of SCORED_QUANTITIES."""
    cells = [f"{name} {old:.3f} -> {new:.3f}" for name, old, new in zip(SCORED_QUANTITIES, before, after, strict=False)]
    ratio = sum(after[: len(MAIN_LENGTHS)]) / sum(before[: len(MAIN_LENGTHS)])
    print(f"{title}: {', '.join(cells)}; lengths after over before {ratio:.2f}", flush=True)


def print_cross_validation(kind: str, calibration: Calibration) -> None:
    errors = (calibration.errors_before, calibration.errors_after)
    before, after = ([means[name] for name in SCORED_QUANTITIES] for means in errors)
    print_errors(f"{kind}, each cut stack left out, {calibration.used_joint_count} joints", before, after)

    def group_by_recipe(rows: Sequence[Mapping[str, float]]) -> np.ndarray:
        values = [[row.get(name, math.nan) for name in SCORED_QUANTITIES] for row in rows]
        return np.reshape(values, (-1, REPEATS, len(SCORED_QUANTITIES)))

    measured = group_by_recipe([row.measured for row in calibration.joints])
    means = np.nanmean(measured, axis=1, keepdims=True)
    checks = ([check.before for check in calibration.checks], [check.after for check in calibration.checks])
    print_errors(
        "  against the means of the repeats",
        *(np.nanmean(abs(group_by_recipe(rows) - means), (0, 1)) for rows in checks),
    )
    # Repeats lie nearer to their own mean than to the true one, by this factor.
    scatter = math.sqrt(REPEATS / (REPEATS - 1)) * np.nanmean(abs(measured - means), axis=(0, 1))
    print_errors("  a model that knew each recipe's true mean", before, scatter)


def is_covered(result: spr.Result, cut: MeasuredSection, name: str) -> bool:
    interval = result.interval(name)
    return bool(interval) and interval[0] <= cut.value(name) <= interval[1]


def compute_mean_errors(results: Sequence[spr.Result], sections: Sequence[MeasuredSection]) -> list[float]:
    """Return the mean error of each quantity. A length that is missing from a prediction counts as 0."""
    pairs = list(zip(results, sections, strict=True))
    return [
        np.mean([abs((result.value(name) or 0.0) - cut.value(name)) for result, cut in pairs])
        for name in SCORED_QUANTITIES
    ]


def print_test_results(
    title: str, sections: Sequence[MeasuredSection], uncalibrated: spr.Predictor, fitted: spr.Predictor
) -> None:
    """Print errors and coverage on the sound joints. A length that is missing from a prediction is not covered."""
    sound = [cut for cut in sections if not cut.defects]
    errors = []
    coverage = []
    for predictor in (uncalibrated, fitted):
        results = predictor.predict_many(cut.joint for cut in sound)
        errors.append(compute_mean_errors(results, sound))
        pairs = zip(results, sound, strict=True)
        coverage.append(
            np.mean([[is_covered(result, cut, name) for name in SCORED_QUANTITIES] for result, cut in pairs], axis=0)
        )
    print_errors(f"{title}, {len(sound)} sound joints of {len(sections)}", *errors)
    before, after = (fractions[: len(MAIN_LENGTHS)].mean() for fractions in coverage)
    each = ", ".join(f"{ratio:.0%}" for ratio in coverage[1])
    print(f"  the 90% intervals hold {before:.1%} -> {after:.1%} of the lengths (each, and the force: {each})")
    false_alarms = sum(bool(fitted.predict(cut.joint).defects) for cut in sound)
    missed = sum(not fitted.predict(cut.joint).defects for cut in sections if cut.defects)
    print(f"  it calls {false_alarms} of the sound joints failed, and {missed} of the failed ones sound")


def print_oracle_baseline(kind: str, plant: Plant, sections: SectionsByGroup) -> None:
    """Print the errors of a model that is given the plant's true frictions and tools, which no lab knows."""
    predictor = spr.Predictor(kind)
    for group in sections:
        sound = [cut for cut in sections[group] if not cut.defects]
        before = predictor.predict_many(cut.joint for cut in sound)
        oracle = predictor.predict_many([plant.apply_true_tools(cut.joint) for cut in sound], [plant.site] * len(sound))
        print_errors(
            f"{kind}, given the true conditions, {group}",
            compute_mean_errors(before, sound),
            compute_mean_errors(oracle, sound),
        )


def inspect_groups(directory: Path, test_groups: Sequence[str]) -> SectionsByGroup:
    inspected = {group: spr.inspect_sections(directory / f"{group}.csv") for group in ("cut", *test_groups)}
    write_table(directory / "measured.csv", build_inspection_table(inspected["cut"]))
    faults = sum(bool(entry.fault) for inspections in inspected.values() for entry in inspections)
    print(f"{faults} sections could not be read or contradict their rows")
    return {group: [entry.cut for entry in inspections if entry.cut] for group, inspections in inspected.items()}


def evaluate_calibration(kind: str, directory: Path, sections: SectionsByGroup) -> None:
    uncalibrated = spr.Predictor(kind)
    calibration = spr.calibrate(directory / "measured.csv", uncalibrated)
    calibration.save(directory / f"site-{kind}.json")
    print_cross_validation(kind, calibration)
    calibrated = spr.Predictor(kind, calibration=directory / f"site-{kind}.json")
    for group in [group for group in sections if group != "cut"]:
        print_test_results(f"{kind}, {group}", sections[group], uncalibrated, calibrated)


def evaluate_tuning(kind: str, directory: Path, sections: SectionsByGroup) -> None:
    from spr_train.corpus.importing import COLUMNS, import_sections
    from spr_train.export.writer import export_model
    from spr_train.training.loop import train_model
    from spr_train.training.settings import resolve_settings
    from spr_train.training.tuning import compute_held_out_errors

    uncalibrated = spr.Predictor(kind)
    base = resolve_model_directory(kind)
    corpus = directory / f"corpus-{kind}"
    run = directory / f"run-{kind}"
    shutil.rmtree(run, ignore_errors=True)
    import_sections(spr.read_joints(directory / "cut.csv", understood=COLUMNS), corpus, uncalibrated)
    train_model(resolve_settings(None, None, None, base), corpus, run, base)
    before, after = ([means[name] for name in MAIN_LENGTHS] for means in compute_held_out_errors(run, base))
    print_errors(f"{kind}, tuned, the cut stacks of the test", before, after)
    export_model(run, directory / f"model-{kind}")
    tuned = spr.Predictor(directory / f"model-{kind}")
    for group in [group for group in sections if group != "cut"]:
        print_test_results(f"{kind}, tuned, {group}", sections[group], uncalibrated, tuned)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path, default=Path("runs/stand-in"))
    parser.add_argument("--plant", choices=PLANTS, default="reported")
    parser.add_argument("--model", choices=SHIPPED_MODELS, help="evaluate only this model")
    parser.add_argument(
        "--groups",
        nargs="+",
        choices=TEST_JOINT_COUNTS,
        default=list(TEST_JOINT_COUNTS),
        help="the groups of test joints",
    )
    parser.add_argument("--tune", action="store_true", help="also tune on the cut sections")
    parser.add_argument("--workers", type=int, help="simulation processes; by default one for each core")
    arguments = parser.parse_args()
    directory = arguments.directory / arguments.plant
    simulate_plant(PLANTS[arguments.plant], directory, arguments.workers, arguments.groups)
    sections = inspect_groups(directory, arguments.groups)
    for kind in [arguments.model] if arguments.model else SHIPPED_MODELS:
        evaluate_calibration(kind, directory, sections)
        print_oracle_baseline(kind, PLANTS[arguments.plant], sections)
        if arguments.tune:
            evaluate_tuning(kind, directory, sections)


if __name__ == "__main__":
    main()
