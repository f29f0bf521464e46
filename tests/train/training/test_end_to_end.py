"""The whole pipeline at a tiny size: simulate joints across the input domain, train, export, and use every output."""

import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch

import spr_runtime as spr
from spr_runtime.model.features import build_condition
from spr_runtime.model.input_domain import measure_outline_error
from spr_train.corpus.campaign import run_campaign
from spr_train.corpus.design import Point, build_plain_rounds
from spr_train.corpus.examples import get_split_examples
from spr_train.corpus.parts import SUFFIX, write_part
from spr_train.corpus.store import read_corpus
from spr_train.evaluation.scoring import evaluate_model, label_noise
from spr_train.evaluation.strength import estimate_by_closed_form, score_strength
from spr_train.export.onnx_file import read_exported_weights
from spr_train.export.writer import export_model
from spr_train.forming.pull_results import PullSummary
from spr_train.networks.readout import Readout, encode_targets
from spr_train.networks.spec import read_model_spec
from spr_train.training import pull_fit
from spr_train.training.checkpoint import load_best_generator
from spr_train.training.data import encode_examples
from spr_train.training.loop import train_model
from spr_train.training.settings import load_settings

pytestmark = pytest.mark.slow


def add_closed_form_pull_test(example):
    """A simulated pull test would take longer than the forming."""
    if not example.is_sound:
        return example
    strength_kn, failure_mode = estimate_by_closed_form(example)
    return replace(example, pull_test=PullSummary(strength_kn, 1.0, failure_mode, 11.0))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("pipeline")


@pytest.fixture(scope="module")
def runs(directory):
    """Few random stacks of three sheets make a sound joint, so three sound ones are added."""
    zero_noise, points = np.zeros(9), []
    for top_mm in (0.8, 1.0, 1.2):
        joint = spr.Joint(
            spr.Sheet("Al5754", top_mm), spr.Sheet("Al5754", 2.5), "C5.3x6.5H4", middle=spr.Sheet("DC04", 0.8)
        )
        points.append(
            Point(
                f"three-{top_mm}", f"three-{top_mm}", "train", joint, (0.3, 0.0, -0.3), zero_noise, zero_noise, "test"
            )
        )
    simulated = run_campaign(build_plain_rounds(40, "test"), directory / "simulated", extra_points=points)
    runs = [replace(run, examples=tuple(map(add_closed_form_pull_test, run.examples))) for run in simulated]
    (directory / "corpus").mkdir()
    write_part(directory / "corpus" / f"part{SUFFIX}", runs)
    return read_corpus(directory / "corpus")


@pytest.fixture(scope="module")
def models(runs, directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pull_fit, "MIN_PULL_TESTS", 20)
        for kind in ("scalar", "image"):
            train_model(load_settings(kind, "tiny"), directory / "corpus", directory / f"run-{kind}", device="cpu")
            export_model(directory / f"run-{kind}", directory / kind)
    return {kind: spr.Predictor(directory / kind, "cpu") for kind in ("scalar", "image")}


@pytest.fixture(scope="module", params=["scalar", "image"])
def model(models, request):
    return models[request.param]


@pytest.fixture(scope="module")
def sound_examples(runs):
    """Sound joints with parametric tools from the training split."""
    examples = [run.examples[1] for run in runs if run.split == "train" and len(run.examples) == 3]
    return [one for one in examples if one.is_sound and not (one.joint.rivet.outline or one.joint.die.outline)]


def test_model_reproduces_training_sections_and_forces(model, sound_examples, directory):
    assert "simulated joints (solver 2, test)" in model.card.trained_on
    assert "discriminator" in (directory / f"run-{model.card.kind}" / "curves.csv").read_text()
    results = model.predict_many(
        [one.joint for one in sound_examples], label_noise(one.noise for one in sound_examples)
    )
    pairs = list(zip(results, sound_examples, strict=True))
    errors_mm = [
        abs(result.geometry.bottom_thickness_mm - one.get_fact("bottom_thickness_mm"))
        for result, one in pairs
        if result.geometry.bottom_thickness_mm
    ]
    assert len(errors_mm) >= 8
    assert np.mean(errors_mm) < 0.2
    assert np.mean([abs(result.peak_force_kn / one.get_fact("peak_force_kn") - 1) for result, one in pairs]) < 0.1
    assert {len(result.section.sides[0].sheets) for result in results} == {2, 3}
    for result in results:
        low, high = result.interval("peak_force_kn")
        assert (
            low < max(result.force_curve.force_kn) == pytest.approx(result.peak_force_kn)
            and result.peak_force_kn < high
        )
        assert result.force_band[0].force_kn[-1] < result.force_curve.force_kn[-1] < result.force_band[1].force_kn[-1]


def test_model_reproduces_training_pull_tests(model, sound_examples):
    results = model.predict_many(
        [one.joint for one in sound_examples], label_noise(one.noise for one in sound_examples)
    )
    pairs = [(result, one.pull_test) for result, one in zip(results, sound_examples, strict=True) if not result.defects]
    assert pairs
    for result, expected in pairs:
        low, high = result.interval("tension_strength_kn")
        assert low < result.tension_strength_kn < high
        assert result.tension_strength_kn == pytest.approx(expected.tension_strength_kn, rel=0.1)
        assert (result.failure_mode, result.grip_radius_mm) == (expected.failure_mode, 11)
    assert {(result.tension_strength_kn, result.failure_mode) for result in results if result.defects} <= {(None, None)}
    scores = score_strength(model, [replace(one, site=0 * one.site, repeat=0 * one.repeat) for one in sound_examples])
    assert scores.closed_form.relative_error < 0.01
    assert scores.model.relative_error < 0.15
    assert scores.model.failure_mode_accuracy > 0.8


def test_readout_inverts_locator_labels(models, sound_examples):
    layout = read_model_spec(models["scalar"].card)
    readout, inputs = Readout(layout), encode_examples(sound_examples, layout)
    labels = torch.tensor(encode_targets(sound_examples, layout), dtype=torch.float32)
    scale = torch.tensor([[one.joint.rivet.scale] for one in sound_examples])
    strength_kn = torch.tensor([[one.pull_test.tension_strength_kn] for one in sound_examples]) / scale**2
    values = readout.decode_measures(labels, inputs["condition"], inputs["noise"], scale, strength_kn)
    for name, actual in values.items():
        assert actual[:, 0].tolist() == pytest.approx([one.get_fact(name) for one in sound_examples], abs=2e-3), name
    curves = readout.decode_force_curve(labels, inputs["condition"], scale, values["peak_force_kn"]).numpy()
    for (strokes_mm, forces_kn), one in zip(curves, sound_examples, strict=True):
        assert strokes_mm[-1] == pytest.approx(one.get_fact("stroke_mm"), abs=1e-3)
        assert forces_kn[1:] == pytest.approx(one.resample_force_curve_kn(len(forces_kn))[1:], rel=0.05)


def test_doubled_joint_has_double_lengths_and_fourfold_force(models):
    def build_joint(k):
        sheets = spr.Sheet("DC04", 0.6 * k), spr.Sheet("Al5754", 1.2 * k)
        rivet = spr.Rivet(diameter_mm=3.3 * k, length_mm=3.2 * k)
        dimensions = {
            "pip_base_mm": 3 * k,
            "pip_top_mm": 0.6 * k,
            "floor_radius_mm": 0.4 * k,
            "edge_radius_mm": 0.2 * k,
        }
        return spr.Joint(*sheets, rivet, spr.Die(6 * k, 1.1 * k, 0.5 * k, wall_deg=8, **dimensions), clamp_kn=2 * k * k)

    card, network = models["scalar"].card, models["scalar"].model.network
    conditions = np.array([build_condition(build_joint(k), card.inputs) for k in (1, 2)], np.float32)
    small, large = network.run_measures(conditions, np.zeros((2, len(card.noise)), np.float32))["measures"]
    for name, ratio in (("bottom_thickness_mm", 2), ("peak_force_kn", 4)):
        assert large[card.measures.index(name)] / small[card.measures.index(name)] == pytest.approx(ratio, rel=0.06)


def test_joint_set_to_its_peak_force_reaches_same_head_height(model, sound_examples):
    errors_mm = []
    for one in sound_examples:
        by_height = model.predict(one.joint)
        try:
            by_force = model.predict(replace(one.joint, force_kn=by_height.peak_force_kn))
        except spr.OutOfRangeError:  # a tiny model may not have learned that the force rises with the stroke
            continue
        assert by_force.interval("peak_force_kn") == (by_height.peak_force_kn,) * 2
        assert by_force.half_widths["head_height_mm"] > by_height.half_widths["head_height_mm"]
        assert model.replay(by_force.to_json()) == by_force
        errors_mm.append(abs(by_force.geometry.head_height_mm - by_height.geometry.head_height_mm))
    assert len(errors_mm) >= 6 and np.median(errors_mm) < 0.02
    with pytest.raises(spr.OutOfRangeError, match=r"force_kn is 199, .* to [\d.]+ kN .*spr-train simulate"):
        model.predict(replace(sound_examples[0].joint, force_kn=199))


def test_screening_matches_single_predictions(model, sound_examples):
    stacks = [one.joint for one in sound_examples[:4]]
    stacks.append(replace(stacks[0], force_kn=model.predict(stacks[0]).peak_force_kn))
    pairs = [(one.joint.rivet, one.joint.die) for one in sound_examples]
    screening = model.screen(stacks, pairs)
    compared_count = 0
    assert 4 <= screening.in_range.sum() < screening.in_range.size
    for index, in_range in np.ndenumerate(screening.in_range):
        joint = replace(stacks[index[0]], rivet=pairs[index[1]][0], die=pairs[index[1]][1])
        if not in_range:
            with pytest.raises(spr.OutOfRangeError):
                model.check(joint)
            continue
        with suppress(spr.ModelError):  # a tiny model predicts no joint far from its training data
            high_kn = model.predict(joint).interval("peak_force_kn")[1]
            assert screening.high["peak_force_kn"][index] == pytest.approx(high_kn, rel=1e-3)
            compared_count += 1
    assert compared_count >= 4


def test_only_image_model_accepts_outline_far_from_its_fit(models, runs):
    with_outline = [
        one.joint for one in get_split_examples(runs, "train") if one.joint.rivet.outline and not one.joint.die.outline
    ]
    joint = min(
        (joint for joint in with_outline if measure_outline_error(joint.rivet, joint.rivet.scale) > 0.05),
        key=lambda joint: measure_outline_error(joint.rivet, joint.rivet.scale),
    )
    with pytest.raises(spr.OutOfRangeError, match=r"dimensions miss the outline .* 0\.05 mm at most"):
        models["scalar"].check(joint)
    image = models["image"]
    assert image.model.input_domain.find_tools_violation(joint.rivet, joint.die) is None
    layout = read_model_spec(image.card)
    generator = load_best_generator(image.directory.with_name("run-image"))[1]
    example = next(one for one in get_split_examples(runs, "train") if one.joint == joint)
    inputs = encode_examples([example], layout)
    with_picture, without_picture = (
        generator.compute_features(**inputs),
        generator.compute_features(inputs["condition"], inputs["noise"]),
    )
    assert (with_picture - without_picture).abs().max() > 0.05


def test_bare_onnxruntime_loads_both_files_silently_and_gives_stored_measures(model):
    program = """
import json, sys, numpy as np, onnxruntime
card = json.load(open(sys.argv[1] + "/card.json"))
onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
feeds = {name: np.array([card["cases"][0][name]], "f4") for name in ("condition", "noise")}
(measures,) = onnxruntime.InferenceSession(sys.argv[1] + "/measures.onnx").run(["measures"], feeds)
assert np.allclose(measures[0], card["cases"][0]["measures"], rtol=1e-3, atol=1e-3)
"""
    process = subprocess.run([sys.executable, "-c", program, model.directory], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert (
        read_exported_weights(model.directory)[1].keys()
        >= load_best_generator(model.directory.with_name(f"run-{model.card.kind}"))[1].state_dict().keys()
    )


def test_corrupt_measures_network_is_rejected(models, sound_examples, tmp_path):
    copy = shutil.copytree(models["scalar"].directory, tmp_path / "copy")
    (copy / "measures.onnx").write_bytes((copy / "measures.onnx").read_bytes()[:-1])
    joint = sound_examples[0].joint
    with pytest.raises(spr.ModelError, match=r"measures\.onnx is damaged"):
        spr.Predictor(copy).screen([joint], [(joint.rivet, joint.die)])


def test_evaluation_reports_families_at_nominal_conditions(models, runs):
    zero_noise = np.zeros(9)
    nominal = [
        replace(run, examples=tuple(replace(one, site=zero_noise, repeat=zero_noise) for one in run.examples))
        for run in runs
    ]
    figures = evaluate_model(
        models["scalar"], [run for run in nominal if run.examples and run.examples[0].is_sound], False, "train"
    ).scores
    assert figures.families["all, typical tools"]["peak_force_share"] < 0.25
    assert figures.families["all, typical tools"]["joints"] > figures.families["three sheets, typical tools"]["joints"]
    assert "the locator alone" in figures.errors
