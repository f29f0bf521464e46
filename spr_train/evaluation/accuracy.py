"""The accuracy table of Kim et al. 2021: how well a model predicts each test stack from its recipe alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_runtime import Predictor, Result
from spr_runtime.array_types import Floats
from spr_train.corpus.examples import Run, describe_runs, tabulate_facts

ACCURACY_MEASURES = ("interlock_mm", "effective_length_mm", "bottom_thickness_mm")
MEAN = "mean"

ByMeasure = dict[str, float]


@dataclass(frozen=True)
class StackAccuracy:
    """The lengths are means over the stack's sections."""

    stack: str
    section_count: int
    true_mm: ByMeasure
    predicted_mm: ByMeasure
    accuracy_percent: ByMeasure


@dataclass(frozen=True)
class AccuracyTable:
    """An accuracy is the mean of 100 x (1 - |error| / truth) over sections, by measure and as their MEAN."""

    tested_on: str
    stacks: list[StackAccuracy]
    accuracy_percent: ByMeasure
    nearest_stack_percent: ByMeasure
    """The baseline that copies the training stack with the nearest tensile strengths and thicknesses."""
    coverage: ByMeasure
    """The fraction of the sections that lie within the 90% intervals."""
    unscored_count: int
    """The number of sections that have a defect or lack a measure, for which the accuracy is not defined."""


def _measure_runs(runs: Sequence[Run]) -> Floats:
    """Return the mean over each section's sides, shape (runs, ACCURACY_MEASURES). A section with a defect has NaN."""
    values = np.full((len(runs), len(ACCURACY_MEASURES)), np.nan)
    for row, run in zip(values, runs, strict=True):
        if all(example.is_sound for example in run.examples):
            row[:] = tabulate_facts(run.examples, ACCURACY_MEASURES).mean(axis=0)
    return values


def _label_measures(values: Floats) -> ByMeasure:
    return dict(zip(ACCURACY_MEASURES, values.tolist(), strict=True))


def compute_accuracy(predicted: Floats, true: Floats) -> ByMeasure:
    """Return the accuracy in per cent for arrays of shape (sections, ACCURACY_MEASURES)."""
    percents = (100 * (1 - np.abs(predicted - true) / true)).mean(axis=0)
    return _label_measures(percents) | {MEAN: float(percents.mean())}


def _get_stack_coordinates(run: Run) -> Floats:
    joint = run.examples[0].joint
    sheets = (joint.top, joint.bottom)
    return np.log(
        [joint.stack_mm, *(size for sheet in sheets for size in (sheet.material.uts_mpa, sheet.thickness_mm))]
    )


def _score_nearest_stack(training: Sequence[Run], test: Sequence[Run], true: Floats) -> ByMeasure:
    values = _measure_runs(training)
    rows = np.flatnonzero((values > 0).all(axis=1)).tolist()
    if not rows:
        return {}
    coordinates = np.array([_get_stack_coordinates(training[row]) for row in rows])
    stacks = np.array([training[row].stack for row in rows])
    nearest = [np.linalg.norm(coordinates - _get_stack_coordinates(run), axis=1).argmin() for run in test]
    return compute_accuracy(np.array([values[rows][stacks == stacks[index]].mean(axis=0) for index in nearest]), true)


def _is_covered(result: Result, name: str, true_mm: float) -> bool:
    interval = result.interval(name)
    return interval is not None and interval[0] <= true_mm <= interval[1]


def group_by_stack(runs: Sequence[Run]) -> dict[str, list[int]]:
    """Return the indices of `runs` by the name of their sheets."""
    indices = defaultdict(list)
    for index, run in enumerate(runs):
        indices[run.stack].append(index)
    return {" on ".join(map(str, runs[rows[0]].examples[0].joint.sheets)): rows for rows in indices.values()}


def score_accuracy(predictor: Predictor, test: Sequence[Run], training: Sequence[Run] = ()) -> AccuracyTable | None:
    """Return the table for the sections `test`, or None if none is sound. `training` is for the baseline."""
    all_values = _measure_runs(test)
    is_scored = (all_values > 0).all(axis=1)
    runs = [run for run, is_selected in zip(test, is_scored, strict=True) if is_selected]
    if not runs:
        return None
    true = all_values[is_scored]
    results = predictor.predict_many([run.examples[0].joint for run in runs])
    # A length that the prediction lacks counts as 0, which has an accuracy of 0.
    predicted = np.array([[result.value(name) or 0.0 for name in ACCURACY_MEASURES] for result in results])
    stacks = [
        StackAccuracy(
            stack,
            len(rows),
            _label_measures(true[rows].mean(axis=0)),
            _label_measures(predicted[rows].mean(axis=0)),
            compute_accuracy(predicted[rows], true[rows]),
        )
        for stack, rows in group_by_stack(runs).items()
    ]
    is_covered = [
        [_is_covered(result, name, value) for name, value in zip(ACCURACY_MEASURES, row, strict=True)]
        for result, row in zip(results, true, strict=True)
    ]
    return AccuracyTable(
        tested_on=describe_runs(runs),
        stacks=stacks,
        accuracy_percent=compute_accuracy(predicted, true),
        nearest_stack_percent=_score_nearest_stack(training, runs, true),
        coverage=_label_measures(np.mean(is_covered, axis=0)),
        unscored_count=len(test) - len(runs),
    )
