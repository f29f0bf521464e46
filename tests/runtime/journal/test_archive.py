from datetime import timedelta

import pytest
from runtime.journal.helpers import START_TIME, add_entry, list_ids

import spr_runtime as spr
from spr_runtime.journal import archive

CUTOFF_TIME = START_TIME + timedelta(hours=3)


@pytest.fixture
def entries(journal):
    hours = (0, 1, 5, 2, 3)
    return [add_entry(journal, str(hour), metadata={"gun": "G1"}, hour=hour) for hour in hours]


def test_removal_deletes_exactly_exported_records(journal, entries, tmp_path, monkeypatch):
    def add_late_entry(_):
        add_entry(journal, "after the export", hour=0)

    monkeypatch.setattr(archive, "REMOVAL_BATCH_SIZE", 2)
    monkeypatch.setattr(archive, "_sync_directory", add_late_entry)
    assert archive.export_records(journal, tmp_path / "old.jsonl", CUTOFF_TIME, remove=True) == 3
    assert (tmp_path / "old.jsonl").read_bytes().splitlines() == [entries[index].content for index in (0, 1, 3)]
    assert list_ids(journal) == ["5", "3", "after the export"]
    assert journal._connection.execute("SELECT count(DISTINCT sequence) FROM tags").fetchone() == (3,)


@pytest.mark.parametrize("name", ["earlier.jsonl", "missing/old.jsonl"])
def test_failed_export_removes_nothing(journal, entries, tmp_path, name):
    (tmp_path / "earlier.jsonl").write_text("earlier")
    with pytest.raises(spr.InputError):
        archive.export_records(journal, tmp_path / name, CUTOFF_TIME, remove=True)
    assert list(journal.find_entries()) == entries
    assert (tmp_path / "earlier.jsonl").read_text() == "earlier"
