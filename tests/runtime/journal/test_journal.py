import os
import sqlite3
from contextlib import closing
from functools import reduce

import pytest
from runtime.journal.helpers import add_entry, list_ids

import spr_runtime as spr
from spr_runtime.journal import database


def test_entry_and_state_survive_reopening(journal):
    entry = add_entry(journal, "Tür/1'", metadata={"gun": "G1", "axes": [1.5, None]})
    with journal.begin_transaction() as transaction:
        transaction.save_state("rail", b"first")
        transaction.save_state("rail", b"second")
    journal.close()
    with spr.Journal(journal.path) as reopened, reopened.begin_transaction() as transaction:
        assert reopened.find_entry("Tür/1'") == entry
        assert reopened.find_entry("Tür") is None
        assert (transaction.load_state("rail"), transaction.load_state("door")) == (b"second", None)
    assert entry.record["judged_at"] == "2027-01-04T06:00:00.000000Z"
    assert entry.record["metadata"] == {"gun": "G1", "axes": [1.5, None]}


def test_commit_waits_for_disk(journal):
    assert journal._connection.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL


def test_retry_needs_equal_readings(journal):
    entry = add_entry(journal, "a")
    with journal.begin_transaction() as transaction:
        assert transaction.find_retry("b", dict) is None
        retry = transaction.find_retry("a", lambda: {"id": "a", "stack_mm": 3.2, "field_of_later_release": None})
        assert retry == entry
        for readings in ({"id": "a", "stack_mm": 3.21}, {"id": "a"}):
            with pytest.raises(spr.ConflictError, match="other values of stack_mm"):
                transaction.find_retry("a", readings.copy)


def test_failed_transaction_stores_nothing(journal):
    with pytest.raises(ZeroDivisionError), journal.begin_transaction() as transaction:
        transaction.add_record("a", "rail", {"verdict": "OK"})
        transaction.save_state("rail", b"state")
        raise ZeroDivisionError
    with journal.begin_transaction() as transaction:
        assert (transaction.load_state("rail"), list_ids(journal)) == (None, [])


def test_full_disk_raises_until_space_is_available(journal):
    journal._connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the current size
    with pytest.raises(spr.JournalError, match="disk is full"):
        add_entry(journal, "a", metadata={"note": "x" * 10_000})
    journal._connection.execute("PRAGMA max_page_count = 1000")
    add_entry(journal, "b", metadata={"note": "x" * 10_000})
    assert list_ids(journal) == ["b"]


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot delete an open file")
@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_deleted_file_raises(journal, suffix):
    journal.path.with_name(journal.path.name + suffix).unlink()
    with pytest.raises(spr.JournalError, match="deleted"):
        add_entry(journal, "a")


@pytest.mark.parametrize(
    ("joint_id", "metadata", "code"),
    [
        ("\ud800", {}, "record_not_serializable"),
        ("a", {"gun": "\ud800"}, "record_not_serializable"),
        ("a", {"gun": reduce(lambda inner, _: [inner], range(220), [])}, "record_not_serializable"),
        ("a", {"note": "x" * 20_000}, "metadata_too_large"),
    ],
    ids=["id", "surrogate", "depth", "size"],
)
def test_unstorable_record_is_invalid_input(journal, joint_id, metadata, code):
    with pytest.raises(spr.InputError) as error_info:
        add_entry(journal, joint_id, metadata=metadata)
    assert (error_info.value.reason.code, list_ids(journal)) == (code, [])


@pytest.mark.parametrize(
    ("statements", "code"),
    [
        (["CREATE TABLE parts (name)"], "wrong_format"),
        ([*database.SCHEMA, f"PRAGMA user_version = {database.FORMAT_VERSION + 1}"], "newer_format_version"),
        (None, "journal_not_opened"),
    ],
)
def test_other_file_is_refused_unchanged(tmp_path, statements, code):
    path = tmp_path / "other"
    if statements:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(";".join(statements))
    else:
        path.write_text("id,joint\n" * 100)
    content = path.read_bytes()
    with pytest.raises(spr.InputError) as error_info:
        spr.Journal(path)
    assert (error_info.value.reason.code, path.read_bytes()) == (code, content)
