"""The training loop. A run that is stopped or killed resumes from its checkpoint and reaches the same weights."""

import copy
import csv
import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from spr_runtime.errors import DeviceError, InputError, SprError
from spr_runtime.model.session import Device
from spr_runtime.storage import create_directory, write_atomically
from spr_train.corpus.examples import Example
from spr_train.export.onnx_file import read_exported_weights
from spr_train.metrics import compute_mean_errors, tabulate_ground_truth
from spr_train.networks.generators import build_generator
from spr_train.training.checkpoint import (
    CHECKPOINT_FILE,
    Progress,
    load_checkpoint,
    restore_gan,
    save_checkpoint,
)
from spr_train.training.consistency_fit import fit_consistency, sample_consistency_examples
from spr_train.training.corpus_loading import (
    create_worker_pool,
    hash_corpus_files,
    load_corpus,
    pause_garbage_collection,
    save_corpus_index,
)
from spr_train.training.data import DecoderDataset, LocatorDataset
from spr_train.training.finishing import select_accurate_examples
from spr_train.training.gan import Gan
from spr_train.training.initialization import create_progress, initialize_generator
from spr_train.training.locator_fit import FractionCallback
from spr_train.training.locator_snapshot import LocatorSnapshot
from spr_train.training.settings import Settings
from spr_train.training.tensor_groups import Weights, get_tensor_group
from spr_train.training.validation import compute_validation_error, measure_predictions
from spr_train.workers import WorkerPool

CURVES_FILE = "curves.csv"


class DivergedError(SprError, ArithmeticError):
    """The loss is no longer finite."""


def resolve_torch_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("torch finds no CUDA device", "torch_cuda_unavailable", advice='pass device="cpu" or "auto"')
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def train_model(
    settings: Settings,
    corpus_directory: Path,
    run: Path,
    start_from: Path | None = None,
    device: Device = "auto",
    until_samples: float = math.inf,
    on_step: Callable[[Progress, int], None] = lambda progress, step: None,
    on_locator_progress: FractionCallback = lambda fraction: None,
) -> Progress:
    """Start or resume the run in the directory `run`. `start_from` is the directory of an exported model.

    Training stops at the first validation after `until_samples`. `on_locator_progress` is called while the locator is
    fitted, and `on_step` after each decoder step. A large corpus is prepared by spawned processes, so a script must
    call this under `if __name__ == "__main__"`.
    """

    def is_done(progress: Progress) -> bool:
        return progress.is_finished or progress.step * settings.batch >= until_samples

    torch_device = resolve_torch_device(device)
    base, weights = read_exported_weights(start_from) if start_from else (None, {})
    with create_worker_pool(corpus_directory) as pool:
        with pause_garbage_collection():
            files_sha256 = hash_corpus_files(corpus_directory)
            corpus = load_corpus(corpus_directory, pool, cross_validate=settings.cross_validate)
            progress = create_progress(settings, corpus_directory, corpus, base, start_from)
            stored: Weights = {}
            if (run / CHECKPOINT_FILE).exists():
                progress, stored = _load_resumed_run(run, progress)
                if is_done(progress):
                    return progress
            create_directory(run)
            examples, validation = map(progress.select_supported, (corpus.train, corpus.validation))
            export_parts = corpus.get_part_names([*select_accurate_examples(examples), *validation])
            save_corpus_index(run, progress.fingerprint, files_sha256, export_parts)
            data = DecoderDataset(corpus, examples, settings, progress.layout, torch_device, pool)
            data.prefetch_targets(progress.step)
            consistency_examples = sample_consistency_examples(examples, settings)
            locator_data = None if stored else LocatorDataset(corpus, examples, settings, progress.layout, torch_device)

        torch.manual_seed(settings.seed)
        generator = build_generator(settings.sizes, progress.layout, progress.ranges).to(torch_device)
        snapshot = LocatorSnapshot(
            run, json.dumps(progress.model_dump(mode="json", exclude={"corpus"}), sort_keys=True)
        )
        if locator_data:
            initialize_generator(generator, settings, corpus, locator_data, weights, on_locator_progress, snapshot)
        del corpus, examples, locator_data  # most examples have no outlines, and the decoder does not need them
        gan = Gan(generator, settings, torch_device)
        if stored:
            restore_gan(gan, stored)
        else:
            save_checkpoint(run, progress, gan, {})
            snapshot.delete()

        best_weights = get_tensor_group(stored, "best")
        while not is_done(progress):
            steps = progress.next_steps
            losses = _run_steps(gan, data, steps, partial(on_step, progress))
            progress = progress.add_validation(
                {"step": steps.stop} | _compute_validation_metrics(gan, validation, pool) | losses
            )
            if progress.best_step == progress.step:
                best_weights = copy.deepcopy(gan.average.state_dict())
            if progress.is_finished:
                generator = copy.deepcopy(gan.generator)
                generator.load_state_dict(best_weights)
                fit_consistency(generator, consistency_examples, settings.batch)
                best_weights = generator.state_dict()
            save_checkpoint(run, progress, gan, best_weights)
            _write_curves(run / CURVES_FILE, progress.curves)
    return progress


def _load_resumed_run(run: Path, requested: Progress) -> tuple[Progress, Weights]:
    """Load the checkpoint of `run`, unless its settings, corpus or base model differ from the `requested` ones."""
    progress, tensors = load_checkpoint(run)
    old = progress.settings
    new = requested.settings
    changed = {name for name in old.model_fields_set if getattr(old, name) != getattr(new, name)}
    # A setting that has had no effect yet may change.
    if progress.step <= old.adversarial_from * old.steps:
        changed.discard("adversarial_weight")
    if not progress.is_finished:
        changed.discard("consistency_samples")
    if progress.step == 0:
        changed -= {"learning_rate", "weight_decay"}
    changed |= {"corpus"} if progress.fingerprint != requested.fingerprint else set()
    changed |= {"starting model"} if progress.started_from != requested.started_from else set()
    if changed:
        text = f"{run} holds a run with another {', '.join(sorted(changed))}; choose another directory"
        raise InputError(text, "run_settings_mismatch", run=str(run), changed=sorted(changed))
    return progress.model_copy(update={"settings": new, "corpus": requested.corpus}), tensors


def _run_steps(gan: Gan, data: DecoderDataset, steps: range, on_step: Callable[[int], None]) -> dict[str, float]:
    """Train for `steps`, and return the mean of each loss."""
    totals: dict[str, Tensor] = {}  # updated in place, because many small tensors would fragment the heap
    for step in steps:
        for name, loss in gan.train_step(data.get_batch(step), step).items():
            totals.setdefault(name, loss.new_zeros(2)).add_(torch.stack([loss, torch.ones_like(loss)]))
        on_step(step + 1)
    means = {name: float(total / count) for name, (total, count) in totals.items()}
    if not math.isfinite(sum(means.values())):
        text = f"training diverged before step {steps.stop}; lower the learning_rate"
        raise DivergedError(text, "training_diverged", step=steps.stop)
    return means


def _compute_validation_metrics(gan: Gan, examples: Sequence[Example], pool: WorkerPool) -> dict[str, float]:
    if gan.settings.noise == "random":  # such noise carries no information about the joint
        examples = [replace(example, site=0 * example.site, repeat=0 * example.repeat) for example in examples]
    true = tabulate_ground_truth(examples)
    predicted = measure_predictions(gan.average, examples, pool)
    errors = compute_mean_errors(predicted.values[true.is_sound], true.values[true.is_sound])
    return {"error_mm": compute_validation_error(predicted, true)} | errors


def _write_curves(path: Path, curves: list[dict[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in curves for name in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: f"{value:.9g}" for name, value in row.items()} for row in curves)
    write_atomically(path, text.getvalue())
