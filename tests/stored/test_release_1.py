"""Files that release 0.1.0 wrote, which every later release must read without loss. All their joints are simulated.

The two models are tiny. `read-by-release-1.json` holds what that release itself read from the corpus and computed
from the checkpoint.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import spr_runtime as spr
from spr_runtime.calibration.schema import Calibration
from spr_runtime.model.card import compute_probe
from spr_train.corpus.examples import Example
from spr_train.corpus.parts import write_part
from spr_train.corpus.store import read_corpus
from spr_train.export.writer import export_model
from spr_train.training.checkpoint import load_best_generator
from spr_train.training.data import encode_examples
from spr_train.training.loop import train_model
from spr_train.training.settings import resolve_settings

DIRECTORY = Path(__file__).parent
JOINT = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0))
RECORDS = [json.loads(line) for line in (DIRECTORY / "records-1.jsonl").read_text().splitlines()]
EXPECTED = json.loads((DIRECTORY / "read-by-release-1.json").read_text())


def assert_replays(predictor, record):
    replayed = predictor.replay(record).record()
    for name, value in record["geometry"].items():
        assert replayed["geometry"][name] == pytest.approx(value, abs=1e-4)
        assert replayed["intervals"][name] == pytest.approx(record["intervals"][name], abs=1e-4)
    assert replayed["risks"] == pytest.approx(record["risks"], abs=1e-4)
    assert (replayed["defects"], replayed["seed"]) == (record["defects"], record["seed"])
    assert list(replayed["noise"].values()) == record["noise"]


@pytest.mark.parametrize("record", RECORDS, ids=["nominal", "sampled", "calibrated", "image"])
def test_record_replays_on_archived_model(record):
    calibration = DIRECTORY / "calibration-of-scalar-1.json" if record["calibration"] else None
    assert_replays(spr.Predictor(DIRECTORY / record["model"]["name"], calibration=calibration), record)


def test_record_of_earlier_shipped_model_raises_with_advice():
    record = json.loads((DIRECTORY / "record-1.json").read_text())
    with pytest.raises(
        spr.ModelError, match=rf"{record['model']['sha256']}.*Predictor\(directory\).*archived.*exported/"
    ):
        spr.Predictor().replay(record)


def test_model_rejects_unknown_input_and_has_no_force():
    predictor = spr.Predictor(DIRECTORY / "scalar-1")
    with pytest.raises(spr.OutOfRangeError, match=r"no input for adhesive.*spr-train simulate"):
        predictor.predict(spr.Joint(JOINT.top, JOINT.bottom, adhesive=True))
    result = predictor.predict(JOINT)
    assert (result.peak_force_kn, result.interval("peak_force_kn"), result.force_curve) == (None, None, None)


def test_calibration_loads_and_lowers_interlock():
    path = DIRECTORY / "calibration-1.json"
    stored, loaded = json.loads(path.read_text()), Calibration.load(path)
    assert [joint.measured for joint in loaded.joints] == [joint["measured"] for joint in stored["joints"]]
    assert loaded.site["rivet_friction"] == stored["site"][0]
    assert loaded.offsets["min_thickness_mm"] == stored["offsets"][3]
    uncalibrated, calibrated = (spr.Predictor(calibration=file).predict(JOINT) for file in (None, path))
    assert calibrated.geometry.interlock_mm < uncalibrated.geometry.interlock_mm - 0.05


def test_corpus_loads_and_survives_rewriting(tmp_path):
    released, runs = EXPECTED["corpus"], read_corpus(DIRECTORY / "corpus-1")
    write_part(tmp_path / "part.json.xz", runs)
    for loaded, tolerance in ((runs, 1e-9), (read_corpus(tmp_path), 0.005)):
        assert (len(loaded), sum(len(run.examples) for run in loaded)) == (released["runs"], released["examples"])
        example, expected = loaded[0].examples[1], released["second_example"]
        for name, value in (expected["geometry"] | {"peak_force_kn": expected["peak_force_kn"]}).items():
            assert example.get_fact(name) == pytest.approx(
                np.nan if value is None else value, abs=tolerance, nan_ok=True
            )
        assert example.noise == pytest.approx(expected["noise"])


@pytest.mark.slow
def test_checkpoint_computes_stored_outputs_resumes_and_exports(tmp_path):
    shutil.unpack_archive(DIRECTORY / "checkpoint-1.tar.xz", tmp_path, filter="data")
    released, run = EXPECTED["checkpoint"], tmp_path / "checkpoint-1"
    progress, generator = load_best_generator(run)
    example = Example(spr.Joint.from_dict(released["joint"]), None, np.array(released["noise"]), np.zeros(9))
    with torch.no_grad():
        logits, located = generator(**encode_examples([example], progress.layout))
    assert compute_probe(logits[0].contiguous().numpy()) == pytest.approx(released["probe"], abs=2e-3)
    assert located.evidence[0].tolist() == pytest.approx(released["evidence"], abs=2e-3)

    resumed = train_model(progress.settings, DIRECTORY / "corpus-1", run, device="cpu")
    assert (progress.step, resumed.step, resumed.curves[0]) == (
        released["step"],
        2 * released["step"],
        progress.curves[0],
    )
    assert export_model(run, tmp_path / "model").defects == ["not_pierced", "no_interlock", "breakthrough"]


@pytest.mark.slow
def test_model_can_be_tuned(tmp_path):
    (tmp_path / "brief.toml").write_text("samples = 32\nvalidations = 1\nlocator_steps = 0\nlearning_rate = 1e-9")
    base = shutil.copytree(DIRECTORY / "scalar-1", tmp_path / "base")
    train_model(
        resolve_settings(None, None, tmp_path / "brief.toml", base),
        DIRECTORY / "corpus-1",
        tmp_path / "run",
        base,
        "cpu",
    )
    with pytest.raises(spr.InputError, match="the model that this run started from"):
        export_model(tmp_path / "run", base)
    export_model(tmp_path / "run", tmp_path / "model")
    before, after = (spr.Predictor(model).predict(JOINT).geometry for model in (base, tmp_path / "model"))
    assert after.min_thickness_mm == pytest.approx(before.min_thickness_mm, abs=0.03)
