"""Check and time inference and training on the CPU and on a CUDA card.

python benchmarks/devices.py [--baseline CHECKOUT] [--training] [--json]

Speedups are against the CPU with default settings: that of CHECKOUT, a directory with another release, or else that of
this one. Each case runs in fresh processes, which take turns so that a change in load affects all of them. The exit
status is 1 if CUDA disagrees with the CPU.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import spr_runtime as spr

ROOT = Path(__file__).resolve().parents[1]
STEELS = ("SPRC440", "SPFC590DP", "GI780DP", "SGAFC980Y", "DC01", "HC340LA")
ALLOYS = ("Al5052", "Al5754", "Al5083", "Al6016-T4", "Al6111-T4")
DIES = ("9.0x1.8p1.0", "9.0x1.4", "9.5x2.0p1.5", "10.0x1.6", "10.5x1.8p0.5")
LENGTHS = ("interlock_mm", "min_thickness_mm", "bottom_thickness_mm", "head_height_mm")
TOLERANCE_MM = 1e-3
SINGLE_COUNT, BATCH_COUNT, SCREEN_PAIR_COUNT = 300, 2000, 1000
SCREEN_STACK_COUNTS = {"cpu": 100, "cuda": 1000}  # the CPU's time is linear in the count

SELECT = "--min-interlock 0.3 --min-thickness 0.2 --min-head-height -0.2 --max-head-height 0.4"
COMMANDS = {
    "spr predict, one joint (s)": ["predict", "--top", "DP800:1.1", "--bottom", "Al5182-O:2.3"],
    "spr select with head heights (s)": ["select", str(ROOT / "examples" / "stacks.csv"), *SELECT.split()],
}

Timings = dict[str, float]


class Configuration(NamedTuple):
    label: str
    checkout: Path
    device: str


def build_joints(count: int) -> list[spr.Joint]:
    """Return varied joints, sound and failed, which are the same in every run."""
    rng = random.Random(0)
    joints = []
    for _ in range(count):
        top = spr.Sheet(rng.choice(STEELS), rng.uniform(0.8, 1.6))
        bottom = spr.Sheet(rng.choice(ALLOYS), rng.uniform(1.5, 3.0))
        length_mm = round(2 * (top.thickness_mm + bottom.thickness_mm + rng.uniform(1.5, 2.4))) / 2
        rivet = f"C5.3x{length_mm}H{rng.randint(3, 5)}"
        joints.append(spr.Joint(top, bottom, rivet, rng.choice(DIES), rng.uniform(-0.2, 0.3)))
    return joints


def build_screening(stack_count: int) -> tuple[list[spr.Joint], list[tuple[spr.Rivet, spr.Die]]]:
    """Return stacks and pairs whose combinations are all in range, so that none is skipped."""
    rng = random.Random(0)
    stacks = [
        spr.Joint(
            spr.Sheet(rng.choice(STEELS), rng.uniform(1, 1.4)), spr.Sheet(rng.choice(ALLOYS), rng.uniform(2, 2.4))
        )
        for _ in range(stack_count)
    ]
    pairs = [
        (spr.Rivet(length_mm=rng.choice([5, 5.5])), spr.Die(rng.uniform(9, 10.5), rng.uniform(1.3, 2)))
        for _ in range(SCREEN_PAIR_COUNT)
    ]
    return stacks, pairs


def measure_seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def time_library(model: str, device: str) -> Timings:
    predictor = spr.Predictor(model, device)
    joints = build_joints(BATCH_COUNT)
    single_seconds = [measure_seconds(predictor.predict, joint) for joint in joints[:SINGLE_COUNT]]
    timings = {"predict (ms)": 1e3 * statistics.median(single_seconds)}
    first_seconds = later_seconds = measure_seconds(predictor.predict_many, joints)
    if device == "cuda":  # the first call starts the worker processes
        later_seconds = statistics.median(measure_seconds(predictor.predict_many, joints) for _ in range(3))
    timings[f"predict_many, {BATCH_COUNT:,} joints, first call (s)"] = first_seconds
    timings[f"predict_many, {BATCH_COUNT:,} joints, later calls (s)"] = later_seconds
    stacks, pairs = build_screening(SCREEN_STACK_COUNTS[device])
    assert predictor.screen(stacks[:10], pairs).in_range.all()
    seconds = measure_seconds(predictor.screen, stacks, pairs)
    return timings | {"screen, per million pairs (s)": seconds * 1e6 / (len(stacks) * len(pairs))}


def compare_devices(model: str) -> dict[str, Any]:
    """Compare CUDA with the CPU on single joints, on a batch with head heights and set forces, and on a screening."""
    cpu, cuda = spr.Predictor(model, "cpu"), spr.Predictor(model, "cuda")
    joints = build_joints(600)
    joints += [
        replace(result.joint, head_height_mm=None, force_kn=result.peak_force_kn)
        for result in cpu.predict_many(joints[:100])
        if not result.defects
    ]
    expected = cpu.predict_many(joints)
    actual = [*map(cuda.predict, joints[:20]), *cuda.predict_many(joints[20:])]
    expected_mm, actual_mm = (
        np.array([[result.value(name) or 0.0 for name in LENGTHS] for result in results])
        for results in (expected, actual)
    )
    on_cpu, on_cuda = (predictor.screen(*build_screening(20)).values for predictor in (cpu, cuda))
    predict_mm = float(np.abs(actual_mm - expected_mm).max())
    screen_mm = float(np.max([np.abs(on_cuda[name] - on_cpu[name]) for name in LENGTHS]))
    mismatch_count = sum(first.defects != second.defects for first, second in zip(actual, expected, strict=True))
    return {
        "joints": len(joints),
        "largest difference in predict (mm)": predict_mm,
        "largest difference in screen (mm)": screen_mm,
        "joints with other defects": mismatch_count,
        "agrees": predict_mm < TOLERANCE_MM and screen_mm < TOLERANCE_MM and not mismatch_count,
    }


def run_python(checkout: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    search_path = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path}
    process = subprocess.run([sys.executable, "-P", *arguments], env=environment, capture_output=True, text=True)
    if not process.stdout:  # a plan that leaves a stack without tooling has the status 1 too
        sys.exit(process.stderr)
    return process


def time_configuration(configuration: Configuration, model: str) -> Timings:
    _, checkout, device = configuration
    timings = {}
    if device != "auto":
        timings = json.loads(run_python(checkout, __file__, "--model", model, "--library-on", device).stdout)
    for title, arguments in COMMANDS.items():
        command = ["-c", "from spr_runtime.cli import main; main()", *arguments, "--model", model, "--device", device]
        timings[title] = measure_seconds(run_python, checkout, *command)
    return timings


def time_configurations(configurations: list[Configuration], model: str, round_count: int) -> dict[str, Timings]:
    """Return the median of each case for each configuration."""
    rounds = [{each.label: time_configuration(each, model) for each in configurations} for _ in range(round_count)]
    return {
        label: {title: statistics.median(each[label][title] for each in rounds) for title in timings}
        for label, timings in rounds[0].items()
    }


def print_timings(timings: dict[str, Timings]) -> None:
    baseline = next(iter(timings.values()))
    print(f"{'':46}", *(f"{label:>19}" for label in timings))
    for title, reference in baseline.items():
        values = [each.get(title) for each in timings.values()]
        print(f"{title:46}", *(f"{value:10.3f} {reference / value:7.2f}x" if value else " " * 19 for value in values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another release, timed on the CPU")
    parser.add_argument("--model", default="scalar", help="a name or a directory")
    parser.add_argument("--rounds", type=int, default=3, help="repetitions of each case")
    parser.add_argument("--training", action="store_true", help="check and time training too; needs the extra train")
    parser.add_argument("--json", action="store_true", help="print the figures of inference as one JSON object")
    parser.add_argument("--library-on", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.library_on:
        print(json.dumps(time_library(options.model, options.library_on)))
        return

    why_not_cuda = spr.Predictor(options.model).why_not_cuda
    agreement = {"skipped": why_not_cuda} if why_not_cuda else compare_devices(options.model)
    configurations = [Configuration("baseline, cpu", options.baseline.resolve(), "cpu")] if options.baseline else []
    configurations += [
        Configuration(name, ROOT, name) for name in (["cpu"] if why_not_cuda else ["cpu", "cuda", "auto"])
    ]
    timings = time_configurations(configurations, options.model, options.rounds)
    if options.json:
        print(json.dumps({"cuda against the cpu": agreement, "timings": timings}))
    else:
        print("CUDA against the CPU", *(f"  {name}: {value}" for name, value in agreement.items()), sep="\n")
        print_timings(timings)
    if options.training:
        subprocess.run([sys.executable, ROOT / "benchmarks" / "training.py"], check=True)
    sys.exit(not agreement.get("agrees", True))


if __name__ == "__main__":
    main()
