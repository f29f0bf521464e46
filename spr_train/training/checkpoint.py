"""A run's state in one safetensors file, which holds tensors and text but no code."""

import json
import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import nn

from spr_runtime.errors import InputError
from spr_runtime.model.card import ModelBasis
from spr_runtime.model.input_domain import InputDomain
from spr_runtime.storage import StrictModel, describe_validation_error, read_format_version, write_atomically
from spr_train.corpus.examples import Example
from spr_train.networks.base import Generator
from spr_train.networks.generators import build_generator
from spr_train.networks.spec import FORMAT_1_SPEC, ModelSpec
from spr_train.training.gan import Gan
from spr_train.training.settings import Settings
from spr_train.training.tensor_groups import (
    Weights,
    flatten_groups,
    get_tensor_group,
    read_tensor_file,
    restore_optimizers,
)

CHECKPOINT_FILE = "checkpoint.safetensors"
FORMAT, FORMAT_VERSION = "spr-checkpoint", 3


class Progress(StrictModel):
    """The state of a run apart from its tensors."""

    settings: Settings
    corpus: str
    fingerprint: str
    layout: ModelSpec
    ranges: dict[str, tuple[float, float]]
    most_outline_miss_mm: float | None = None
    basis: ModelBasis = "simulation"
    trained_on: str
    tuned_on: str | None = None
    started_from: str | None = None  # the SHA-256 of the model in `base_folder`
    base_folder: str | None = None
    step: int = 0
    best_step: int = 0
    curves: list[dict[str, float]] = []  # noqa: RUF012 (pydantic copies it)

    def select_supported(self, examples: Sequence[Example]) -> list[Example]:
        """Return the examples whose tools are within the model's input domain."""
        domain = InputDomain(frozenset(self.layout.inputs), self.ranges, max_outline_error_mm=self.most_outline_miss_mm)
        groups = groupby(examples, lambda example: (example.joint.rivet, example.joint.die))
        return [example for tools, group in groups if not domain.find_tools_violation(*tools) for example in group]

    @property
    def best_metrics(self) -> dict[str, float]:
        """The row of `curves` that belongs to the best weights."""
        return next(row for row in self.curves if row["step"] == self.best_step)

    @property
    def has_plateaued(self) -> bool:
        return sum(row["step"] > self.best_step for row in self.curves) >= self.settings.patience

    @property
    def is_finished(self) -> bool:
        """A run that stops early still has an adversarial phase."""
        settings = self.settings
        return self.step >= settings.steps or (self.has_plateaued and self.step > settings.adversarial_start_step)

    @property
    def next_steps(self) -> range:
        """The steps up to the next validation. After a plateau, they skip to the adversarial phase."""
        settings = self.settings
        first = settings.adversarial_start_step if self.has_plateaued else self.step
        return range(first, min(first + math.ceil(settings.steps / settings.validations), settings.steps))

    def add_validation(self, metrics: dict[str, float]) -> Self:
        """Return the state after a validation with `metrics`, which include its `step` and `error_mm`."""
        step = int(metrics["step"])
        # Once the adversarial phase has started, only its weights can be the best.
        is_first_adversarial = self.best_step <= self.settings.adversarial_start_step < step
        is_best = not self.curves or is_first_adversarial or metrics["error_mm"] <= self.best_metrics["error_mm"]
        changes = {"step": step, "curves": [*self.curves, metrics], "best_step": step if is_best else self.best_step}
        return self.model_copy(update=changes)


def _get_networks(gan: Gan) -> dict[str, nn.Module]:
    return {"generator": gan.generator, "average": gan.average, "discriminator": gan.discriminator}


def save_checkpoint(run: Path, progress: Progress, gan: Gan, best_weights: Weights) -> None:
    groups = {name: network.state_dict() for name, network in _get_networks(gan).items()} | {"best": best_weights}
    tensors = flatten_groups(groups, gan.optimizers)
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "progress": progress.model_dump_json()}
    write_atomically(run / CHECKPOINT_FILE, safetensors.torch.save(tensors, metadata))


def load_checkpoint(run: Path) -> tuple[Progress, Weights]:
    path = run / CHECKPOINT_FILE
    if not path.is_file():
        raise InputError(
            f"{run} is not a training run: it has no {CHECKPOINT_FILE}", "missing_checkpoint", run=str(run)
        )
    try:
        metadata, tensors = read_tensor_file(path)
        header = metadata | {"format_version": json.loads(metadata.get("format_version", "null"))}
        version = read_format_version(header, FORMAT, FORMAT_VERSION, str(path))
        fields = json.loads(metadata["progress"])
        if version == 1:
            fields["layout"] = FORMAT_1_SPEC.adapt_to_model(fields["settings"]["kind"], fields["settings"]["size"])
        return Progress.model_validate(fields), tensors
    except (ValidationError, OSError, safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        cause = describe_validation_error(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged: {cause}", "corrupt_checkpoint", path=str(path)) from error


def restore_gan(gan: Gan, tensors: Weights) -> None:
    """Load the networks and the optimizers. Call it before the first step: a CUDA graph keeps their addresses."""
    for name, network in _get_networks(gan).items():
        network.load_state_dict(get_tensor_group(tensors, name))
    restore_optimizers(gan.optimizers, tensors)


def load_best_generator(run: Path) -> tuple[Progress, Generator]:
    """Load the state of `run`, and its averaged generator with the lowest validation error."""
    progress, tensors = load_checkpoint(run)
    if not progress.curves:
        text = f"{run} has not reached its first validation; resume its training"
        raise InputError(text, "run_not_validated", run=str(run))
    with torch.random.fork_rng(devices=[]):
        generator = build_generator(progress.settings.sizes, progress.layout, progress.ranges)
    generator.load_state_dict(get_tensor_group(tensors, "best"))
    return progress, generator.eval()
