"""Training on your own sections, as in docs/training.md: import, train from scratch, export and evaluate."""

import json
import shutil
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import spr_runtime as spr
from spr_runtime.output.formatting import format_basis
from spr_train.corpus.design import build_paper_joints
from spr_train.corpus.examples import Example
from spr_train.corpus.importing import COLUMNS, import_sections
from spr_train.corpus.splitting import NO_HOLD_OUT
from spr_train.evaluation.accuracy import compute_accuracy
from spr_train.export.writer import export_model
from spr_train.networks.generators import build_generator
from spr_train.training.corpus_loading import load_corpus
from spr_train.training.cross_validation import build_folds
from spr_train.training.data import encode_examples
from spr_train.training.initialization import create_progress
from spr_train.training.loop import train_model
from spr_train.training.section_domain import derive_section_domain
from spr_train.training.settings import load_settings
from spr_train.training.trials import remove_yield_strengths
from spr_train.workers import WorkerPool

EXAMPLES = Path(__file__).parents[3] / "examples" / "sections"
JOINTS = list(chain(*build_paper_joints()))


def build_example(joint):
    return Example(joint, None, np.zeros(9), np.zeros(9))


def import_table(table, directory, hold_out):
    rows = spr.read_joints(table, understood=COLUMNS)
    return import_sections(rows, directory, spr.Predictor("scalar", "cpu"), pixel_mm=0.01, hold_out=hold_out)


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    """The examples without their metadata, which makes them read as a lab's measured sections."""
    directory = tmp_path_factory.mktemp("sections")
    for path in EXAMPLES.glob("*.png"):
        Image.fromarray(np.array(Image.open(path))).save(directory / path.name)
    _, errors = import_table(shutil.copy(EXAMPLES / "sections.csv", directory), directory / "corpus", ["SPFC590DP"])
    assert errors == []
    return directory / "corpus"


@pytest.fixture(scope="module")
def predictor(corpus_directory):
    run = corpus_directory.with_name("run")
    settings = load_settings("scalar", "sections", samples=1800, locator_steps=120, validations=1)
    train_model(settings, corpus_directory, run, device="cpu")
    export_model(run, run.with_name("model"))
    return spr.Predictor(run.with_name("model"), "cpu")


def test_example_sections_are_marked_as_simulated():
    paths = sorted(EXAMPLES.glob("simulated-*.png"))
    assert len(paths) == 36
    assert {json.loads(Image.open(path).info["spr"])["origin"] for path in paths} == {"simulated"}


def test_accuracy_is_one_minus_the_relative_error():
    accuracy = compute_accuracy(np.array([[0.9, 2.0, 0.0], [1.3, 2.0, 0.5]]), np.array([[1.0, 2.0, 0.5]] * 2))
    assert list(accuracy.values()) == pytest.approx([80, 100, 50, 230 / 3])


def test_domain_adds_margins_and_ignores_inputs_that_only_scatter():
    domain = derive_section_domain(
        {
            "head_height_mm": (-0.04, -0.01),
            "top_thickness_mm": (1.18, 1.23),
            "bottom_thickness_mm": (2.0, 3.0),
            "top_yield_ratio": (0.6, 0.62),
            "rivet_length_mm": (5.0, 6.0),
        }
    )
    assert domain.ignored_inputs == ("head_height_mm", "top_thickness_mm", "top_yield_ratio")
    assert list(domain.ranges.values()) == [(-0.14, 0.09), (1.13, 1.28), (1.89, 3.11), (0.001, 1.0), (5.0, 6.0)]


def test_folds_hold_out_each_material_or_else_each_stack():
    assert sorted(fold.sum() for fold in build_folds(list(map(build_example, JOINTS)))) == [3] * 4 + [4] * 3
    gauges = [replace(JOINTS[0], top=spr.Sheet("SPRC440", thickness_mm)) for thickness_mm in (0.8, 1.0, 1.2, 1.5)]
    folds = np.array(build_folds(list(map(build_example, gauges))))
    assert (folds.sum(axis=0).tolist(), folds.sum(axis=1).tolist()) == ([1] * 4, [1] * 4)


def test_preset_sections_rejects_a_simulated_corpus(corpus, small_corpus):
    with pytest.raises(spr.InputError, match="on imported sections"):
        create_progress(load_settings("scalar", "sections"), small_corpus, corpus, None, None)


@pytest.mark.slow
def test_hold_out_imports_joints_outside_the_shipped_ranges(tmp_path):
    header, *lines = (EXAMPLES / "sections.csv").read_text().splitlines()
    lines = [f"{EXAMPLES}/{line}" for line in lines[:15:3]]
    (tmp_path / "table.csv").write_text("\n".join([header, *lines[:4], lines[4].replace("9.0x1.8", "14.0x1.8")]))
    _, errors = import_table(tmp_path / "table.csv", tmp_path / "tuning", [])
    assert [error.code for error in errors] == ["out_of_range"]
    runs, errors = import_table(tmp_path / "table.csv", tmp_path / "scratch", [NO_HOLD_OUT])
    head_tops_mm = [max(ring[:, 1].max() for ring in run.examples[0].side.rivet) for run in runs]
    assert (errors, head_tops_mm) == ([], pytest.approx([JOINTS[0].stack_mm] * 5, abs=0.15))


@pytest.mark.slow
def test_standard_preset_rejects_measured_sections(corpus_directory, run_cli, tmp_path):
    status, _, stderr = run_cli("train", "--corpus", corpus_directory, "--out", tmp_path)
    assert (status, "--preset sections" in stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scalar", "image"])
def test_generator_depends_only_on_the_three_properties_of_a_material(corpus_directory, kind):
    settings = load_settings(kind, "sections")
    corpus = load_corpus(corpus_directory, WorkerPool(), cross_validate=True)
    progress = create_progress(settings, corpus_directory, corpus, None, None)
    generator = build_generator(settings.sizes, progress.layout, progress.ranges)
    for parameter in generator.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    examples = list(map(build_example, (JOINTS[0], remove_yield_strengths(JOINTS[0]), JOINTS[-1])))
    with torch.no_grad():
        (logits, without_yield, other_stack), _ = generator(**encode_examples(examples, progress.layout))
    assert (logits - without_yield).abs().max() < 1e-3 * (logits - other_stack).abs().max()


@pytest.mark.slow
def test_model_says_that_it_was_trained_on_measured_sections(predictor):
    assert predictor.card.trained_on == "27 measured joints (imported) of 9 recipes"
    assert predictor.predict(JOINTS[0]).record()["basis"] == "measured sections"
    assert "simulat" not in format_basis(predictor.provenance)


@pytest.mark.slow
def test_model_accepts_its_recipes_and_three_properties_but_no_other_tools(predictor):
    assert [result.defects for result in predictor.predict_many(JOINTS)] == [()] * 12
    new_steel = spr.read_materials(EXAMPLES / "materials.csv")["New-steel"]
    result = predictor.predict(replace(JOINTS[0], top=spr.Sheet(new_steel, 1.22), head_height_mm=0.03))
    assert 0.02 < result.half_widths["interlock_mm"] < 0.2
    low_mm, high_mm = result.interval("head_height_mm")
    assert low_mm < predictor.card.ranges["head_height_mm"][0] < predictor.card.ranges["head_height_mm"][1] < high_mm
    for changes in ({"die": "10x1.8"}, {"top": spr.Sheet("SPRC440", 1.5)}, {"head_height_mm": 0.3}):
        with pytest.raises(spr.OutOfRangeError):
            predictor.predict(replace(JOINTS[0], **changes))


@pytest.mark.slow
def test_evaluate_scores_the_held_out_material_and_draws_it(predictor, corpus_directory, run_cli, tmp_path):
    arguments = ("evaluate", "--model", predictor.directory, "--corpus", corpus_directory, "--no-baselines")
    status, stdout, _ = run_cli(*arguments, "--picture", tmp_path / "draws.png", "--report", tmp_path / "page.html")
    assert (status, stdout.count("SPFC590DP:1.2 on"), "trained on 27 measured joints" in stdout) == (0, 3, True)
    assert Image.open(tmp_path / "draws.png").width > 1000
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (page.count("Measured section"), page.count("Predicted, draw")) == (3, 9)
    table = json.loads(run_cli(*arguments, "--json")[1])["accuracy"]
    assert table["accuracy_percent"]["mean"] > table["nearest_stack_percent"]["mean"] > 80
