"""Reading and writing a journal."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json, to_json

from spr_runtime.errors import InputError
from spr_runtime.journal import database
from spr_runtime.journal.entry import Entry, format_time, list_tags
from spr_runtime.journal.errors import ConflictError
from spr_runtime.journal.query import JournalQuery, select_entries
from spr_runtime.storage import StrPath, escape_surrogates

MAX_METADATA_BYTES = 16_384
_SELECT_BY_ID = f"SELECT {database.ENTRY_COLUMNS} FROM judgements WHERE id = ?"


class Journal:
    """The judgements of a line, in the SQLite file `path`, which is created if it does not exist.

    Threads may share a journal, and processes on one machine may share its file.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(os.path.realpath(path))
        self._lock = threading.RLock()
        try:
            self._connection = database.connect(self.path)
            self._close_connection = weakref.finalize(self, self._connection.close)
            database.prepare_file(self._connection, self.path)
            self._connection.execute("SELECT 1 FROM states").fetchall()  # the first read creates the write-ahead log
        except sqlite3.Error as error:
            text = f"cannot open the journal {path}: {error}"
            raise InputError(text, "journal_not_opened", path=str(path), cause=str(error)) from error
        self._file_ids = self._get_file_ids()

    def close(self) -> None:
        with self._lock:
            self._close_connection()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def find_entry(self, joint_id: str) -> Entry | None:
        with self._open_reader() as reader:
            row = reader.execute(_SELECT_BY_ID, [joint_id]).fetchone()
        return Entry(*row) if row else None

    def find_entries(
        self, query: JournalQuery | None = None, max_count: int | None = None
    ) -> Generator[Entry, None, None]:
        """Yield the entries that match `query`, from a snapshot. Writers are not blocked."""
        with self._open_reader() as reader:
            yield from select_entries(reader, query or JournalQuery(), max_count)

    @contextmanager
    def begin_transaction(self) -> Iterator["Transaction"]:
        """When the block ends, all its writes are on the disk. If it raises, none is."""
        with self._lock, database.translate_database_errors(self.path, "write"):
            self.require_same_files()
            try:
                self._connection.execute("BEGIN IMMEDIATE")
                yield Transaction(self._connection)
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def require_writable(self) -> None:
        """Raise `JournalError` unless a write succeeds. SQLite opens a write-protected file without an error."""
        with self.begin_transaction():
            self._connection.execute(f"PRAGMA application_id = {database.APPLICATION_ID}")

    @contextmanager
    def _open_reader(self) -> Iterator[sqlite3.Connection]:
        self.require_same_files()
        with database.translate_database_errors(self.path, "read"), closing(database.connect(self.path)) as reader:
            yield reader

    def _get_file_ids(self) -> list[int | None]:
        return [_get_file_id(f"{self.path}{suffix}") for suffix in ("", "-wal")]

    def require_same_files(self) -> None:
        """On POSIX, a write to a deleted file succeeds, and its data is lost when the process ends."""
        if self._get_file_ids() != self._file_ids:
            raise database.build_journal_error(self.path, "use", "it was moved, replaced or deleted while it was open")


class Transaction:
    """The operations within `Journal.begin_transaction`. Its reads include its own writes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def find_retry(self, joint_id: str, get_readings: Callable[[], Mapping[str, Any]]) -> Entry | None:
        """Return the entry of `joint_id`, if any. Raise `ConflictError` unless its `set_joint` has those readings."""
        row = self._connection.execute(_SELECT_BY_ID, [escape_surrogates(joint_id)]).fetchone()
        if row is None:
            return None
        entry = Entry(*row)
        stored, judged_at, readings = entry.record["set_joint"], entry.record["judged_at"], get_readings()
        if names := [name for name in {**stored, **readings} if stored.get(name) != readings.get(name)]:
            text = f"the id {joint_id!r} was judged at {judged_at} with other values of {', '.join(names)}"
            raise ConflictError(text, "id_conflict", id=joint_id, judged_at=judged_at, fields=names)
        return entry

    def add_record(self, joint_id: str, recipe: str, record: Mapping[str, Any]) -> Entry:
        """Store the `record` of a judgement, with the additional keys `id` and `judged_at`."""
        judged_at = format_time(datetime.now(UTC))
        verdict = record["verdict"]
        content = _serialize_record({"id": joint_id, "judged_at": judged_at, **record})
        statement = "INSERT INTO judgements VALUES (NULL, ?, ?, ?, ?, CAST(? AS TEXT))"
        sequence = self._connection.execute(statement, [joint_id, judged_at, recipe, verdict, content]).lastrowid or 0
        tags = [(*tag, sequence) for tag in list_tags(recipe, verdict, record.get("metadata"))]
        self._connection.executemany("INSERT INTO tags VALUES (?, ?, ?)", tags)
        return Entry(sequence, joint_id, recipe, verdict, content)

    def remove_entries(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._connection.execute("DELETE FROM judgements WHERE sequence = ?", [entry.sequence])
            tags = list_tags(entry.recipe, entry.verdict, entry.record.get("metadata"))
            statement = "DELETE FROM tags WHERE name = ? AND value = ? AND sequence = ?"
            self._connection.executemany(statement, [(*tag, entry.sequence) for tag in tags])

    def load_state(self, key: str) -> bytes | None:
        row = self._connection.execute("SELECT state FROM states WHERE key = ?", [key]).fetchone()
        return bytes(row[0]) if row else None

    def save_state(self, key: str, state: bytes) -> None:
        statement = "INSERT INTO states VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET state = excluded.state"
        self._connection.execute(statement, [key, state])


def _serialize_record(record: Mapping[str, Any]) -> bytes:
    try:
        metadata = to_json([record.get("metadata")])  # at its depth in the record
        from_json(metadata)  # the parser accepts fewer levels of nesting than the serializer
        content = to_json(record, inf_nan_mode="null")
    except ValueError as error:
        text = f"the joint's id, recipe or metadata has invalid Unicode or is nested too deeply: {error}"
        raise InputError(text, "record_not_serializable") from error
    if len(metadata) > MAX_METADATA_BYTES:
        text = f"metadata is too large: the limit is {MAX_METADATA_BYTES:,} bytes of JSON"
        raise InputError(text, "metadata_too_large", max_bytes=MAX_METADATA_BYTES)
    return content


def _get_file_id(path: str) -> int | None:
    try:
        return Path(path).stat().st_ino
    except OSError:
        return None
