"""The last stage of a run, in which the decoder learns to draw the lengths that the locator predicts.

Until then it has seen only true landmarks. Predicted ones disagree slightly with each other and with the tools, and the
decoder would draw a compromise. This stage needs no outlines, so it can use every joint of a corpus.
"""

import copy
from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from torch.nn import functional

from spr_train.corpus.examples import Example
from spr_train.networks.base import Generator
from spr_train.networks.generators import ScalarGenerator
from spr_train.training.data import encode_examples
from spr_train.training.measure_residuals import RESIDUAL_NAMES, estimate_residuals
from spr_train.training.optimizers import (
    compute_learning_rate,
    create_autocast_factory,
    create_optimizers,
    step_optimizers,
)
from spr_train.training.settings import Settings

LEARNING_RATE = 1e-3
RESIDUAL_WEIGHT = 0.6  # for each mm, against the mean divergence of a pixel from the original section
HUBER_THRESHOLD_MM = 0.01
FAILED_JOINT_STRIDE = 4  # failed joints have no residuals, and only keep their sections from changing


def sample_consistency_examples(examples: Sequence[Example], settings: Settings) -> list[Example]:
    """Return `settings.consistency_samples` random examples, most of them sound."""
    if not settings.consistency_samples:
        return []
    candidates = [one for index, one in enumerate(examples) if index % FAILED_JOINT_STRIDE == 0 or one.is_sound]
    indices = np.random.default_rng([settings.seed, 3]).permutation(len(candidates))
    return [candidates[index] for index in np.resize(indices, settings.consistency_samples)]


def fit_consistency(generator: Generator, examples: Sequence[Example], batch_size: int) -> None:
    """Train the decoder for one pass over `examples`. It needs a landmark for each length, or does nothing."""
    spec, device = generator.spec, generator.locator.view.device
    if not (examples and isinstance(generator, ScalarGenerator) and set(RESIDUAL_NAMES) <= set(spec.landmarks)):
        return
    original = copy.deepcopy(generator).requires_grad_(False)
    trainable = {name: value for name, value in generator.named_parameters() if value.requires_grad}
    optimizers = create_optimizers(trainable, 0, device)
    autocast = create_autocast_factory(device)
    batches = list(batched(examples, batch_size))
    for step, batch in enumerate(batches):
        inputs = encode_examples(batch, spec, device)
        located = original.locator(original.compute_features(**inputs))
        with autocast():
            original_logits = original.compute_logits(inputs, located.features, located.guidance).float()
            logits = generator.compute_logits(inputs, located.features, located.guidance).float()
        divergence = functional.kl_div(
            logits.log_softmax(1), original_logits.log_softmax(1), reduction="none", log_target=True
        )
        is_sound = located.guidance[:, len(spec.landmarks) :].amax(1, keepdim=True) < 0.5
        residuals_mm = estimate_residuals(generator, logits, located.guidance) * is_sound
        error_mm = functional.smooth_l1_loss(residuals_mm, torch.zeros_like(residuals_mm), beta=HUBER_THRESHOLD_MM)
        generator.zero_grad()
        (divergence.sum(1).mean() + RESIDUAL_WEIGHT * error_mm).backward()
        learning_rate = compute_learning_rate(LEARNING_RATE, step, len(batches))
        step_optimizers(optimizers, torch.tensor(learning_rate, device=device))
    generator.zero_grad()
