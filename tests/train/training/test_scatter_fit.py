"""The adversarial fit of the unexplained scatter, on synthetic twins with known scatter."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import spr_runtime as spr
from spr_runtime.model.noises import NOISES, UNEXPLAINED_NOISES
from spr_train.corpus.examples import FACTS, Example, Run, pack_facts
from spr_train.networks.generators import build_generator
from spr_train.networks.spec import FORMAT_1_SPEC
from spr_train.training.corpus_loading import TrainingCorpus, prepare_part
from spr_train.training.data import encode_examples
from spr_train.training.scatter_fit import find_repeat_pairs, fit_scatter
from spr_train.training.settings import load_settings

LAYOUT = FORMAT_1_SPEC.adapt_to_model("scalar", "compact").model_copy(
    update={"noise": (*FORMAT_1_SPEC.noise, *UNEXPLAINED_NOISES)}
)
ZERO_NOISE = np.zeros(len(NOISES))
SCATTER_MM = {1.5: 0.01, 3.0: 0.04}  # of the interlock, by the bottom sheet's thickness


def generate_twin_runs(count):
    rng = np.random.default_rng(0)
    for index in range(count):
        bottom_mm = list(SCATTER_MM)[index % 2]
        joint = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", bottom_mm), head_height_mm=0.0)
        for twin in range(2):
            facts = dict.fromkeys(FACTS, 0.0) | {name: rng.normal(1, 0.002) for name in LAYOUT.landmarks}
            facts["interlock_mm"] = rng.normal(0.5, SCATTER_MM[bottom_mm])
            example = Example(joint, None, ZERO_NOISE, ZERO_NOISE + 0.1 * twin, pack_facts(facts))
            yield Run(f"{index}-{twin}", str(index), "train", "simulation", "synthetic", (example,))


def test_find_repeat_pairs_needs_enough_pairs_with_different_noise():
    runs = list(generate_twin_runs(40))
    assert len(find_repeat_pairs(runs)) == 40
    assert find_repeat_pairs(runs[:40]) == []
    without_noise = [replace(run, examples=(replace(run.examples[0], repeat=ZERO_NOISE),)) for run in runs]
    assert find_repeat_pairs(without_noise) == []


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "expected_mm"), [(0, [0.029, 0.029]), (600, list(SCATTER_MM.values()))])
def test_fit_scatter_learns_scatter_by_joint_and_keeps_nominal_joint(steps, expected_mm):
    runs = list(generate_twin_runs(400))
    twins = find_repeat_pairs(runs)
    examples = [twins[0][0], twins[1][0]]
    ranges = TrainingCorpus([prepare_part("synthetic", runs[:4])]).compute_ranges(examples)
    torch.manual_seed(0)
    generator = build_generator(load_settings("scalar", "tiny").sizes, LAYOUT, ranges)
    fit_scatter(generator, twins, steps)

    for example, scatter_mm in zip(examples, expected_mm, strict=True):
        inputs = encode_examples([example], LAYOUT)
        features = generator.compute_features(**inputs)
        assert not generator.scatter(features, inputs["noise"]).any()
        repeats = generator.run_locator(
            features.expand(2000, -1), torch.randn(2000, len(LAYOUT.noise))
        ).regression_targets
        assert float(repeats[:, 0].std()) == pytest.approx(scatter_mm, rel=0.3)
