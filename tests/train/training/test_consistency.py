"""The agreement between the locator's lengths and the decoded section."""

import numpy as np
import pytest
import torch

from spr_runtime.section.contours import trace_side
from spr_runtime.section.geometry import measure_sides
from spr_train.networks.generators import build_generator
from spr_train.networks.readout import DIAMETER_DIVISOR
from spr_train.training.augmentation import Sample
from spr_train.training.consistency_fit import fit_consistency, sample_consistency_examples
from spr_train.training.initialization import create_progress
from spr_train.training.measure_residuals import RESIDUAL_NAMES, estimate_residuals
from spr_train.training.settings import load_settings
from spr_train.training.targets import render_targets

pytestmark = pytest.mark.slow


@pytest.fixture
def generator(corpus, small_corpus):
    settings = load_settings("scalar", "tiny")
    progress = create_progress(settings, small_corpus, corpus, None, None)
    return build_generator(settings.sizes, progress.layout, progress.ranges)


@pytest.mark.parametrize("name", RESIDUAL_NAMES)
@pytest.mark.parametrize("error_mm", [-0.04, 0.04])
def test_residual_matches_traced_length_minus_landmark(generator, sound_examples, name, error_mm):
    chunk = render_targets(list(map(Sample, sound_examples)), generator.spec)
    logits = torch.tensor(chunk.decode_targets()[:, :-1] + 0.1).float().log()
    guidance = torch.tensor(chunk.findings).nan_to_num()
    guidance[:, generator.spec.landmarks.index(name)] += error_mm
    residuals_mm = estimate_residuals(generator, logits, guidance)[:, RESIDUAL_NAMES.index(name)]
    sides = [trace_side(maps, generator.spec.grid) for maps in logits.numpy()]
    traced_mm = np.array([getattr(measure_sides([side]).geometry, name) for side in sides])
    expected_mm = traced_mm / (DIAMETER_DIVISOR if name == "button_diameter_mm" else 1)
    expected_mm -= guidance[:, generator.spec.landmarks.index(name)].numpy()
    assert np.median(np.abs(residuals_mm.numpy() - expected_mm)) < 0.015


def test_fit_changes_decoder_and_keeps_locator(generator, corpus, device):
    with torch.no_grad():
        generator.last.weight.normal_(std=0.1)
        generator.locator.ensemble.last.bias[..., len(generator.spec.regression_targets) :] = -5  # no defects
    before = {name: value.clone() for name, value in generator.to(device).state_dict().items()}
    fit_consistency(generator, corpus.train[:16], 8)
    changed = {name for name, value in generator.state_dict().items() if not torch.equal(value, before[name])}
    assert "last.weight" in changed
    assert not any(name.startswith("locator") for name in changed)


def test_samples_repeat_examples_of_small_corpus(corpus):
    examples = sample_consistency_examples(corpus.train, load_settings("scalar", consistency_samples=1000))
    assert len(examples) == 1000
    assert set(examples) >= {example for example in corpus.train if example.is_sound}
