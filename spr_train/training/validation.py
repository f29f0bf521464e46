"""Measurement of the sections that a torch generator predicts."""

import copy
import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np
import torch

from spr_runtime.array_types import Float32s
from spr_runtime.errors import SectionError
from spr_runtime.model.decoding import select_joint_classes
from spr_runtime.model.postprocessing import classify_defects
from spr_runtime.outcome import Outcome
from spr_runtime.recipe.fitting import ToolFits, cache_fits, collect_fits
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.contours import trace_side
from spr_runtime.section.geometry import measure_predicted_side
from spr_runtime.section.outlines import Grid
from spr_train.corpus.examples import Example
from spr_train.metrics import SCORED_LENGTHS, OutcomeTable, tabulate_outcomes
from spr_train.networks.base import Generator
from spr_train.networks.locator import LocatorOutput
from spr_train.training.data import encode_examples
from spr_train.workers import WorkerPool

BATCH_SIZE = 16
TASK_SIZE = 6 * BATCH_SIZE
MAX_WORKER_PARAMETERS = 5_000_000  # a larger generator is too slow to send to workers, and to run on one core
MAX_ERROR_MM = 0.3  # a missing measure or a larger error counts as this

_BatchResult = tuple[OutcomeTable, list[Float32s]]


def _measure_logits(logits: Float32s, joint: Joint, grid: Grid) -> Outcome | None:
    """Measure as a predictor does, without the risks. Return None for no joint, which happens early in training."""
    scale = joint.rivet.scale
    try:
        side = trace_side(select_joint_classes(logits, joint), grid.scale_by(scale))
        measurement = measure_predicted_side(side, joint.rivet)
    except SectionError:
        return None
    return Outcome(*classify_defects(measurement.geometry, measurement.defects, {}, 1, scale))


@torch.no_grad()
def _predict_batches(generator: Generator, examples: Sequence[Example]) -> list[_BatchResult]:
    results = []
    for batch in batched(examples, BATCH_SIZE):
        logits, located = generator(**encode_examples(batch, generator.spec, generator.locator.view.device))
        pairs = zip(logits.contiguous().cpu().numpy(), batch, strict=True)
        table = tabulate_outcomes(_measure_logits(one, example.joint, generator.spec.grid) for one, example in pairs)
        results.append((table, [tensor.cpu().numpy() for tensor in located]))
    return results


def _predict_in_worker(pickled_generator: bytes, task: tuple[Sequence[Example], ToolFits]) -> list[_BatchResult]:
    examples, fits = task
    cache_fits(fits)
    return _predict_batches(pickle.loads(pickled_generator), examples)


def predict_and_measure(
    generator: Generator, examples: Sequence[Example], pool: WorkerPool | None = None
) -> tuple[OutcomeTable, LocatorOutput]:
    """Return the measures of each example's predicted section, with its own noise, and the locator's outputs.

    Contour extraction costs about as much as the network, so the workers of `pool` do both, on the CPU.
    """
    parameter_count = sum(parameter.numel() for parameter in generator.parameters())
    if pool is None or pool.worker_count == 1 or parameter_count > MAX_WORKER_PARAMETERS:
        results = _predict_batches(generator, examples)
    else:
        # As bytes, because multiprocessing would move each tensor to shared memory.
        predict = partial(_predict_in_worker, pickle.dumps(copy.deepcopy(generator).cpu()))
        chunks = batched((replace(example, side=None) for example in examples), TASK_SIZE)
        tasks = ((chunk, collect_fits(example.joint for example in chunk)) for chunk in chunks)
        results = [result for task_results in pool.map(predict, tasks) for result in task_results]
    tables, outputs = zip(*results, strict=True)
    located = LocatorOutput(*(torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*outputs, strict=True)))
    return OutcomeTable(*map(np.concatenate, zip(*tables, strict=True))), located


def measure_predictions(
    generator: Generator, examples: Sequence[Example], pool: WorkerPool | None = None
) -> OutcomeTable:
    """Return the measures of each example's predicted section, with its own noise."""
    return predict_and_measure(generator, examples, pool)[0] if examples else tabulate_outcomes([])


def compute_validation_error(predicted: OutcomeTable, true: OutcomeTable) -> float:
    """Return the mean error in mm of the four LENGTHS: the metric for early stopping and for searches."""
    expected = true.select_columns(SCORED_LENGTHS)
    errors = np.fmin(np.abs(predicted.select_columns(SCORED_LENGTHS) - expected), MAX_ERROR_MM)
    return float(errors[np.isfinite(expected)].mean())
