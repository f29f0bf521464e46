"""Minimal records, and a clock for the times at which the journal stores them."""

from datetime import UTC, datetime, timedelta
from unittest import mock

from spr_runtime.journal import journal as journal_module

START_TIME = datetime(2027, 1, 4, 6, tzinfo=UTC)


def add_entry(journal, joint_id, recipe="rail", verdict="OK", metadata=None, hour=0):
    record = {"verdict": verdict, "set_joint": {"id": joint_id, "stack_mm": 3.2}, "metadata": metadata or {}}
    with mock.patch.object(journal_module, "datetime") as clock, journal.begin_transaction() as transaction:
        clock.now.return_value = START_TIME + timedelta(hours=hour)
        return transaction.add_record(joint_id, recipe, record)


def list_ids(journal, query=None):
    return [entry.id for entry in journal.find_entries(query)]
