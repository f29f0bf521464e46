"""Exporting old records from a journal, and removing them."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from spr_runtime.errors import InputError
from spr_runtime.journal.journal import Journal
from spr_runtime.journal.query import JournalQuery
from spr_runtime.storage import write_atomically

REMOVAL_BATCH_SIZE = 200


def export_records(journal: Journal, path: Path, before: datetime | None = None, remove: bool = False) -> int:
    """Write the records from before a time to a new file, one on each line, and return their count.

    With `remove`, delete them from the journal once that file is on the disk.
    """
    if os.path.lexists(path):  # it may be the only copy of records that were removed earlier
        raise InputError(f"{path} already exists; give a new name", "export_exists", path=str(path))
    record_count = last_sequence = 0

    def generate_lines() -> Iterator[bytes]:
        nonlocal record_count, last_sequence
        for entry in journal.find_entries(JournalQuery(before=before)):
            record_count, last_sequence = record_count + 1, entry.sequence
            yield entry.content + b"\n"

    write_atomically(path, generate_lines())
    if remove:
        _sync_directory(path.parent)
        _remove_entries(journal, JournalQuery(before=before, after_sequence=last_sequence + 1, newest_first=True))
    return record_count


def _remove_entries(journal: Journal, query: JournalQuery) -> None:
    """Use short transactions, and leave the write lock free half of the time, so that a running service continues."""
    while entries := list(journal.find_entries(query, REMOVAL_BATCH_SIZE)):
        start = time.monotonic()
        with journal.begin_transaction() as transaction:
            transaction.remove_entries(entries)
        time.sleep(time.monotonic() - start)
        query = replace(query, after_sequence=entries[-1].sequence)


def _sync_directory(directory: Path) -> None:
    """Make the name of a new file durable. Windows cannot open a directory."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
