"""The loop that connects to a controller, passes its results to the station and writes the verdicts."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

from asyncua import Client

from spr_runtime.errors import InputError, Reason, SprError
from spr_runtime.limits import Verdict
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.opcua.client import ClientFactory
from spr_runtime.opcua.config import SourceConfig
from spr_runtime.opcua.outputs import Evaluation, VerdictWriter, parse_node_ids
from spr_runtime.opcua.results import ResultHeader, read_header, read_metadata, read_recipe_id, read_set_joint
from spr_runtime.opcua.sequence import SequenceTracker
from spr_runtime.opcua.subscription import Notification, subscribe_to_results

SOURCE_NAME = "opcua"
MIN_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 5.0
CLEANUP_TIMEOUT_SECONDS = 1.0
EVALUATIONS = {
    Verdict.OK: Evaluation.OK,
    Verdict.NOT_OK: Evaluation.NotOK,
    Verdict.NOT_DECIDABLE: Evaluation.NotDecidable,
}


class StoredJudgement(Protocol):
    @property
    def record(self) -> Mapping[str, Any]: ...


class Station(Protocol):
    """Judges joints, stores the judgements and logs events."""

    async def judge_joint(self, joint: SetJoint, *, metadata: dict[str, Any], source: str) -> StoredJudgement:
        """Return the judgement once it is stored. Otherwise report an `SprError` and raise it."""

    async def find_latest_entry(self, metadata: dict[str, Any], /) -> StoredJudgement | None:
        """Return the newest judgement whose metadata has these values."""

    def report_event(self, event: str, /, **values: Any) -> None: ...


class OpcUaSource:
    """The constructor raises `InputError` for an invalid URL, NodeId or credential file. It does not connect."""

    def __init__(self, url: str, config: SourceConfig) -> None:
        self._config = config
        self._node_ids = parse_node_ids(config.outputs) if config.outputs else {}
        self._clients = ClientFactory(url, config)

    async def run(self, station: Station) -> None:
        """Process results until cancelled, and reconnect after any failure."""
        # asyncua logs a traceback for each step that fails on a lost connection. The events below report the cause.
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        handler = ResultHandler(station, self._config, self._clients.url)
        await handler.load_sequence_number()
        retry_seconds = MIN_RETRY_SECONDS
        while True:
            client = self._clients.create_client()
            writer = VerdictWriter(client, self._node_ids, handler.report_fault)
            try:
                await client.connect()
                await writer.clear_outputs()
                notifications = await subscribe_to_results(client)
                handler.report_connection()
                async for notification in notifications:
                    await handler.handle_notification(notification, writer)
                    retry_seconds = MIN_RETRY_SECONDS
            except Exception as error:  # asyncua raises many unrelated types, and none may stop the station
                cause = str(error) or type(error).__name__
                handler.report_fault(Reason("opcua_disconnected", f"no connection to {self._clients.url}: {cause}"))
            finally:
                await _close_connection(client, writer)
            if (task := asyncio.current_task()) and task.cancelling():  # asyncua suppresses it while it disconnects
                raise asyncio.CancelledError
            await asyncio.sleep(retry_seconds)
            retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)


async def _close_connection(client: Client, writer: VerdictWriter) -> None:
    """Clear the outputs if the session still works, because no later joint is judged."""
    if client.session_id is not None:
        with suppress(TimeoutError):
            await asyncio.wait_for(writer.clear_outputs(), CLEANUP_TIMEOUT_SECONDS)
    with suppress(TimeoutError):
        await asyncio.wait_for(client.disconnect(), CLEANUP_TIMEOUT_SECONDS)
    client.disconnect_socket()


class ResultHandler:
    """Judges results in order of arrival. Its state outlives a connection."""

    def __init__(self, station: Station, config: SourceConfig, url: str) -> None:
        self._station = station
        self._config = config
        self._url = url
        self._sequence = SequenceTracker()
        self._reported_faults: dict[str, str] = {}

    async def load_sequence_number(self) -> None:
        """Continue from the last stored result, so that those missed while the station was stopped are a gap."""
        entry = await self._station.find_latest_entry({"endpoint": self._url})
        if entry and isinstance(number := entry.record["metadata"].get("sequence_number"), int):
            self._sequence = SequenceTracker(number)

    async def handle_notification(self, notification: Notification, writer: VerdictWriter) -> None:
        if count := notification.lost_message_count:
            text = f"{count} messages with results were lost or could not be decoded"
            await self._reject_unknown_result(Reason("opcua_message_lost", text, {"message_count": count}), writer)
        for result in notification.results:
            await self._handle_result(result, writer)
            await writer.update_heartbeat()
        await writer.update_heartbeat()

    def report_connection(self) -> None:
        self._reported_faults.pop("opcua_disconnected", None)
        self._report(Reason("opcua_connected", f"subscribed to the results of {self._url}"))

    def report_fault(self, reason: Reason) -> None:
        """Report a persistent fault once for each result or connection, and not for each retry."""
        if self._reported_faults.get(reason.code) != reason.text:
            self._reported_faults[reason.code] = reason.text
            self._report(reason)

    def _report(self, reason: Reason, **values: Any) -> None:
        self._station.report_event(reason.code, source=SOURCE_NAME, cause=reason.text, **reason.values, **values)

    async def _reject_unknown_result(self, reason: Reason, writer: VerdictWriter) -> None:
        self._report(reason)
        await writer.start_result("")
        await writer.finish_result(Evaluation.NotDecidable)

    async def _handle_result(self, result: Any, writer: VerdictWriter) -> None:
        try:
            header = read_header(result)
        except InputError as error:
            await self._reject_unknown_result(error.reason, writer)
            return
        if discontinuity := self._sequence.add_result(header):
            self._report(discontinuity)
        if header.is_summary:
            return
        self._reported_faults.clear()
        await writer.start_result(header.id)
        if not header.is_complete_joint:
            self._report(Reason("opcua_result_skipped", "the result is partial or not of a single joint"), id=header.id)
            return
        evaluation = Evaluation.NotDecidable
        try:
            evaluation = await self._judge_result(result, header)
        except SprError:
            pass  # the station has reported it
        except Exception:  # a reconnection would lose the queued results too
            logging.getLogger(__name__).exception("cannot judge the result %r", header.id)
        await writer.finish_result(evaluation)

    async def _judge_result(self, result: Any, header: ResultHeader) -> Evaluation:
        metadata = read_metadata(result) | {"endpoint": self._url}
        try:
            joint = read_set_joint(result, self._config)
        except InputError as error:  # it is stored without readings, so that it is listed among the held joints
            self._report(Reason("opcua_result_invalid", error.reason.text, {"code": error.reason.code}), id=header.id)
            metadata["error"] = error.reason.text
            joint = SetJoint(id=header.id, joint=read_recipe_id(result, self._config.recipe), force_curve=None)
        judgement = await self._station.judge_joint(joint, metadata=metadata, source=SOURCE_NAME)
        return EVALUATIONS[Verdict(judgement.record["verdict"])]
