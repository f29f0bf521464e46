"""Files that release 0.2.0 wrote, which every later release must read without loss. All their joints are simulated.

The model is tiny and inaccurate. It was exported from the checkpoint, which was trained on the corpus, and the other
files belong to it. Model and checkpoint share one archive, because they repeat the same weights.
`read-by-release-2.json` holds what that release read from the corpus and computed from the checkpoint.
"""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.calibration.schema import Calibration
from spr_train.corpus.store import read_corpus

DIRECTORY = Path(__file__).parent
CALIBRATION = DIRECTORY / "calibration-2.json"
REFERENCE = DIRECTORY / "reference-of-scalar-2.json"
RECORDS = [json.loads(line) for line in (DIRECTORY / "records-2.jsonl").read_text().splitlines()]
JUDGEMENTS = [json.loads(line) for line in (DIRECTORY / "judgements-1.jsonl").read_text().splitlines()]
EXPECTED = json.loads((DIRECTORY / "read-by-release-2.json").read_text())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The directory that contains `scalar-2` and `checkpoint-2`."""
    directory = tmp_path_factory.mktemp("stored")
    with tarfile.open(DIRECTORY / "scalar-and-checkpoint-2.tar.xz") as file:
        file.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="module")
def calibrated_predictor(archive):
    return spr.Predictor(archive / "scalar-2", "cpu", calibration=CALIBRATION)


def assert_contains(actual, expected, tolerance, path=""):
    """Assert that `actual` has every value of the JSON data `expected`. Its objects may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=tolerance, rel=tolerance), path
    else:
        assert actual == expected, path


def omit_keys(content, *keys):
    return {key: value for key, value in content.items() if key not in keys}


def test_model_card_loads_without_loss(archive):
    stored = json.loads((archive / "scalar-2" / "card.json").read_text())
    loaded = json.loads(spr.Predictor(archive / "scalar-2", "cpu").card.to_json())
    assert_contains(loaded, omit_keys(stored, "format_version", "checksum"), 0)


@pytest.mark.parametrize("record", RECORDS, ids=["nominal", "sampled", "set_to_force", "calibrated", "plant_failure"])
def test_record_replays_to_stored_values(archive, calibrated_predictor, record):
    predictor = calibrated_predictor if record["calibration"] else spr.Predictor(archive / "scalar-2", "cpu")
    replayed = json.loads(predictor.replay(record).to_json())
    assert_contains(replayed, omit_keys(record, "format_version", "versions", "plant_failure"), 2e-4)
    assert bool(replayed["plant_failure"]) == bool(record["plant_failure"])


@pytest.mark.parametrize(("document_type", "path"), [(Calibration, CALIBRATION), (spr.Reference, REFERENCE)])
def test_document_loads_without_loss(document_type, path):
    stored = omit_keys(json.loads(path.read_text()), "format_version", "checksum")
    assert_contains(json.loads(document_type.load(path).to_json()), stored, 0)


@pytest.mark.parametrize("record", JUDGEMENTS, ids=["ok", "fault"])
def test_judgement_replays_to_stored_values(calibrated_predictor, record):
    monitor = spr.Monitor(REFERENCE, spr.Limits(**record["limits"]), calibrated_predictor)
    replayed = json.loads(monitor.replay(record).to_json())
    if record["verdict"] == "OK":  # that release did not limit the button damage by the calibration's cracked coupons
        assert (replayed["verdict"], [finding["code"] for finding in replayed["findings"]]) == (
            "NOT_OK",
            ["crack_risk"],
        )
        expected = omit_keys(record, "verdict", "margin_mm")
    else:
        assert len(replayed["reasons"]) == len(record["reasons"])
        expected = record
    assert_contains(replayed, omit_keys(expected, "format_version", "versions", "reasons", "caveats", "drift"), 2e-3)


def test_corpus_loads_without_loss():
    expected = EXPECTED["corpus"]
    runs = read_corpus(DIRECTORY / "corpus-2")
    assert (len(runs), sum(len(run.examples) for run in runs)) == (expected["runs"], expected["examples"])
    example = next(example for example in runs[0].examples if example.side)
    facts = {name: example.get_fact(name) for name in expected["first_example_with_outlines"]["facts"]}
    actual = {
        "joint": example.joint.as_dict(),
        "facts": {name: None if np.isnan(value) else value for name, value in facts.items()},
        "noise": example.noise,
        "forces_kn": example.forces_kn,
        "outline_sum_mm": example.side.collect_points().sum(),
    }
    assert_contains(actual, expected["first_example_with_outlines"], 1e-6)


@pytest.mark.slow
def test_checkpoint_computes_stored_outputs(archive):
    import torch

    from spr_runtime.model.card import compute_probe
    from spr_train.corpus.examples import Example
    from spr_train.training.checkpoint import load_best_generator
    from spr_train.training.data import encode_examples

    expected = EXPECTED["checkpoint"]
    progress, generator = load_best_generator(archive / "checkpoint-2")
    noise = np.array(expected["noise"])
    example = Example(spr.Joint.from_dict(expected["joint"]), None, noise, np.zeros_like(noise))
    with torch.no_grad():
        logits, located = generator(**encode_examples([example], progress.layout))
    assert compute_probe(logits[0].contiguous().numpy()) == pytest.approx(expected["probe"], abs=2e-3)
    assert located.evidence[0].tolist() == pytest.approx(expected["evidence"], abs=2e-3)


@pytest.mark.slow
def test_checkpoint_resumes_on_stored_corpus(archive, tmp_path):
    from spr_train.training.checkpoint import load_best_generator
    from spr_train.training.loop import train_model

    expected = EXPECTED["checkpoint"]
    run = shutil.copytree(archive / "checkpoint-2", tmp_path / "run")
    progress, _ = load_best_generator(run)
    resumed = train_model(progress.settings, DIRECTORY / "corpus-2", run, device="cpu")
    assert (progress.step, resumed.step) == (expected["step"], expected["final_step"])
    assert resumed.curves[:-1] == progress.curves


def test_calibration_migrates_to_format_3_and_keeps_digest(tmp_path):
    stored = Calibration.load(CALIBRATION)
    assert stored.digest == hashlib.sha256(CALIBRATION.read_text().encode()).hexdigest()
    assert (stored.strengths, any(row.has_ok_result for row in stored.joints)) == ({}, False)
    stored.save(tmp_path / "site.json")
    assert json.loads((tmp_path / "site.json").read_text())["format_version"] == 3
    assert Calibration.load(tmp_path / "site.json").model_dump() == stored.model_dump()
