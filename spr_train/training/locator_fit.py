"""Training of a generator's locator, the first stage of a run."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from spr_runtime.quantities import BREAKTHROUGH, NO_INTERLOCK
from spr_train.corpus.landmarks import NECK_EXCESSES, NECK_LANDMARKS
from spr_train.networks.locator import TARGET_SCALE_MM, Locator
from spr_train.networks.spec import ModelSpec
from spr_train.training.data import LocatorLabels
from spr_train.training.locator_snapshot import LocatorSnapshot
from spr_train.training.optimizers import (
    compute_learning_rate,
    create_autocast_factory,
    create_optimizers,
    step_optimizers,
)
from spr_train.training.settings import Settings
from spr_train.training.static_step import StaticStep, Tensors

HUBER_THRESHOLD_MM = 0.02  # larger errors count linearly: one collapsing rivet must not outweigh ten sound joints
DEFECT_WEIGHT = 0.1
# The measures weigh most. The positions of the lip and the cut edge along their flanks are noisy, and weigh least.
LOSS_WEIGHTS = {
    "interlock_mm": 14,
    "effective_length_mm": 3,
    "bottom_thickness_mm": 5,
    "min_thickness_mm": 9,
    "peak_force_kn": 9,
    "lip_above_tip_mm": 0.3,
    "cut_edge_beyond_foot_mm": 0.3,
    "button_damage": 0.3,
    "button_height_mm": 8,  # only the joints with outlines have it in design version 1
    "button_diameter_mm": 4,
    **{name: 2 if name in NECK_EXCESSES else 0.3 for name in NECK_LANDMARKS},
}
CURVE_POINT_WEIGHT = 0.8
# With its defect, a length only has this upper bound. It can then continue below 0, so there is no kink to learn.
CENSORED_LENGTHS_MM = {"interlock_mm": (NO_INTERLOCK, 0.0), "min_thickness_mm": (BREAKTHROUGH, 0.03)}
PILOT_STEP_FRACTION = 0.25
MAX_PILOT_STEPS = 1000
MAX_GRADIENT_SAMPLES = 20_000
EIGENVALUE_EXPONENT = 0.17
SENSITIVITY_OUTPUTS = (
    *("interlock_mm", "interlock_mm", "effective_length_mm", "bottom_thickness_mm"),
    *("thickness_at_0.4_mm", "thickness_at_2.4_mm"),
)

FractionCallback = Callable[[float], None]
"""Receives the completed fraction of a fit."""


def _build_loss_weights(layout: ModelSpec) -> Tensor:
    """Return the weight of each regression output, with a mean of 1."""
    curve = set(layout.curve_targets)
    weights = torch.tensor(
        [CURVE_POINT_WEIGHT if name in curve else LOSS_WEIGHTS.get(name, 1.0) for name in layout.regression_targets]
    )
    return weights / weights.mean()


def compute_label_bounds(labels: LocatorLabels, layout: ModelSpec) -> tuple[Tensor, Tensor]:
    """Return the lower and upper bound of each regression label. Both equal the label where it is known."""
    lower = labels.values.nan_to_num(-torch.inf)
    upper = labels.values.nan_to_num(torch.inf)
    for name, (defect, upper_mm) in CENSORED_LENGTHS_MM.items():
        if name in layout.regression_targets:
            is_censored = labels.defects[:, layout.defects.index(defect)] > 0
            lower[is_censored, layout.regression_targets.index(name)] = -torch.inf
            upper[is_censored, layout.regression_targets.index(name)] = upper_mm
    return lower, upper


def train_locator(
    locator: Locator,
    features: Tensor,
    labels: LocatorLabels,
    settings: Settings,
    step_count: int,
    on_progress: FractionCallback = lambda fraction: None,
    use_graph: bool = True,
    snapshot: LocatorSnapshot | None = None,
) -> Tensor:
    """Train each ensemble member on its own random batches, and return the loss of each step that it ran."""
    device = features.device
    weights = _build_loss_weights(locator.spec).to(device)
    lower, upper = compute_label_bounds(labels, locator.spec)
    trainable = {
        name: value.requires_grad_(True)
        for name, value in locator.named_parameters()
        if settings.locator_learns == "all" or name.endswith("bias")
    }
    optimizers = create_optimizers(trainable, settings.locator_decay, device)
    autocast = create_autocast_factory(device)

    def update_locator(buffers: Tensors) -> Tensors:
        rows = buffers["rows"]
        with autocast():
            predicted, logits = locator.forward_members(features[rows], labels.drafts[rows])
        targets = predicted.detach().clamp(lower[rows], upper[rows])
        errors = functional.smooth_l1_loss(predicted, targets, reduction="none", beta=HUBER_THRESHOLD_MM)
        defect_loss = functional.binary_cross_entropy_with_logits(logits, labels.defects[rows])
        loss = (errors * weights).mean() / TARGET_SCALE_MM + DEFECT_WEIGHT * defect_loss
        locator.zero_grad()
        loss.backward()
        step_optimizers(optimizers, buffers["learning_rate"])
        return {"loss": loss.detach()}

    run_step = StaticStep(update_locator, device, use_graph)
    # A list of small tensors would fragment the heap, and a long fit on a CPU would need tens of GB.
    losses = torch.empty(step_count, device=device)
    first_step = snapshot.restore(locator, optimizers) if snapshot else 0
    for step in range(first_step, step_count):
        rows = torch.randint(len(features), (settings.locator_members, settings.locator_batch), device=device)
        learning_rate = compute_learning_rate(settings.locator_rate, step, step_count)
        losses[step] = run_step({"rows": rows, "learning_rate": learning_rate})["loss"]
        if snapshot:
            snapshot.save_if_due(locator, optimizers, step + 1)
        on_progress((step + 1) / step_count)
    locator.zero_grad()
    locator.requires_grad_(False)
    return losses[first_step:]


def _compute_feature_transform(pilot: Locator, features: Tensor) -> Tensor:
    """Return a linear map that stretches the feature directions in which the landmarks change, and shrinks the others.

    Such directions mix the inputs: a harder rivet has nearly the same effect as softer sheets.
    """
    samples = features[:: 1 + len(features) // MAX_GRADIENT_SAMPLES].clone().requires_grad_(True)
    predicted = pilot(samples).regression_targets
    totals = [predicted[:, pilot.spec.regression_targets.index(name)].sum() for name in SENSITIVITY_OUTPUTS]
    gradients = [torch.autograd.grad(total, samples, retain_graph=True)[0] for total in totals]
    directions = functional.normalize(torch.cat(gradients), dim=1)
    eigenvalues, axes = torch.linalg.eigh(directions.T @ directions)
    transform: Tensor = axes * eigenvalues.clamp(min=0) ** EIGENVALUE_EXPONENT @ axes.T
    return transform * features.std() / (features @ transform).std()


def initialize_locator(locator: Locator, features: Tensor, labels: LocatorLabels, settings: Settings) -> None:
    """Set a new locator's output offsets, and its feature transform from a short pilot fit."""
    locator.centre.copy_(labels.values.nanmean(0).nan_to_num())
    pilot = copy.deepcopy(locator)
    step_count = min(round(PILOT_STEP_FRACTION * settings.locator_steps), MAX_PILOT_STEPS)
    train_locator(pilot, features, labels, settings, step_count)
    is_sound = ~labels.defects.any(1)
    locator.view.copy_(_compute_feature_transform(pilot, features[is_sound] if is_sound.any() else features))
