"""Short training runs, searches and exports."""

import shutil
import tomllib
from dataclasses import replace

import onnx
import pytest
import torch

from spr_runtime import InputError, Predictor
from spr_runtime.model.card import compute_probe
from spr_train.corpus.parts import write_part
from spr_train.evaluation.scoring import label_noise
from spr_train.export import writer
from spr_train.export.onnx_file import ExportError, read_exported_weights
from spr_train.training.checkpoint import CHECKPOINT_FILE, load_best_generator, load_checkpoint
from spr_train.training.corpus_loading import INDEX_FILE
from spr_train.training.data import encode_examples
from spr_train.training.finishing import finish_run
from spr_train.training.loop import DivergedError, train_model
from spr_train.training.settings import load_settings

pytestmark = pytest.mark.slow


class KilledError(Exception):
    pass


def build_settings(kind="scalar", **overrides):
    short = {"samples": 96, "validations": 4, "locator_steps": 10, "adversarial_from": 0.25, "consistency_samples": 16}
    return load_settings(kind, "tiny", **short | overrides)


@pytest.fixture(scope="module")
def short_corpus(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    train_runs, validation_runs = (
        [run for run in corpus.runs if run.split == split] for split in ("train", "validation")
    )
    write_part(directory / "part-0.json.xz", train_runs[:8])
    write_part(directory / "part-1.json.xz", validation_runs[:2])
    return directory


@pytest.fixture(scope="module")
def short_run(short_corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    train_model(build_settings(), short_corpus, run, device="cpu")
    return run


@pytest.mark.parametrize(("killed_step", "checkpoint_step"), [(1, 0), (8, 6)])
def test_killed_run_resumes_to_same_weights(short_run, short_corpus, tmp_path, killed_step, checkpoint_step):
    def kill_run(_, step):
        if step == killed_step:
            raise KilledError

    with pytest.raises(KilledError):
        train_model(build_settings(), short_corpus, tmp_path, device="cpu", on_step=kill_run)
    assert load_checkpoint(tmp_path)[0].step == checkpoint_step
    if not checkpoint_step:
        with pytest.raises(InputError, match="has not reached its first validation"):
            writer.export_model(tmp_path, tmp_path / "model")
    train_model(
        build_settings(), short_corpus, tmp_path, device="cpu", on_locator_progress=lambda _: pytest.fail("refitted")
    )
    (progress, tensors), (expected_progress, expected_tensors) = load_checkpoint(tmp_path), load_checkpoint(short_run)
    assert progress == expected_progress
    torch.testing.assert_close(tensors, expected_tensors, rtol=0, atol=0)


@pytest.mark.parametrize(("killed_rate", "resumed_step_count"), [(0.02, 6), (0.01, 10)])
def test_killed_locator_fit_resumes_only_with_same_settings(
    short_run, short_corpus, tmp_path, monkeypatch, killed_rate, resumed_step_count
):
    def kill_run(fraction):
        if fraction == 0.4:
            raise KilledError

    monkeypatch.setattr("spr_train.training.locator_snapshot.SNAPSHOT_INTERVAL_S", 0)
    with pytest.raises(KilledError):
        train_model(
            build_settings(locator_rate=killed_rate), short_corpus, tmp_path, None, "cpu", on_locator_progress=kill_run
        )
    fractions = []
    train_model(build_settings(), short_corpus, tmp_path, device="cpu", on_locator_progress=fractions.append)
    assert len(fractions) == 1 + resumed_step_count
    torch.testing.assert_close(load_checkpoint(tmp_path)[1], load_checkpoint(short_run)[1], rtol=0, atol=0)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in short_run.iterdir()}


def test_resume_rejects_other_settings(short_run, short_corpus):
    with pytest.raises(InputError, match="another learning_rate"):
        train_model(build_settings(learning_rate=0.5), short_corpus, short_run)


def test_run_diverged_at_start_resumes_with_lower_rate(short_run, short_corpus, tmp_path):
    with pytest.raises(DivergedError, match="lower the learning_rate"):
        train_model(build_settings(learning_rate=1e30), short_corpus, tmp_path, device="cpu")
    assert train_model(build_settings(), short_corpus, tmp_path, device="cpu") == load_checkpoint(short_run)[0]


def test_adversarial_loss_reaches_generator(short_run, short_corpus, tmp_path):
    train_model(build_settings(adversarial_weight=0), short_corpus, tmp_path, device="cpu")
    name = "generator/last.weight"
    assert not torch.equal(load_checkpoint(tmp_path)[1][name], load_checkpoint(short_run)[1][name])


def test_training_stops_when_validation_error_plateaus(short_corpus, tmp_path, monkeypatch):
    errors = iter([0.2, 0.1, 0.15, 0.12, 0.01, 0.01])
    monkeypatch.setattr("spr_train.training.loop.compute_validation_error", lambda *_: next(errors))
    progress = train_model(build_settings(validations=6, patience=2, adversarial_weight=0), short_corpus, tmp_path)
    assert (progress.best_step, progress.step) == (4, 8)


def test_truncated_checkpoint_is_rejected(short_run, tmp_path):
    (tmp_path / CHECKPOINT_FILE).write_bytes((short_run / CHECKPOINT_FILE).read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path)


def test_search_keeps_best_trial_and_resumes(short_corpus, tmp_path):
    pytest.importorskip("optuna")
    from spr_train.training.search import run_random_search

    run_random_search(build_settings(), short_corpus, tmp_path, 1, "cpu", lambda _: None)
    modified_ns = (tmp_path / "trial-000" / CHECKPOINT_FILE).stat().st_mtime_ns
    error_mm = run_random_search(build_settings(), short_corpus, tmp_path, 2, "cpu", lambda _: None)
    trials = [load_checkpoint(run)[0] for run in sorted(tmp_path.glob("trial-*"))]
    best = min(trials, key=lambda trial: trial.best_metrics["error_mm"])
    assert (tmp_path / "trial-000" / CHECKPOINT_FILE).stat().st_mtime_ns == modified_ns
    assert trials[0].settings.learning_rate != trials[1].settings.learning_rate
    first, second = (load_best_generator(run)[1].locator.state_dict() for run in tmp_path.glob("trial-*"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert error_mm == best.best_metrics["error_mm"]
    assert tomllib.loads((tmp_path / "best.toml").read_text())["learning_rate"] == best.settings.learning_rate


def test_export_is_reproducible_with_and_without_corpus_index(short_run, tmp_path):
    run = shutil.copytree(short_run, tmp_path / "run")
    first = writer.export_model(run, tmp_path / "model")
    (run / INDEX_FILE).unlink()
    assert writer.export_model(run, tmp_path / "model") == first
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "run"]
    assert b"spr_train" not in (tmp_path / "model" / "model.onnx").read_bytes()
    _, weights = read_exported_weights(tmp_path / "model")
    assert all(torch.equal(weights[name], value) for name, value in load_best_generator(run)[1].named_parameters())


def test_export_rejects_other_corpus(short_run, small_corpus, tmp_path):
    with pytest.raises(InputError, match="is not the one that"):
        writer.export_model(short_run, tmp_path / "model", small_corpus)


def test_export_writes_nothing_if_onnxruntime_disagrees(short_run, tmp_path, monkeypatch):
    convert = writer.convert_to_onnx

    def convert_with_wrong_bias(*arguments):
        model = onnx.load_from_string(convert(*arguments))
        bias = next(tensor for tensor in model.graph.initializer if tensor.name == "generator.last.bias")
        bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 0.1, bias.name))
        return model.SerializeToString()

    monkeypatch.setattr(writer, "convert_to_onnx", convert_with_wrong_bias)
    with pytest.raises(ExportError, match="disagree on logits"):
        writer.export_model(short_run, tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("kind", "million_weights"), [("scalar", 23), ("image", 54)])
def test_paper_preset_trains_and_exports_at_full_size(corpus, scratch_directory, device, kind, million_weights):
    directory, run, model = (scratch_directory / name for name in ("corpus", "run", "model"))
    directory.mkdir()
    validation_run = next(run for run in corpus.runs if run.split == "validation")
    runs = [replace(run, examples=run.examples[:1]) for run in (corpus.runs[0], validation_run)]
    write_part(directory / "part.json.xz", runs)
    step_count = 2 if device.type == "cpu" else 6  # enough to replay a graph
    settings = load_settings(kind, "paper", samples=2 * step_count, batch=2, validations=1, locator_steps=10)
    assert train_model(settings, directory, run, device=device.type).step == step_count
    writer.export_model(run, model)
    assert (model / "model.onnx").stat().st_size / 4e6 == pytest.approx(million_weights, rel=0.05)
    assert Predictor(model, "cpu").card.grid.height == 256


def test_generator_trained_and_resumed_on_device_agrees_with_onnxruntime(corpus, small_corpus, tmp_path, device):
    run = tmp_path / "run"
    settings = build_settings("image", samples=1200, validations=2, locator_steps=150, adversarial_from=0.9)
    assert train_model(settings, small_corpus, run, device=device.type, until_samples=1).step == 75
    curves = train_model(settings, small_corpus, run, device=device.type).curves
    assert curves[1]["cross_entropy"] < curves[0]["cross_entropy"] / 2
    writer.export_model(run, tmp_path / "model")
    example = corpus.train[1]
    generator = finish_run(run).network.generator.to(device)  # with the bias correction that export applies
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        logits, _ = generator(**encode_examples([example], generator.spec, device))
    (result,) = Predictor(tmp_path / "model", "cpu").predict_many([example.joint], label_noise([example.noise]))
    assert compute_probe(result.section.logits) == pytest.approx(
        compute_probe(logits[0].contiguous().cpu().numpy()), abs=0.01
    )
