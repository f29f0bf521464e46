"""The path that every set joint takes through the service, whether it arrives by HTTP or from another source."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from spr_runtime.errors import InputError, SprError
from spr_runtime.journal.entry import Entry
from spr_runtime.journal.errors import JournalError
from spr_runtime.journal.journal import Journal
from spr_runtime.journal.query import JournalQuery
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.monitor import Monitor, Submission
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.service.log import log_event
from spr_runtime.service.telemetry import Telemetry

FULL_BATCH_SIZE = 32


class Station:
    """Judges joints on the event loop. Those that arrive together share one network call and one durable write."""

    def __init__(self, monitor: Monitor, telemetry: Telemetry) -> None:
        assert isinstance(monitor.journal, Journal)
        self.monitor = monitor
        self.journal = monitor.journal
        self.has_journal_failed = False
        """Whether the latest write failed."""
        self.report_event = telemetry.report_event
        self._telemetry = telemetry
        self._pending: list[tuple[Submission, str, asyncio.Future[Entry]]] = []
        telemetry.journal_failed.set_function(lambda: self.has_journal_failed)

    async def judge_joint(self, joint: SetJoint, *, metadata: Mapping[str, Any] | None = None, source: str) -> Entry:
        """Judge `joint` by the plant's limits. Report and raise a `ConflictError` or a `JournalError`."""
        try:
            return await self.submit_joint(Submission(joint, metadata=metadata), source)
        except SprError as error:
            fields = {"source": source, "id": joint.id, "cause": error.reason.text}
            self._telemetry.report_refusal(error.reason.code, fields)
            raise

    def submit_joint(self, submission: Submission, source: str) -> asyncio.Future[Entry]:
        """Return a future that completes when the judgement is on the disk. The caller reports any error."""
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._judge_pending, 1)
        future = loop.create_future()
        self._pending.append((submission, source, future))
        return future

    async def find_latest_entry(self, metadata: Mapping[str, Any]) -> Entry | None:
        """Return the newest entry whose metadata has these values."""
        entries = self.journal.find_entries(JournalQuery(metadata=metadata, newest_first=True), max_count=1)
        return next(iter(await asyncio.to_thread(list, entries)), None)

    def _judge_pending(self, previous_count: int) -> None:
        """While each iteration of the event loop adds joints, wait for the next one, so that they share the batch."""
        if previous_count < len(self._pending) < FULL_BATCH_SIZE:
            asyncio.get_running_loop().call_soon(self._judge_pending, len(self._pending))
            return
        batch, self._pending = self._pending, []
        results = self._judge_batch([submission for submission, _, _ in batch])
        for (_, source, future), result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                if not future.cancelled():
                    future.set_exception(result)
                continue
            entry, judgement = result
            if not future.cancelled():
                future.set_result(entry)
            self._telemetry.report_judgement(entry, judgement, source)

    def _judge_batch(self, submissions: Sequence[Submission]) -> Sequence[tuple[Entry, Judgement | None] | Exception]:
        try:
            with self.journal.begin_transaction() as transaction:
                results = self.monitor.judge_batch(transaction, submissions)
        except JournalError as error:
            self.has_journal_failed = True
            log_event(logging.ERROR, "journal_failed", cause=error.reason.text)
            return [error] * len(submissions)
        except Exception as error:
            if len(submissions) == 1:
                return [error]
            # Nothing was stored. Judge each joint alone, so that only the one at fault fails.
            return [self._judge_batch([submission])[0] for submission in submissions]
        if any(result[1] for result in results if not isinstance(result, InputError)):  # a retry writes nothing
            self.has_journal_failed = False
        return results


Source = Callable[[Station], Awaitable[None]]
"""Passes joints to the station until it is cancelled."""
