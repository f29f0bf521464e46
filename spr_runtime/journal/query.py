"""Searching the journal by recipe, verdict, time and metadata."""

import re
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from spr_runtime.errors import InputError
from spr_runtime.journal.database import ENTRY_COLUMNS
from spr_runtime.journal.entry import Entry, Tag, TagValue, format_time, list_tags

MAX_SEQUENCE = 2**63 - 1
MAX_COUNTED_MATCHES = 20_000


@dataclass(frozen=True, kw_only=True)
class JournalQuery:
    """An entry matches if it meets every condition that is given. A time without a time zone is local time."""

    recipe: str | None = None
    verdict: str | None = None
    since: datetime | None = None
    """Inclusive."""
    before: datetime | None = None
    """Exclusive."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    after_sequence: int | None = None
    """Continue after this entry, in the order of the results."""
    newest_first: bool = False


def parse_time(text: str) -> datetime:
    """Parse an ISO 8601 date or time. Without a time zone it is local time."""
    restored = re.sub(r"(:[\d.]+) (\d\d(:?\d\d)?)$", r"\1+\2", text.strip())  # a URL turns a plus into a space
    try:
        return datetime.fromisoformat(restored).astimezone(UTC)
    except (ValueError, OverflowError, OSError) as error:
        message = f"expected a time such as 2027-01-31, 2027-01-31T06:00 or 2027-01-31T06:00Z, not {text!r:.60}"
        raise InputError(message, "invalid_time", value=text[:60]) from error


def select_entries(connection: sqlite3.Connection, query: JournalQuery, max_count: int | None) -> sqlite3.Cursor:
    """Return a cursor over the matching entries, ordered by sequence."""
    for name, value in query.metadata.items():
        if not isinstance(value, TagValue):
            text = f"metadata can be searched for a string, a number or a boolean, but {name} is {value!r:.60}"
            raise InputError(text, "invalid_metadata_condition", name=name)
    time_range = (format_time(query.since) if query.since else "", format_time(query.before) if query.before else "~")
    sequence_range = _find_sequence_range(connection, query, time_range)
    tags = list(list_tags(query.recipe, query.verdict, query.metadata))
    if len(tags) > 1:  # SQLite has no statistics by value, so it cannot know which tag is the rarest
        tags.sort(key=lambda tag: _count_matches(connection, tag, sequence_range))
    # CROSS JOIN fixes the join order, and the unary plus keeps SQLite from sorting the time index's matches.
    tables = [*(f"tags AS tag_{index}" for index in range(len(tags))), "judgements"]
    joins = "".join(f" CROSS JOIN {table} USING (sequence)" for table in tables[1:])
    conditions = "".join(f" AND tag_{index}.name = ? AND tag_{index}.value = ?" for index in range(len(tags)))
    statement = (
        f"SELECT {ENTRY_COLUMNS} FROM {tables[0]}{joins}"
        f" WHERE sequence BETWEEN ? AND ? AND +judged_at >= ? AND +judged_at < ?{conditions}"
        f" ORDER BY sequence {'DESC' if query.newest_first else 'ASC'} LIMIT ?"
    )
    tag_parameters = [part for tag in tags for part in tag]
    cursor = connection.cursor()
    cursor.row_factory = lambda _, row: Entry(*row)
    return cursor.execute(statement, [*sequence_range, *time_range, *tag_parameters, max_count or -1])


def _find_sequence_range(
    connection: sqlite3.Connection, query: JournalQuery, time_range: tuple[str, str]
) -> tuple[int, int]:
    """Return the lowest and the highest sequence that can match. Times are unordered if the clock was set back."""
    lowest, highest = 0, MAX_SEQUENCE
    if query.since or query.before:
        statement = (
            "SELECT ifnull(min(sequence), 1), ifnull(max(sequence), 0) FROM judgements INDEXED BY judgements_by_time"
            " WHERE judged_at >= ? AND judged_at < ?"
        )
        lowest, highest = connection.execute(statement, time_range).fetchone()
    if query.after_sequence is None:
        return lowest, highest
    if query.newest_first:
        return lowest, min(highest, query.after_sequence - 1)
    return max(lowest, query.after_sequence + 1), highest


def _count_matches(connection: sqlite3.Connection, tag: Tag, sequence_range: tuple[int, int]) -> int:
    matches = "SELECT 1 FROM tags WHERE name = ? AND value = ? AND sequence BETWEEN ? AND ? LIMIT ?"
    row = connection.execute(f"SELECT count(*) FROM ({matches})", [*tag, *sequence_range, MAX_COUNTED_MATCHES])
    return int(row.fetchone()[0])
