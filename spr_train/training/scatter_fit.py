"""Adversarial fit of the scatter that the stored noise does not explain.

Cross-entropy cannot learn it, because it predicts the mean of whatever it cannot explain. Twins are two repeats of one
recipe. The difference of their locator residuals is that scatter alone, and a discriminator compares it with the
difference of two generated repeats.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from spr_runtime.calibration.grouping import group_joints, list_members
from spr_runtime.quantities import QUANTITIES
from spr_train.corpus.examples import Example, Run
from spr_train.networks.base import Generator
from spr_train.networks.locator import ResidualScatter
from spr_train.networks.readout import encode_targets
from spr_train.networks.spec import ModelSpec
from spr_train.training.data import encode_examples
from spr_train.training.gan import compute_least_squares_loss

MIN_REPEAT_PAIRS = 30
MIN_SECTION_PAIRS = 8
CLIP_PERCENTILE = 97  # a few twins end as different joints, and must not determine the directions
MIN_STD = 1e-4
BATCH_SIZE = 256
LEARNING_RATE = 4e-3
DISCRIMINATOR_WIDTH = 64
FEATURE_WEIGHT_DECAY = 1.0  # a few hundred twins show only the main dependence of the scatter on the joint
CONDITION_LANDMARK_COUNT = 8  # the discriminator is conditioned on the first landmarks

RepeatPairs = Sequence[tuple[Example, Example]]


def find_repeat_pairs(runs: Sequence[Run]) -> RepeatPairs:
    """Return the pairs of sound training joints that differ only in their noise, or none if under MIN_TWINS."""
    by_stack = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.name):
        if run.split == "train":
            by_stack[run.stack].append(run.examples)
    pairs = [pair for repeats in by_stack.values() if len(repeats) == 2 for pair in zip(*repeats, strict=False)]
    twins = [(one, other) for one, other in pairs if one.is_sound and other.is_sound and any(one.noise != other.noise)]
    return twins if len(twins) >= MIN_REPEAT_PAIRS else []


def find_repeated_sections(runs: Sequence[Run]) -> RepeatPairs:
    """Return pairs of sound sides from different sections of one tooling, or none if under MIN_SECTION_PAIRS."""
    runs = [run for run in runs if run.split == "train"]
    pairs = []
    for indices in list_members(group_joints([run.examples[0].joint for run in runs]).toolings):
        repeats = [runs[index].examples for index in indices]
        if len(repeats) > 1:
            pairs += [pair for one, other in pairwise([*repeats, repeats[0]]) for pair in zip(one, other, strict=False)]
    twins = [(one, other) for one, other in pairs if one.is_sound and other.is_sound]
    return twins if len(twins) >= MIN_SECTION_PAIRS else []


def _compute_residuals(generator: Generator, examples: Sequence[Example]) -> Tensor:
    """Return the true regression values minus the locator's, shape (examples, outputs)."""
    device = generator.locator.view.device
    features = generator.compute_features(**encode_examples(examples, generator.spec, device))
    true = torch.tensor(encode_targets(examples, generator.spec), dtype=torch.float32, device=device)
    residuals: Tensor = true - generator.locator(features).regression_targets
    return residuals


def _fit_directions(scatter: ResidualScatter, differences: Tensor, layout: ModelSpec) -> Tensor:
    """Set the scatter's directions, and return `differences` as coordinates along them, whitened to a variance of 2.

    Each direction moves mainly one of the measures, together with the landmarks that correlate with it.
    """
    measures_first = sorted(layout.regression_targets, key=lambda name: name not in QUANTITIES)
    leading = [layout.regression_targets.index(name) for name in measures_first[: len(scatter.directions)]]
    limits = differences.abs().quantile(CLIP_PERCENTILE / 100, dim=0)
    clipped = differences.clamp(-limits, limits)
    stds = clipped[:, leading].std(0).clamp(min=MIN_STD)
    standardized = clipped[:, leading] / stds
    variances, axes = torch.linalg.eigh(standardized.T @ standardized / (2 * len(standardized)))
    whitening = axes / variances.clamp(min=MIN_STD).sqrt() @ axes.T
    scatter.directions.copy_((standardized @ whitening).T @ clipped / (2 * len(standardized)))
    coordinates: Tensor = differences[:, leading] / stds @ whitening
    return coordinates


def fit_scatter(generator: Generator, twins: RepeatPairs, step_count: int) -> None:
    """Fit the scatter after the locator. With a `step_count` of 0 it is normal, and the same for every joint."""
    scatter, layout = generator.scatter, generator.spec
    assert scatter is not None
    device = scatter.directions.device
    firsts, seconds = zip(*twins, strict=True)
    differences = _compute_residuals(generator, firsts) - _compute_residuals(generator, seconds)
    features = generator.compute_features(**encode_examples(firsts, layout, device))
    real = _fit_directions(scatter, differences.nan_to_num(), layout)
    landmarks = generator.locator(features).regression_targets[:, :CONDITION_LANDMARK_COUNT]
    conditions = (landmarks - landmarks.mean(0)) / (landmarks.std(0) + 1e-6)

    width = DISCRIMINATOR_WIDTH
    discriminator = nn.Sequential(
        *(nn.Linear(real.shape[1] + CONDITION_LANDMARK_COUNT, width), nn.LeakyReLU(0.2)),
        *(nn.Linear(width, width), nn.LeakyReLU(0.2), nn.Linear(width, 1)),
    ).to(device)
    scatter.requires_grad_(True)
    groups = [
        {"params": scatter.of_joint.parameters(), "weight_decay": FEATURE_WEIGHT_DECAY},
        {"params": scatter.of_noise.parameters(), "weight_decay": 0},
    ]
    scatter_optimizer = torch.optim.AdamW(groups, LEARNING_RATE, betas=(0.5, 0.99))
    discriminator_optimizer = torch.optim.AdamW(
        discriminator.parameters(), LEARNING_RATE, betas=(0.5, 0.99), weight_decay=1.0
    )

    def compute_loss(coordinates: Tensor, rows: Tensor, target: float) -> Tensor:
        scores = discriminator(torch.cat([coordinates.abs().log1p(), conditions[rows]], dim=1))
        return compute_least_squares_loss(scores, target)

    for step in range(step_count):
        for group in (*scatter_optimizer.param_groups, *discriminator_optimizer.param_groups):
            group["lr"] = LEARNING_RATE * (1 - step / step_count)
        rows = torch.randint(len(real), (BATCH_SIZE,)).to(device)
        first, second = (
            scatter.compute_coefficients(features[rows], torch.randn(real[rows].shape).to(device)) for _ in range(2)
        )
        generated = first - second
        discriminator_optimizer.zero_grad()
        (compute_loss(real[rows], rows, 1) + compute_loss(generated.detach(), rows, 0)).backward()
        discriminator_optimizer.step()
        scatter_optimizer.zero_grad()
        compute_loss(generated, rows, 1).backward(inputs=list(scatter.parameters()))
        scatter_optimizer.step()
    scatter.zero_grad()
    scatter.requires_grad_(False)
