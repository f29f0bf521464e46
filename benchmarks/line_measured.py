"""Cross-validate the monitor on measured curves, against an envelope.

python benchmarks/line_measured.py CONTROLLER.csv PRODUCTION.csv [--model NAME] [--trials N]

Both are tables of set joints from github.com/Alexwhitee/spr-ontology-demo, which are not part of this repository.
CONTROLLER has gauges, and a column `label` that is `nominal` for a good joint. PRODUCTION has curves alone, and the
columns `group`, which pools programs that look alike, and `flagged`, which is 1 if the plant's detector objected.
Each trial teaches from other good joints. The trials share their joints, so they are not independent.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from line_baselines import ENVELOPE_SHRINKAGES, Envelope

import spr_runtime as spr
from spr_runtime.monitoring.set_joint import GAUGES, read_series

GOOD = "nominal"
RECIPE_ID = "taught"
LIMITS = spr.Limits(max_force_kn=120)
MIN_TEST_COUNT = 2
MIN_PROGRAM_DIFFERENCE = 0.1  # relative, in length or in RMS force: a program that differs so much is plainly another
SHAPE_POINT_COUNT = 100
ENVELOPE_Z_SCORE = 5.0


class Result(NamedTuple):
    label: str
    is_held: bool
    """Whether the joint is held regardless of the limits."""
    envelope_scores: list[float]
    """For each of ENVELOPE_SHRINKAGES."""


def read_joints(path: Path, group_heading: str, label_heading: str) -> dict[str, list[tuple[str, spr.SetJoint]]]:
    """Return each joint with its label, by its group."""
    groups = defaultdict(list)
    for row in spr.read_set_joints(path):
        cells = dict(zip(row.row.header.headings, row.row.cells, strict=True))
        joint = replace(row.joint, joint=RECIPE_ID, force_curve=read_series(row.joint.force_curve, "force_curve"))
        groups[cells[group_heading] or ""].append((cells[label_heading], joint))
    return groups


def guess_recipe(joints: Sequence[spr.SetJoint]) -> spr.Joint:
    """Return a plausible recipe for the gauged stack and rivet length. The true materials and tools are unknown."""
    stack_mm, rivet_mm = np.median([(joint.stack_mm, joint.rivet_length_mm) for joint in joints], axis=0).tolist()
    thicknesses = itertools.product((1.2, 1.5), (2.0, 2.5, 3.0))
    top_mm, bottom_mm = min(thicknesses, key=lambda pair: abs(sum(pair) - stack_mm))
    top, bottom = spr.Sheet("HC340LA", top_mm), spr.Sheet("Al5754", bottom_mm)
    rivet = spr.Rivet(length_mm=round(2 * rivet_mm) / 2)
    return spr.Joint(top=top, bottom=bottom, rivet=rivet, die=spr.Die(10, 1.8), clamp_kn=8)


def remove_readings(joint: spr.SetJoint) -> spr.SetJoint:
    return replace(joint, **dict.fromkeys((*GAUGES, "stroke_step_mm", "values_per_mm", "peak_force_kn")))


def resample_shape(joint: spr.SetJoint) -> np.ndarray:
    count = len(joint.force_curve)
    return np.interp(np.linspace(0, count - 1, SHAPE_POINT_COUNT), np.arange(count), joint.force_curve)


def is_plainly_different(joint: spr.SetJoint, group: Sequence[spr.SetJoint]) -> bool:
    length_ratio = len(joint.force_curve) / np.median([len(member.force_curve) for member in group])
    force_ratios = resample_shape(joint) / np.median(list(map(resample_shape, group)), axis=0)
    return max(abs(length_ratio - 1), np.sqrt(np.mean(np.square(force_ratios - 1)))) > MIN_PROGRAM_DIFFERENCE


def run_trials(
    joints: Sequence[tuple[str, spr.SetJoint]],
    has_recipe: bool,
    taught_count: int,
    trial_count: int,
    predictor: spr.Predictor,
) -> Iterator[Result]:
    """Teach from `taught_count` good joints, or all but MIN_TEST_COUNT, and judge the other joints."""
    good = [joint for label, joint in joints if label == GOOD]
    recipes = {RECIPE_ID: guess_recipe(good)} if has_recipe else None
    for trial in range(trial_count):
        order = np.random.default_rng(trial).permutation(len(good))
        taught = [good[index] for index in order[: min(taught_count, len(good) - MIN_TEST_COUNT)]]
        try:
            monitor = spr.Monitor(spr.teach(taught, recipes, predictor), LIMITS, predictor)
        except spr.InputError as error:
            print(f"trial {trial} was refused: {error}")
            continue
        envelopes = [Envelope(taught, has_recipe, shrinkage) for shrinkage in ENVELOPE_SHRINKAGES]
        for label, joint in joints:
            if joint not in taught:
                judgement = monitor.judge(joint)
                is_held = not judgement.inferred.has_estimates if has_recipe else judgement.verdict != "OK"
                yield Result(label, is_held, [envelope.compute_max_z_score(joint) for envelope in envelopes])


def print_results(title: str, results: Sequence[Result]) -> None:
    """Print the number of held judgements for each label.

    The tuned envelope holds as many good joints as the monitor, and has the shrinkage that then holds most others.
    """
    labels = np.array([result.label for result in results])
    is_held = np.array([result.is_held for result in results])
    scores = np.array([result.envelope_scores for result in results])
    is_good = labels == GOOD
    thresholds = np.sort(scores[is_good], axis=0)[-1 - is_held[is_good].sum()]
    best = (scores > thresholds)[~is_good].sum(axis=0).argmax()
    detectors = (is_held, scores[:, best] > thresholds[best], scores[:, best] > ENVELOPE_Z_SCORE)
    for label in sorted(set(labels), key=lambda label: (label != GOOD, label)):
        rates = " | ".join(f"{detected[labels == label].sum():,}" for detected in detectors)
        print(f"| {title} | {label} | {np.sum(labels == label):,} | {rates} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controller", type=Path)
    parser.add_argument("production", type=Path)
    parser.add_argument("--model", default="scalar")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    predictor = spr.Predictor(arguments.model, "cpu")

    controller = list(read_joints(arguments.controller, "joint", "label").values())
    curves_alone = [[(label, remove_readings(joint)) for label, joint in joints] for joints in controller]
    groups = read_joints(arguments.production, "group", "flagged")
    production = []
    for name in sorted(groups.keys() - {""}):
        good = [joint for flagged, joint in groups[name] if flagged == "0"]
        others = [joint for other, joints in groups.items() if other != name for _, joint in joints]
        different = [("another program", joint) for joint in others if is_plainly_different(joint, good)]
        production.append([*((GOOD, joint) for joint in good), *different])

    print(f"| data | label | judgements | monitor | envelope, tuned | envelope, {ENVELOPE_Z_SCORE:g} deviations |")
    print("|---|---|---|---|---|---|")
    for title, sets, has_recipe, taught_count in (
        ("Controller", controller, True, 20),
        ("Controller", controller, True, 10),
        ("Controller, curves alone", curves_alone, False, 20),
        ("Production, curves alone", production, False, 15),
        ("Production, curves alone", production, False, 10),
    ):
        trials = (run_trials(joints, has_recipe, taught_count, arguments.trials, predictor) for joints in sets)
        print_results(f"{title}, taught {taught_count}", list(itertools.chain(*trials)))


if __name__ == "__main__":
    main()
