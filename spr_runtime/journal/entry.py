"""One stored judgement, and the tags by which it is found."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydantic_core import from_json

METADATA_PREFIX = "metadata."
TagValue = str | int | float
Tag = tuple[str, str]
"""A name and a value."""


@dataclass(frozen=True)
class Entry:
    sequence: int
    """Increases with each judgement, and is never reused."""
    id: str
    recipe: str
    verdict: str
    content: bytes
    """The record as JSON in UTF-8."""

    @cached_property
    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = from_json(self.content)
        return record


def list_tags(recipe: str | None, verdict: str | None, metadata: Mapping[str, Any] | None) -> Iterator[Tag]:
    """Yield the searchable values. A number or a boolean is its JSON text; null, a list or an object has no tag."""
    values = {"recipe": recipe, "verdict": verdict}
    values |= {METADATA_PREFIX + name: value for name, value in (metadata or {}).items()}
    for name, value in values.items():
        if isinstance(value, TagValue):
            yield name, str(value) if isinstance(value, str) else json.dumps(value)


def format_time(time: datetime) -> str:
    """Return `time` in UTC with a fixed width, so that text order is time order. A naive time is local time."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
