"""A generator, its discriminator, and one step of adversarial training."""

import copy
from functools import partial, reduce

import torch
from torch import Tensor

from spr_train.networks.base import Generator, GeneratorInputs, TeacherForcing
from spr_train.networks.blocks import merge_patches
from spr_train.networks.discriminator import Discriminator
from spr_train.training.data import Batch
from spr_train.training.optimizers import (
    compute_learning_rate,
    create_adam,
    create_autocast_factory,
    create_optimizers,
    step_optimizers,
)
from spr_train.training.settings import Settings
from spr_train.training.static_step import StaticStep, Tensors
from spr_train.training.targets import TARGET_MAX

DISCRIMINATOR_RATE = 1e-3  # with Muon, whose rate has decayed almost to 0 when the adversarial phase starts
INPUT_NAMES = ("condition", "noise", "picture")


def compute_cross_entropy(logits: Tensor, targets: Tensor, landmark_weight: float) -> Tensor:
    """Return the loss of `logits` against soft `targets`, both in patches. Pixels near end points weigh more."""
    class_logits = logits.float().unbind(3)
    *probabilities, proximity = (channel / TARGET_MAX for channel in targets.unbind(3))
    # Class by class, so that the compiler vectorises over a patch's pixels and not over the few classes.
    largest = reduce(torch.maximum, class_logits).detach()
    log_sum = largest + reduce(torch.add, ((logit - largest).exp() for logit in class_logits)).log()
    pairs = zip(probabilities, class_logits, strict=True)
    losses = reduce(torch.add, (probability * (log_sum - logit) for probability, logit in pairs))
    return (losses * (1 + landmark_weight * proximity)).mean()


def compute_least_squares_loss(scores: Tensor, target: float) -> Tensor:
    return (scores.float() - target).square().mean()


class Gan:
    """The generator with its moving average, the discriminator, and their optimizers."""

    def __init__(self, generator: Generator, settings: Settings, device: torch.device, use_graph: bool = True) -> None:
        self.settings = settings
        self._autocast = create_autocast_factory(device)
        self.generator = generator.to(device)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        layout = generator.spec
        channels = len(layout.picture.channels if layout.picture else layout.quantities)
        self.discriminator = Discriminator(len(layout.classes), channels, settings.discriminator_widths).to(device)
        self._trainable = {name: value for name, value in generator.named_parameters() if value.requires_grad}
        if settings.optimizer == "muon":
            self._generator_optimizers = create_optimizers(self._trainable, settings.weight_decay, device)
        else:
            adam = create_adam(self._trainable.values(), device, weight_decay=settings.weight_decay)
            self._generator_optimizers = [adam]
        rate = DISCRIMINATOR_RATE if settings.optimizer == "muon" else settings.learning_rate
        self._discriminator_optimizer = create_adam(
            self.discriminator.parameters(), device, lr=rate, betas=(0.5, 0.999)
        )
        self.optimizers = [*self._generator_optimizers, self._discriminator_optimizer]
        is_compiled = settings.compile and device.type == "cpu"
        self._forward = torch.compile(self._run_generator, dynamic=False) if is_compiled else self._run_generator
        self._plain_step = StaticStep(partial(self._update_networks, is_adversarial=False), device, use_graph)
        self._adversarial_step = StaticStep(partial(self._update_networks, is_adversarial=True), device, use_graph)

    def train_step(self, batch: Batch, step: int) -> Tensors:
        """Update the networks on `batch`, and return the losses by name."""
        settings = self.settings
        learning_rate = settings.learning_rate
        if settings.optimizer == "muon":
            learning_rate = compute_learning_rate(learning_rate, step, settings.steps)
        schedule = {
            "learning_rate": learning_rate,
            "average_weight": 1 / max(1, min(settings.average_over * settings.steps, step / 4)),
        }
        tensors = batch.inputs | {"findings": batch.findings, "jitter": batch.jitter, "targets": batch.targets}
        run_step = self._adversarial_step if 0 <= settings.adversarial_start_step <= step else self._plain_step
        return run_step({**tensors, **schedule})

    def _update_networks(self, buffers: Tensors, is_adversarial: bool) -> Tensors:
        inputs = {name: buffers[name] for name in INPUT_NAMES if name in buffers}
        logits, loss = self._forward(inputs, TeacherForcing(buffers["findings"], buffers["jitter"]), buffers["targets"])
        losses = {"cross_entropy": loss.detach()}
        if is_adversarial:
            generated = merge_patches(logits).float().softmax(1)
            losses["discriminator"] = self._update_discriminator(generated.detach(), buffers["targets"], inputs)
            adversarial = compute_least_squares_loss(self._score_maps(generated, inputs), 1)
            losses["adversarial"] = adversarial.detach()
            loss = loss + self.settings.adversarial_weight * adversarial
        self._update_generator(loss, buffers["learning_rate"], buffers["average_weight"])
        return losses

    def _run_generator(self, inputs: GeneratorInputs, guide: TeacherForcing, targets: Tensor) -> tuple[Tensor, Tensor]:
        with self._autocast():
            logits = self.generator.forward_teacher_forced(inputs, guide)
        return logits, compute_cross_entropy(logits, targets, self.settings.landmark_weight)

    def _score_maps(self, maps: Tensor, inputs: GeneratorInputs) -> Tensor:
        condition = inputs.get("picture")
        if condition is None:
            condition = self.generator.scaling(inputs["condition"])[:, :, None, None]
        with self._autocast():
            scores: Tensor = self.discriminator(maps, condition)
        return scores

    def _update_discriminator(self, generated: Tensor, targets: Tensor, inputs: GeneratorInputs) -> Tensor:
        self._discriminator_optimizer.zero_grad()
        real = merge_patches(targets)[:, :-1] / TARGET_MAX
        real_loss = compute_least_squares_loss(self._score_maps(real, inputs), 1)
        loss = (real_loss + compute_least_squares_loss(self._score_maps(generated, inputs), 0)) / 2
        loss.backward()
        self._discriminator_optimizer.step()
        return loss.detach()

    def _update_generator(self, loss: Tensor, learning_rate: Tensor, average_weight: Tensor) -> None:
        self.generator.zero_grad()
        loss.backward(inputs=list(self._trainable.values()))
        step_optimizers(self._generator_optimizers, learning_rate)
        with torch.no_grad():
            for averaged, current in zip(self.average.parameters(), self.generator.parameters(), strict=True):
                averaged.lerp_(current, average_weight)
