"""The fit of the tension strength and the failure mode to a corpus's pull tests."""

from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor
from torch.nn import functional

from spr_runtime.quantities import FailureMode
from spr_train.corpus.examples import Example
from spr_train.forming.pull_results import DEFAULT_GRIP_RADIUS_MM, PullSummary
from spr_train.networks.base import Generator
from spr_train.networks.pull_head import MEMBER_COUNT, PullHead
from spr_train.networks.readout import encode_targets
from spr_train.training.data import CHUNK_SIZE, CPU, encode_examples
from spr_train.training.optimizers import compute_learning_rate, create_optimizers, step_optimizers

MIN_PULL_TESTS = 50
MIN_STRENGTH_KN = 0.1  # a joint with hardly any interlock may have a strength of 0
MIN_STEPS, STEPS_PER_TEST, BATCH_SIZE = 300, 0.35, 256
LEARNING_RATE, WEIGHT_DECAY = 0.02, 0.3
HUBER_THRESHOLD = 0.02  # of the logarithm, so a relative error
FAILURE_MODE_WEIGHT = 0.1
INPUT_STD, MIN_STD = 0.4, 0.05
# True landmarks explain a pull test better than predicted ones, which lowers the error on other joints.
TRUE_LANDMARK_FRACTION = 0.7


def select_pull_tests(examples: Sequence[Example]) -> dict[Example, PullSummary]:
    """Return the pull tests at the default grip radius by example, or none if there are under MIN_PULL_TESTS."""
    tests = {
        example: test
        for example in examples
        if (test := example.pull_test) and abs(test.grip_radius_mm - DEFAULT_GRIP_RADIUS_MM) < 1e-3
    }
    return tests if len(tests) >= MIN_PULL_TESTS else {}


def list_failure_modes(examples: Sequence[Example]) -> tuple[FailureMode, ...]:
    """Return the failure modes that a model can learn from `examples`. Without any, it has no strength either."""
    modes = {test.failure_mode for test in select_pull_tests(examples).values()}
    return tuple(mode for mode in FailureMode if mode in modes)


@torch.no_grad()
def _build_inputs(head: PullHead, generator: Generator, examples: Sequence[Example]) -> Tensor:
    """Return shape (2, examples, inputs): with the predicted landmarks, and with the true ones where they are known."""
    spec, locator = generator.spec, generator.locator
    located = locator(generator.compute_features(**encode_examples(examples, spec)))
    predicted, defects = located.guidance.tensor_split([len(spec.landmarks)], dim=1)
    true = torch.from_numpy(encode_targets(examples, spec)[:, : len(spec.landmarks)]).float() + locator.nudge
    guidance = torch.cat([torch.where(true.isnan(), predicted, true), defects], dim=1)
    return torch.stack([head.build_inputs(located), head.build_inputs(located._replace(guidance=guidance))])


def fit_pull_head(head: PullHead, generator: Generator, examples: Sequence[Example]) -> None:
    """Fit `head` on the CPU to those of `examples` that have a pull test, each with its own noise."""
    tests = select_pull_tests(examples)
    inputs = torch.cat([_build_inputs(head, generator, chunk) for chunk in batched(tests, CHUNK_SIZE)], dim=1)
    log_strengths = torch.tensor(
        [test.tension_strength_kn / example.joint.rivet.scale**2 for example, test in tests.items()]
    )
    log_strengths = log_strengths.clamp(min=MIN_STRENGTH_KN).log()
    modes = torch.tensor([generator.spec.failure_modes.index(test.failure_mode) for test in tests.values()])
    head.centre.copy_(inputs[0].mean(0))
    head.gain.copy_(INPUT_STD / inputs[0].std(0).clamp(min=MIN_STD))

    optimizers = create_optimizers(dict(head.named_parameters()), WEIGHT_DECAY, CPU)
    step_count = max(MIN_STEPS, round(STEPS_PER_TEST * len(tests)))
    for step in range(step_count):
        rows = torch.randint(len(tests), (MEMBER_COUNT, BATCH_SIZE))
        has_true_landmarks = torch.rand(rows.shape) < TRUE_LANDMARK_FRACTION
        outputs = head.forward_members(inputs[has_true_landmarks.long(), rows])
        loss = functional.smooth_l1_loss(outputs[..., 0], log_strengths[rows], beta=HUBER_THRESHOLD)
        loss += FAILURE_MODE_WEIGHT * functional.cross_entropy(outputs[..., 1:].flatten(0, 1), modes[rows].flatten())
        head.zero_grad()
        loss.backward()
        step_optimizers(optimizers, torch.tensor(compute_learning_rate(LEARNING_RATE, step, step_count)))
    head.zero_grad()
