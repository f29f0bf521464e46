import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor

from runtime.service.helpers import wait_until

from spr_runtime.service import log


def test_formatter_omits_token():
    token = 'a-token-with-"-and-\\'
    line = log.JsonFormatter(token).format(logging.makeLogRecord({"msg": f"first\nsecond {token}"}))
    assert (json.loads(line)["text"], line.count("\n")) == ("first\nsecond [token]", 0)


def test_handler_drops_and_counts_lines_while_output_is_blocked(monkeypatch):
    monkeypatch.setattr(log, "MAX_QUEUED_LINES", 10)
    read_descriptor, write_descriptor = os.pipe()
    handler = log.BackgroundHandler(write_descriptor)
    handler.setFormatter(log.JsonFormatter(None))
    for _ in range(100):
        handler.handle(logging.makeLogRecord({"msg": "x" * 100_000}))  # each line is larger than the pipe's buffer
    with os.fdopen(read_descriptor) as output, ThreadPoolExecutor() as pool:
        lines = pool.submit(output.readlines)
        wait_until(handler._lines.empty)
        handler.handle(logging.makeLogRecord({"msg": "last"}))
        handler.close()
        os.close(write_descriptor)
        *events, last = map(json.loads, lines.result())
    dropped_count = sum(event.get("line_count", 0) for event in events)
    written_count = sum(event["event"] == "message" for event in events)
    assert (dropped_count + written_count, last["text"]) == (100, "last")
    assert dropped_count >= 80
