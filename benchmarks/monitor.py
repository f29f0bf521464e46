"""Benchmark the monitor on the simulated stand-in line, against an envelope. Nothing here is a measurement.

python benchmarks/monitor.py [DIRECTORY] [--model NAME] [--rows N] [--good-joints N] [--development]

DIRECTORY caches the simulations, which take about 35 CPU minutes the first time. Each trial samples new guns, new
sensor noise, and other joints to teach from and to cut, from the same simulations. So the trials are not independent.
"""

import argparse
import csv
import itertools
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from line_baselines import ENVELOPE_SHRINKAGES, Envelope, predict_leave_one_out
from line_sensors import GAIN_STD, SimulatedGun, remove_rivet
from stand_in_line import (
    DEFAULT_CACHE_DIRECTORY,
    DEVELOPMENT_RECIPES,
    EVALUATION_RECIPES,
    GOOD_JOINT_COUNT,
    TOOL_CHANGE,
    Run,
    load_runs,
)

import spr_runtime as spr
from spr_runtime.calibration.offsets import MAIN_LENGTHS
from spr_runtime.monitoring.monitor import DEFAULT_FALSE_ALARM_RATE
from spr_runtime.tables.recipes import build_recipe_cells, list_recipe_columns
from spr_runtime.tables.writer import write_table

TAUGHT_COUNT = 20
TRIAL_COUNT = 8
COUPON_COUNT = 3  # per recipe and trial: they are cut for the calibration, and are not judged in that trial
SCORED_MEASURES = ("interlock_mm", "min_thickness_mm")
LIMITS = spr.Limits(min_interlock_mm=0.1, min_thickness_mm=0.1, max_force_kn=120, max_head_gap_mm=1)
RESOURCE_USAGE_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss / 1024, used.ru_utime + used.ru_stime)"
)


class JointResult(NamedTuple):
    run: Run
    trial: int
    judgement: spr.Judgement
    envelope_scores: tuple[float, ...]
    cpu_seconds: float

    @property
    def is_held(self) -> bool:
        """Whether the joint is held regardless of the limits."""
        return not self.judgement.inferred.has_estimates

    @property
    def departure(self) -> float:
        """The monitor's score. It is infinite for a joint that another rule holds."""
        departure = self.judgement.departure or 0.0
        return np.inf if self.is_held and departure <= 1 else departure


class SimulatedLine:
    def __init__(
        self, recipes: dict[str, spr.Joint], cache_directory: Path, good_count: int = GOOD_JOINT_COUNT
    ) -> None:
        self.recipes = recipes
        runs = load_runs(recipes, cache_directory, good_count)
        self.good_runs = {name: [run for run in runs if run.recipe == name and not run.fault] for name in recipes}
        self.faulty_runs = [run for run in runs if run.fault not in (None, TOOL_CHANGE)]
        self.changed_runs = [run for run in runs if run.fault == TOOL_CHANGE]
        self.faulty_runs += [remove_rivet(good_runs[0]) for good_runs in self.good_runs.values()]

    def run_trial(
        self, trial: int, predictor: spr.Predictor, taught_count: int = TAUGHT_COUNT, gain_std: float = GAIN_STD
    ) -> tuple[spr.Reference, list[JointResult]]:
        rng = np.random.default_rng(trial)
        guns = {name: SimulatedGun.sample_gun(rng, gain_std) for name in self.recipes}
        taught = {}
        test_runs = list(self.faulty_runs)
        for name, good_runs in self.good_runs.items():
            uncut = [run for run in good_runs if run not in self.get_coupons(name, trial)]
            shuffled = [uncut[index] for index in rng.permutation(len(uncut))]
            taught[name] = [guns[name].record_joint(run, rng) for run in shuffled[:taught_count]]
            test_runs += shuffled[taught_count:]
        reference = spr.teach(itertools.chain(*taught.values()), self.recipes, predictor)
        monitor = spr.Monitor(reference, LIMITS, predictor)
        variants = list(itertools.product((False, True), ENVELOPE_SHRINKAGES))
        envelopes = {name: [Envelope(joints, *variant) for variant in variants] for name, joints in taught.items()}
        results = []
        for run in test_runs:
            joint = guns[run.recipe].record_joint(run, rng)
            start = time.thread_time()
            judgement = monitor.judge(joint)
            cpu_seconds = time.thread_time() - start
            scores = tuple(envelope.compute_max_z_score(joint) for envelope in envelopes[run.recipe])
            results.append(JointResult(run, trial, judgement, scores, cpu_seconds))
        return reference, results

    def run_trials(self, count: int, predictor: spr.Predictor, **options: float) -> list[JointResult]:
        return [result for trial in range(count) for result in self.run_trial(trial, predictor, **options)[1]]

    def judge_tool_changes(self, trial: int, monitor: spr.Monitor) -> list[tuple[Run, spr.Judgement]]:
        """Judge the joints of slightly changed tools, as the guns of `trial` record them."""
        rng = np.random.default_rng(trial)
        guns = {name: SimulatedGun.sample_gun(rng) for name in self.recipes}
        return [(run, monitor.judge(guns[run.recipe].record_joint(run, rng))) for run in self.changed_runs]

    def format_regression_errors(self) -> str:
        """Return the text of `format_errors` for a regression on each recipe's cut joints."""
        rng = np.random.default_rng(0)
        errors = []
        for name, joint in self.recipes.items():
            gun = SimulatedGun.sample_gun(rng)
            runs = [run for run in self.good_runs[name] if None not in map(run.values.get, SCORED_MEASURES)]
            true = np.array([[run.values[measure] for measure in SCORED_MEASURES] for run in runs])
            predicted = predict_leave_one_out(joint, [gun.record_joint(run, rng) for run in runs], true)
            errors.append([np.abs(estimate - true).mean(axis=0) for estimate in (predicted, true.mean(axis=0))])
        return ", and ".join(format_error_ratio(*pair) for pair in np.mean(errors, axis=0).T)

    def get_coupons(self, recipe: str, trial: int) -> list[Run]:
        return self.good_runs[recipe][COUPON_COUNT * trial :][:COUPON_COUNT]

    def run_calibrated_trial(self, trial: int, predictor: spr.Predictor) -> list[JointResult]:
        """Run a trial with a calibration to the four lengths of its coupons, as a lab would report them."""
        columns = list_recipe_columns(self.recipes.values(), with_outcome=True)
        rows = [[*columns, *MAIN_LENGTHS]]
        for name, joint in self.recipes.items():
            cells = build_recipe_cells(joint)
            rows += [
                [*map(cells.get, columns), *map(run.values.get, MAIN_LENGTHS)] for run in self.get_coupons(name, trial)
            ]
        with tempfile.TemporaryDirectory() as directory:
            write_table(Path(directory, "cut.csv"), rows)
            spr.calibrate(Path(directory, "cut.csv"), predictor).save(Path(directory, "site.json"))
            calibrated = spr.Predictor(predictor.directory, "cpu", calibration=Path(directory, "site.json"))
        return self.run_trial(trial, calibrated)[1]


def compute_errors(results: Sequence[JointResult], measure: str) -> dict[str, tuple[float, float]]:
    """Return by recipe the mean absolute error about its mean, of the monitor and of the recipe alone, in mm.

    A good joint that was held has no measures, and counts with the error of the recipe alone.
    """
    groups = defaultdict(list)
    for result in results:
        if not result.run.fault and result.run.values[measure] is not None:
            pair = (result.run.values[measure], result.judgement.value(measure))
            groups[result.run.recipe, result.trial].append(pair)
    errors = defaultdict(list)
    for (recipe, _), pairs in groups.items():
        values = np.array(pairs, float)
        true, inferred = np.nan_to_num(values - np.ma.masked_invalid(values).mean(axis=0).filled(0)).T
        errors[recipe].append((np.abs(inferred - true).mean(), np.abs(true).mean()))
    return {recipe: tuple(np.mean(pairs, axis=0)) for recipe, pairs in errors.items()}


def format_error_ratio(error_mm: float, baseline_error_mm: float) -> str:
    return f"{error_mm / baseline_error_mm:.2f} ({error_mm:.3f} over {baseline_error_mm:.3f} mm)"


def format_errors(results: Sequence[JointResult]) -> str:
    means = (np.mean(list(compute_errors(results, measure).values()), axis=0) for measure in SCORED_MEASURES)
    return ", and ".join(format_error_ratio(*pair) for pair in means)


def detect_at_equal_false_alarms(results: Sequence[JointResult]) -> np.ndarray:
    """Return whether the monitor and the two envelopes detect each fault, shape (faults, 3).

    The thresholds are tuned on the good joints. Each envelope uses the best of ENVELOPE_SHRINKAGES.
    """
    good = np.array([(result.departure, *result.envelope_scores) for result in results if not result.run.fault])
    faulty = np.array([(result.departure, *result.envelope_scores) for result in results if result.run.fault])
    detected = (faulty > np.quantile(good, 1 - DEFAULT_FALSE_ALARM_RATE, axis=0, method="lower")).T
    return np.column_stack([detected[0], *(max(variants, key=np.sum) for variants in np.split(detected[1:], 2))])


def format_default_rates(results: Sequence[JointResult]) -> str:
    """Return the detection rate and the false alarm rate with the monitor's own thresholds."""
    detection_rate = np.mean([result.is_held for result in results if result.run.fault])
    false_alarm_rate = np.mean([result.is_held for result in results if not result.run.fault])
    return f"{detection_rate:.1%} at {false_alarm_rate:.2%}"


def check_intervals(results: Sequence[JointResult]) -> dict[str, list[bool]]:
    """Return by length whether each good joint's true value is within its interval."""
    is_covered = defaultdict(list)
    for result, name in itertools.product(results, MAIN_LENGTHS):
        if not result.run.fault and (interval := result.judgement.interval(name)):
            is_covered[name].append(interval[0] <= (result.run.values[name] or 0.0) <= interval[1])
    return is_covered


def compute_coverage(results: Sequence[JointResult]) -> float:
    return float(np.mean([*itertools.chain(*check_intervals(results).values())]))


def format_coverage(results: Sequence[JointResult]) -> str:
    is_covered = check_intervals(results)
    by_measure = ", ".join(f"{np.mean(is_covered[name]):.0%}" for name in SCORED_MEASURES)
    return f"{compute_coverage(results):.1%} ({by_measure})"


def measure_command_cost(results: Sequence[JointResult], reference: spr.Reference, model: Path, row_count: int) -> str:
    """Return the peak memory and the CPU time of `spr monitor` on a table that repeats the good joints."""
    joints = [result.judgement.set_joint.as_dict() for result in results if not result.run.fault]
    rows = [joint | {"force_curve": " ".join(f"{count:.0f}" for count in joint["force_curve"])} for joint in joints]
    command = [sys.executable, "-c", "from spr_runtime.cli import main; main()", "monitor", "shift.csv"]
    options = ["--reference", "line.json", "--min-interlock", "0.1", "--out", "out.csv", "--report", "out.html"]
    wrapped = [sys.executable, "-c", RESOURCE_USAGE_SCRIPT, *command, *options, "--model", model, "--device", "cpu"]
    with tempfile.TemporaryDirectory() as directory:
        reference.save(Path(directory, "line.json"))
        with Path(directory, "shift.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(itertools.islice(itertools.cycle(rows), row_count))
        megabytes, seconds = map(float, subprocess.check_output(wrapped, cwd=directory).split())
    return f"{row_count:,} joints: {megabytes:.0f} MB, {seconds:.0f} CPU s"


def print_fault_table(results: Sequence[JointResult]) -> None:
    faulty = [result for result in results if result.run.fault]
    detected = detect_at_equal_false_alarms(results)
    print("\n| fault | recipes | monitor | named correctly | envelope | with gauges |\n|---|---|---|---|---|---|")
    for name in dict.fromkeys(result.run.name for result in faulty):
        indices = [index for index, result in enumerate(faulty) if result.run.name == name]
        monitor_rate, envelope_rate, gauged_rate = detected[indices].mean(axis=0)
        accuracy = np.mean([faulty[index].judgement.fault == faulty[index].run.fault for index in indices])
        count = len({faulty[index].run.recipe for index in indices})
        print(f"| {name} | {count} | {monitor_rate:.0%} | {accuracy:.0%} | {envelope_rate:.0%} | {gauged_rate:.0%} |")


def print_tool_change_table(line: SimulatedLine, predictor: spr.Predictor) -> None:
    """Print how often an interval lies wholly above the true value, so that some limit would release a bad joint.

    Each recipe's mean error is removed, as by an exact calibration. A joint without measures is held.
    """
    excesses_by_change = defaultdict(list)
    for trial in range(TRIAL_COUNT // 2):
        reference, results = line.run_trial(trial, predictor)
        good = [(result.run, result.judgement) for result in results if not result.run.fault]
        errors = defaultdict(list)
        for (run, judgement), name in itertools.product(good, SCORED_MEASURES):
            if judgement.interval(name):
                errors[run.recipe, name].append(judgement.value(name) - (run.values[name] or 0.0))
        for run, judgement in [*good, *line.judge_tool_changes(trial, spr.Monitor(reference, LIMITS, predictor))]:
            excesses = [
                interval[0] - np.mean(errors[run.recipe, name]) - (run.values[name] or 0.0)
                for name in SCORED_MEASURES
                if (interval := judgement.interval(name)) and interval[0] > 0
            ]
            excesses_by_change[run.name.partition(",")[0] if run.fault else "none"].append(max([0, *excesses]))
    print("\n| tool change | judgements | an interval is above the true value | by at most, mm |\n|---|---|---|---|")
    for change, excesses in excesses_by_change.items():
        print(f"| {change} | {len(excesses)} | {np.mean(np.array(excesses) > 0):.1%} | {max(excesses):.2f} |")


def print_recipe_table(results: Sequence[JointResult], calibrated: Sequence[JointResult], line: SimulatedLine) -> None:
    print("\n| recipe | interlock | minimum thickness | interlocks within their intervals | the same, calibrated |")
    print("|---|---|---|---|---|")
    errors_by_measure = [compute_errors(results, measure) for measure in SCORED_MEASURES]
    for name, joint in line.recipes.items():
        cells = [f"{errors[name][0] / errors[name][1]:.2f}" for errors in errors_by_measure]
        for variant in (results, calibrated):
            is_covered = check_intervals([result for result in variant if result.run.recipe == name])
            cells.append(f"{np.mean(is_covered['interlock_mm']):.0%}")
        print(f"| {joint} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    parser.add_argument("--model", default="scalar")
    parser.add_argument("--rows", type=int, default=100_000, help="the length of the long table; 0 skips it")
    parser.add_argument("--development", action="store_true", help="use the recipes on which constants are tuned")
    parser.add_argument("--good-joints", type=int, default=GOOD_JOINT_COUNT, help="of each recipe, 28 or more")
    arguments = parser.parse_args()
    line = SimulatedLine(
        DEVELOPMENT_RECIPES if arguments.development else EVALUATION_RECIPES, arguments.directory, arguments.good_joints
    )
    predictor = spr.Predictor(arguments.model, "cpu")

    reference, results = line.run_trial(0, predictor)
    measure_cost = partial(measure_command_cost, results, reference, predictor.directory)
    # The long table runs on another core.
    long_table = ThreadPoolExecutor(1).submit(measure_cost, arguments.rows) if arguments.rows else None
    results = line.run_trials(TRIAL_COUNT, predictor)
    monitor_rate, envelope_rate, gauged_rate = detect_at_equal_false_alarms(results).mean(axis=0)
    miss_ratios = [(1 - monitor_rate) / (1 - rate) for rate in (envelope_rate, gauged_rate)]
    accuracy = np.mean([result.judgement.fault == result.run.fault for result in results if result.run.fault])
    milliseconds = 1000 * np.array([result.cpu_seconds for result in results])
    few_taught = line.run_trials(TRIAL_COUNT // 2, predictor, taught_count=10)
    noisy_gain = line.run_trials(TRIAL_COUNT // 4, predictor, gain_std=0.03)
    metrics = {
        "Error of interlock, and of minimum thickness, over that of the recipe alone": format_errors(results),
        "The same by a regression on each recipe's cut joints": line.format_regression_errors(),
        "Faults held at 0.5% false alarms": f"{monitor_rate:.1%}",
        "The same by the envelope, and by the envelope with gauges": f"{envelope_rate:.1%}, and {gauged_rate:.1%}",
        "Misses over those of each": ", and ".join(f"{ratio:.2f}" for ratio in miss_ratios),
        "Faults held, and false alarms, with the monitor's own thresholds": format_default_rates(results),
        "Faults named correctly": f"{accuracy:.0%}",
        "Taught 10 joints: the errors; faults held": f"{format_errors(few_taught)}; {format_default_rates(few_taught)}",
        "A gain that scatters by 3%: the same": f"{format_errors(noisy_gain)}; {format_default_rates(noisy_gain)}",
        "Coverage of the four lengths (interlock, minimum thickness), not calibrated": format_coverage(results),
    }
    calibrated_trials = [line.run_calibrated_trial(trial, predictor) for trial in range(TRIAL_COUNT)]
    calibrated = list(itertools.chain(*calibrated_trials))
    metrics["The same, calibrated"] = format_coverage(calibrated)
    metrics["The same, by calibration"] = ", ".join(f"{compute_coverage(trial):.0%}" for trial in calibrated_trials)
    metrics["The errors, calibrated"] = format_errors(calibrated)
    metrics["One joint, CPU time"] = f"{milliseconds.mean():.2f} ms; 99% within {np.quantile(milliseconds, 0.99):.2f}"
    if long_table:
        metrics["`spr monitor` with its report"] = f"{measure_cost(arguments.rows // 10)}; {long_table.result()}"
    good_count = sum(map(len, line.good_runs.values()))
    card = predictor.card
    print(f"{card.name} {card.sha256[:12]}: {good_count} good joints and {len(line.faulty_runs)} faults")
    print("\n| | result |\n|---|---|", *(f"| {title} | {value} |" for title, value in metrics.items()), sep="\n")
    print_fault_table(results)
    print_tool_change_table(line, predictor)
    print_recipe_table(results, calibrated, line)


if __name__ == "__main__":
    main()
