"""A journal of format 1, which every later release must read and continue. Its joints are simulated.

It was written with the model, calibration and reference of `test_release_2.py`, and has a drift warning.
"""

import lzma
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

import spr_runtime as spr

DIRECTORY = Path(__file__).parent


@pytest.fixture
def journal(tmp_path):
    path = tmp_path / "journal.sqlite"
    path.write_bytes(lzma.decompress((DIRECTORY / "journal-1.sqlite.xz").read_bytes()))
    with spr.Journal(path) as journal:
        yield journal


def test_journal_finds_stored_judgements(journal):
    fault, drifted = journal.find_entries()
    assert (fault.id, fault.verdict, fault.record["metadata"]) == ("fault", "NOT_OK", {"gun": "G2", "body": 4711})
    assert journal.find_entry("Tür-32") == drifted
    assert list(journal.find_entries(spr.JournalQuery(verdict="NOT_OK", metadata={"gun": "G1"}))) == [drifted]
    assert spr.Judgement.from_record(fault.record).reasons == tuple(fault.record["reasons"])


def test_monitor_continues_from_stored_journal(journal, tmp_path):
    with tarfile.open(DIRECTORY / "scalar-and-checkpoint-2.tar.xz") as file:
        file.extractall(tmp_path, filter="data")
    predictor = spr.Predictor(tmp_path / "scalar-2", "cpu", calibration=DIRECTORY / "calibration-2.json")
    record = journal.find_entry("Tür-32").record
    limits = spr.Limits(**record["limits"])
    monitor = spr.Monitor(DIRECTORY / "reference-of-scalar-2.json", limits, predictor, journal=journal)
    joint = spr.SetJoint(**record["set_joint"])
    assert monitor.judge(joint).departure == record["departure"]
    next_judgement = monitor.judge(replace(joint, id="next", force_curve=joint.force_curve + 0.001))
    assert [drift.subject for drift in next_judgement.drift] == ["force_curve"]
    assert [entry.id for entry in journal.find_entries()] == ["fault", "Tür-32", "next"]
