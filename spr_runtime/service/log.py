"""The service's log: one JSON object on each line of standard error."""

import json
import logging
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from spr_runtime.journal.entry import format_time

MAX_QUEUED_LINES = 20_000
FLUSH_INTERVAL_SECONDS = 0.05
CLOSE_TIMEOUT_SECONDS = 2
STANDARD_ERROR = 2
LOGGER = logging.getLogger("spr_runtime.service")


def log_event(level: int, event: str, **fields: Any) -> None:
    LOGGER.log(level, event, extra={"event_fields": fields})


class JsonFormatter(logging.Formatter):
    def __init__(self, token: str | None) -> None:
        super().__init__()
        self._escaped_token = token and json.dumps(token)[1:-1]

    def format(self, record: logging.LogRecord) -> str:
        content = {"time": format_time(datetime.fromtimestamp(record.created, UTC)), "level": record.levelname.lower()}
        if (fields := getattr(record, "event_fields", None)) is None:
            content |= {"event": "message", "logger": record.name, "text": record.getMessage().strip()}
        else:
            content |= {"event": record.msg, **fields}
        if record.exc_info:
            content["traceback"] = self.formatException(record.exc_info)
        line = json.dumps(content, default=str)
        # No header is logged, but a client can put the token into a path or a field by mistake.
        return line.replace(self._escaped_token, "[token]") if self._escaped_token else line


class BackgroundHandler(logging.Handler):
    """Writes on a thread, so that a full pipe or a paused console cannot delay a verdict. Drops lines on overflow."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.Queue[str] = queue.Queue(MAX_QUEUED_LINES)
        self._dropped_count = 0
        self._is_closing = False
        self._writer = threading.Thread(target=self._write_lines, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._dropped_count:
                fields = {"line_count": self._dropped_count}
                note = {"msg": "log_overflow", "levelname": "WARNING", "event_fields": fields}
                self._lines.put_nowait(self.format(logging.makeLogRecord(note)))
                self._dropped_count = 0
            self._lines.put_nowait(self.format(record))
        except queue.Full:
            self._dropped_count += 1

    def close(self) -> None:
        self._is_closing = True
        self._writer.join(CLOSE_TIMEOUT_SECONDS)
        super().close()

    def _write_lines(self) -> None:
        while not (self._is_closing and self._lines.empty()):
            time.sleep(FLUSH_INTERVAL_SECONDS)  # waking for each line would take the GIL from the event loop
            content = "".join(f"{self._lines.get()}\n" for _ in range(self._lines.qsize())).encode()
            with suppress(OSError):  # sys.stderr is avoided: a thread that is blocked on its lock aborts the exit
                while content:
                    content = content[os.write(self._descriptor, content) :]


@contextmanager
def log_to_standard_error(token: str | None) -> Iterator[None]:
    """Write the service's events, and the warnings of all other loggers."""
    handler = BackgroundHandler(STANDARD_ERROR)
    handler.setFormatter(JsonFormatter(token))
    LOGGER.setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        handler.close()
