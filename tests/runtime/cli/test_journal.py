import json

import pytest
from runtime.journal.helpers import add_entry, list_ids

import spr_runtime as spr


@pytest.fixture
def journal(tmp_path):
    with spr.Journal(tmp_path / "line.sqlite") as journal:
        add_entry(journal, "old")
        add_entry(journal, "new", hour=48)
        yield journal


@pytest.mark.parametrize(
    ("options", "exported_ids", "remaining_ids"),
    [("", ["old", "new"], ["old", "new"]), ("--before 2027-01-05T06:00Z --remove", ["old"], ["new"])],
)
def test_journal_exports_while_file_is_open(command, journal, tmp_path, options, exported_ids, remaining_ids):
    result = command(f"journal line.sqlite --out old.jsonl {options}")
    assert (result.status, result.out.split()[-1]) == (0, str(len(exported_ids)))
    assert [json.loads(line)["id"] for line in (tmp_path / "old.jsonl").read_text().splitlines()] == exported_ids
    assert list_ids(journal) == remaining_ids


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.sqlite --out old.jsonl", "no such file"),
        ("line.sqlite --out old.jsonl --remove", "needs --before"),
        ("line.sqlite --out old.jsonl --remove --before 5.1.2027", "expected a time"),
        ("line.sqlite --out line.sqlite", "overwrite an input"),
    ],
)
def test_journal_rejects_invalid_arguments(command, journal, arguments, message):
    result = command(f"journal {arguments}")
    assert (result.status, list_ids(journal)) == (2, ["old", "new"])
    assert message in result.err
