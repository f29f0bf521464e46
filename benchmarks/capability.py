"""Check `compute_capability` against simulated repeats, and time it on 60 joints.

Run as `python benchmarks/capability.py`. It uses the corpus's round `scatter`, which has the default scatter. With
`--simulate N`, it also simulates N repeats of three joints with another scatter. No real joints are involved.
"""

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import spr_runtime as spr
from spr_runtime.capability.scatter import FRICTION_NOISES
from spr_runtime.quantities import QUANTITIES
from spr_train.corpus.store import read_corpus
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.riveting import Conditions, simulate

ROOT = Path(__file__).parents[1]
TARGET_SECONDS = 3
TIMED_JOINT_COUNT = 60
NAMES = ("interlock_mm", "min_thickness_mm", "bottom_thickness_mm", "head_height_mm", "peak_force_kn")
LIMITS = spr.Limits(
    min_interlock_mm=0.2, min_thickness_mm=0.2, min_bottom_thickness_mm=0.2, max_head_height_mm=1, max_force_kn=120
)
REJECT_DISTANCE = 1.0  # of a trial limit from the mean, in predicted deviations; ten repeats cannot show rarer rejects

OTHER_SCATTER = ("thickness=3%", "strength=6%", "hardness=3%", "friction=4%", "head_height=0.08mm")
OTHER_DEVIATIONS = {
    **dict.fromkeys(("upper_thickness", "bottom_thickness", "rivet_hardness"), 0.03),
    **dict.fromkeys(("upper_strength", "bottom_strength"), 0.06),
    **dict.fromkeys(FRICTION_NOISES, 0.04),
    "head_height": 0.08,
}
SIMULATED_JOINTS = (
    spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0)),
    spr.Joint(spr.Sheet("Al5754", 1.5), spr.Sheet("Al5754", 2.0), "C5.3x5.5H2", "9.0x1.6"),
    spr.Joint(spr.Sheet("DP1000", 1.0), spr.Sheet("Al5754", 2.5), "HD5.5x5.5H5", "10.0x1.6"),
)


def time_plan(predictor: spr.Predictor) -> None:
    stack = SIMULATED_JOINTS[0]
    joints = {str(index): replace(stack, die=spr.Die(9 + index / 100, 1.6)) for index in range(TIMED_JOINT_COUNT)}
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    spr.compute_plan_capability(joints, LIMITS, scatter=OTHER_SCATTER, predictor=predictor)
    elapsed = f"{time.perf_counter() - wall_start:.1f} s, {time.process_time() - cpu_start:.1f} s of CPU"
    print(f"{TIMED_JOINT_COUNT} joints: {elapsed} (target: {TARGET_SECONDS} s)")


def compare_with_corpus(corpus: Path, predictor: spr.Predictor) -> None:
    """Compare on the recipes that the model accepts, and that it and all repeats find sound."""
    repeats_by_stack = defaultdict(list)
    for run in read_corpus(corpus, ["scatter"]):
        repeats_by_stack[run.stack] += run.examples
    sound = {stack: repeats for stack, repeats in repeats_by_stack.items() if all(each.is_sound for each in repeats)}
    joints = {stack: repeats[0].joint for stack, repeats in sound.items()}
    plan = spr.compute_plan_capability(joints, LIMITS, predictor=predictor)
    capabilities = {stack: each for stack, each in plan.joints.items() if not each.result.defects}
    print(f"\n{len(capabilities)} of {len(repeats_by_stack)} recipes, default scatter")
    print("quantity: predicted over simulated deviation, pooled and median; means within the model's range; rejects")
    for name in NAMES:
        entries = [each.by_quantity[name] for each in capabilities.values()]
        samples = [np.array([repeat.get_fact(name) for repeat in sound[stack]]) for stack in capabilities]
        predicted = np.array([entry.process_std for entry in entries])
        simulated = np.array([values.std(ddof=1) for values in samples])
        errors = np.array([abs(values.mean() - entry.mean) for values, entry in zip(samples, entries, strict=True)])
        covered_count = int((errors <= [entry.model_half_width for entry in entries]).sum())
        scores = np.concatenate(
            [
                (values - values.mean()) / (std * math.sqrt(1 - 1 / len(values)))
                for values, std in zip(samples, predicted, strict=True)
            ]
        )
        print(
            f"  {name}: {math.sqrt((predicted**2).sum() / (simulated**2).sum()):.2f} and "
            f"{np.median(predicted / simulated):.2f}; {covered_count} of {len(entries)}; "
            f"{(abs(scores) > REJECT_DISTANCE).mean():.0%} (predicted: {math.erfc(REJECT_DISTANCE / 2**0.5):.0%})"
        )


def simulate_repeats(joint: spr.Joint, draws: np.ndarray, accuracy: str) -> list[spr.Outcome]:
    """Simulate `joint` for each row of `draws`, shape (repeats, OTHER_DEVIATIONS), in standard deviations."""
    outcomes = []
    for row in draws * list(OTHER_DEVIATIONS.values()):
        changes = dict(zip(OTHER_DEVIATIONS, row.tolist(), strict=True))
        repeat = joint.with_head_height(changes.pop("head_height"))
        factors = {name: getattr(Conditions(), name) * (1 + change) for name, change in changes.items()}
        outcomes.append(simulate(repeat, conditions=Conditions(**factors), accuracy=ACCURACIES[accuracy]))
    return outcomes


def rank_sources(values: Sequence[float], draws: np.ndarray) -> list[str]:
    """Return the sources in descending order of their effect on `values`, by linear regression."""
    slopes = np.linalg.lstsq(np.column_stack([draws, np.ones(len(draws))]), values)[0]
    variances: dict[str, float] = defaultdict(float)
    for name, slope in zip(OTHER_DEVIATIONS, slopes, strict=False):
        variances["friction" if name in FRICTION_NOISES else name.replace("upper", "top")] += slope**2
    return sorted(variances, key=variances.__getitem__, reverse=True)


def compare_with_simulator(count: int, accuracy: str, predictor: spr.Predictor) -> None:
    centred = np.random.default_rng(1).standard_normal((count, len(OTHER_DEVIATIONS)))
    draws = np.linalg.qr(centred - centred.mean(axis=0))[0] * math.sqrt(count - 1)  # uncorrelated, with variance 1
    for joint in SIMULATED_JOINTS:
        capability = spr.compute_capability(joint, LIMITS, scatter=OTHER_SCATTER, predictor=predictor)
        outcomes = simulate_repeats(joint, draws, accuracy)
        print(f"\n{joint}: predicted, then simulated ({count} repeats, {accuracy})")
        for name in NAMES:
            entry = capability.by_quantity[name]
            values = np.array([outcome.value(name) for outcome in outcomes], float)
            std = values.std(ddof=1)
            cpk = min(values.mean() - entry.minimum, entry.maximum - values.mean()) / (3 * std)
            print(
                f"  {QUANTITIES[name].label}: deviation {entry.process_std:.3f}, {std:.3f}; Cpk {entry.cpk:.2f} "
                f"({entry.cpk_interval[0]:.2f} to {entry.cpk_interval[1]:.2f}), {cpk:.2f}; "
                f"main source {next(iter(entry.contributions))}, {rank_sources(values, draws)[0]}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="scalar")
    parser.add_argument("--corpus", type=Path, default=ROOT / "data")
    parser.add_argument("--simulate", type=int, default=0, metavar="N", help="at least 12")
    parser.add_argument("--accuracy", default="draft", choices=list(ACCURACIES))
    options = parser.parse_args()
    predictor = spr.Predictor(options.model, "cpu", threads=2)
    time_plan(predictor)
    compare_with_corpus(options.corpus, predictor)
    if options.simulate:
        compare_with_simulator(options.simulate, options.accuracy, predictor)


if __name__ == "__main__":
    main()
