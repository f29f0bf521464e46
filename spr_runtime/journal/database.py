"""The journal's file format, and connections to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spr_runtime.errors import InputError
from spr_runtime.journal.errors import JournalError
from spr_runtime.storage import read_format_version

FORMAT = "spr-journal"
FORMAT_VERSION = 1  # stored as user_version
APPLICATION_ID = int.from_bytes(b"SPRJ")
LOCK_TIMEOUT_SECONDS = 2
CHECKPOINT_PAGE_COUNT = 8000  # a checkpoint delays its commit; the default of 1000 makes that every 20th under load
MAX_IDLE_WAL_BYTES = 64_000_000
SCHEMA = (
    """CREATE TABLE judgements (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        judged_at TEXT NOT NULL,
        recipe TEXT NOT NULL,
        verdict TEXT NOT NULL,
        record TEXT NOT NULL
    )""",
    "CREATE INDEX judgements_by_time ON judgements (judged_at)",
    "CREATE TABLE tags (name TEXT, value TEXT, sequence INTEGER, PRIMARY KEY (name, value, sequence)) WITHOUT ROWID",
    "CREATE TABLE states (key TEXT PRIMARY KEY, state BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
ENTRY_COLUMNS = "sequence, id, recipe, verdict, CAST(record AS BLOB)"
"""The fields of `Entry`."""


@contextmanager
def translate_database_errors(path: Path, action: str) -> Iterator[None]:
    """Raise an error of SQLite as a `JournalError`. `action` is a verb, such as "write"."""
    try:
        yield
    except sqlite3.Error as error:
        raise build_journal_error(path, action, str(error)) from error


def build_journal_error(path: Path, action: str, cause: str) -> JournalError:
    return JournalError(f"cannot {action} the journal {path}: {cause}", "journal_failed", path=str(path), cause=cause)


def connect(path: Path) -> sqlite3.Connection:
    """Open the file, in autocommit mode. Each commit waits until the disk has the data."""
    connection = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, autocommit=True, check_same_thread=False)
    try:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync does not flush the disk's cache
        connection.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGE_COUNT}")
        connection.execute(f"PRAGMA journal_size_limit = {MAX_IDLE_WAL_BYTES}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def prepare_file(connection: sqlite3.Connection, path: Path) -> None:
    """Create the tables in an empty file. Raise `InputError` for any other file that is not a journal, unchanged."""
    if _is_empty(connection):
        connection.execute("BEGIN IMMEDIATE")
        if _is_empty(connection):  # another process may have created the tables first
            for statement in SCHEMA:
                connection.execute(statement)
        connection.execute("COMMIT")
    application_id, version = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    header = {"format": FORMAT if application_id == APPLICATION_ID else None, "format_version": version}
    read_format_version(header, FORMAT, FORMAT_VERSION, str(path), InputError)
    connection.execute("PRAGMA journal_mode = WAL")  # readers do not block the writer, and a commit needs one fsync


def _is_empty(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_schema").fetchone() is None
