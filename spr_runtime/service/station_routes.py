"""The routes of a station: judging a set joint, and reading the journal.

The docstring of an endpoint is its summary in the OpenAPI document.
"""

import asyncio
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from http import HTTPStatus

from fastapi import FastAPI, Request, Response

from spr_runtime.errors import InputError
from spr_runtime.journal.entry import Entry
from spr_runtime.limits import Limits
from spr_runtime.monitoring.monitor import Monitor, Submission
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.output.drawing.figures import build_section_scene
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.service import replies
from spr_runtime.service.bodies import MonitorBody, WrittenLimits
from spr_runtime.service.errors import RequestError, translate_input_errors, translate_journal_errors
from spr_runtime.service.filters import ListFilter, ReportFilter
from spr_runtime.service.plant_limits import tighten_limits
from spr_runtime.service.report import ReportJob, handle_report
from spr_runtime.service.responses import Reply
from spr_runtime.service.routes import ACCESS_ERRORS, describe_body_errors, describe_operation
from spr_runtime.service.station import Station
from spr_runtime.service.workers import Worker, await_unless_disconnected

MONITOR_PATH = "/monitor"
MAX_MONITOR_BYTES = 500_000
SET_JOINT_FIELDS = tuple(field.name for field in fields(SetJoint))
MAX_PAGE_BYTES = 16_000_000
READ_ERRORS = ACCESS_ERRORS | {422: "Invalid parameters, or no line reference.", 503: "The journal cannot be read."}
MONITOR_ERRORS = describe_body_errors(MAX_MONITOR_BYTES) | {
    403: "The request loosens a limit of the service, or comes from a page of another site.",
    409: "The id is known, with other readings.",
    503: "The journal cannot be written, or the service is stopping. The joint has no verdict.",
}


@dataclass(frozen=True)
class StationRoutes:
    station: Station | None
    report_worker: Worker

    def add_to_app(self, app: FastAPI) -> None:
        operation = describe_operation("monitor", self.judge_joint, replies.Judgement, MONITOR_ERRORS)
        app.post(MONITOR_PATH, **operation)(self.judge_joint)
        operation = describe_operation("judgements", self.list_judgements, replies.JudgementList, READ_ERRORS)
        app.get("/judgements", openapi_extra=ListFilter.describe_parameters(), **operation)(self.list_judgements)
        errors = READ_ERRORS | {404: "The journal has no such id."}
        operation = describe_operation("judgement", self.get_judgement, replies.Judgement, errors)
        app.get("/judgements/{id:path}", **operation)(self.get_judgement)
        operation = describe_operation("report", self.get_report, None, READ_ERRORS)
        app.get("/report", openapi_extra=ReportFilter.describe_parameters(), **operation)(self.get_report)

    async def judge_joint(self, request: Request, body: MonitorBody) -> Response:
        """Judge one joint that the production line has set, and store the judgement."""
        request.state.joint_id = body.id
        station = self._require_station()
        with translate_input_errors(), translate_journal_errors():
            joint = SetJoint(**{name: getattr(body, name) for name in SET_JOINT_FIELDS})
            limits = _resolve_request_limits(station.monitor, joint, body.limits)
            entry = await station.submit_joint(Submission(joint, limits, body.metadata), "http")
        if body.section:
            return Reply.from_record(
                entry.record | {"section_svg": _render_section(station.monitor, entry)}
            ).to_response()
        return Reply(HTTPStatus.OK, entry.content).to_response()

    async def get_judgement(self, id: str) -> Response:
        """Return the stored reply for one joint."""
        journal = self._require_station().journal
        with translate_journal_errors():
            entry = await asyncio.to_thread(journal.find_entry, id.strip())
        if entry is None:
            text = f"the journal has no joint with the id {id!r:.200}"
            raise RequestError(text, "judgement_not_found", status=HTTPStatus.NOT_FOUND)
        return Reply(HTTPStatus.OK, entry.content).to_response()

    async def list_judgements(self, request: Request) -> Response:
        """List stored replies by recipe, verdict, time and metadata."""
        journal = self._require_station().journal
        parameters = ListFilter.parse_parameters(request.query_params)
        with translate_journal_errors():
            content = await asyncio.to_thread(
                _serialize_page, journal.find_entries(parameters.to_query()), parameters.limit
            )
        return Reply(HTTPStatus.OK, content).to_response()

    async def get_report(self, request: Request) -> Response:
        """Return the shift report as an HTML page. By default it covers the last 8 hours."""
        station = self._require_station()
        query = ReportFilter.parse_parameters(request.query_params).to_query()
        with translate_journal_errors():
            station.journal.require_same_files()
        job = ReportJob(station.monitor.reference, station.monitor.settings, station.journal.path, query)
        await request.body()  # so that the next message can only be a disconnect
        return await await_unless_disconnected(request, self.report_worker.submit_request(handle_report, job))

    def _require_station(self) -> Station:
        if self.station is None:
            raise RequestError("the service was started without a line reference", "no_reference")
        return self.station


def _resolve_request_limits(monitor: Monitor, joint: SetJoint, written: WrittenLimits | None) -> Limits | None:
    """Return None if the request has no limit, so that the monitor uses the plant's."""
    requested = written.model_dump(exclude_none=True) if written else {}
    if not requested:
        return None
    recipe_id = monitor.resolve_recipe_id(joint)
    recipe = monitor.recipes.get(recipe_id)
    return tighten_limits(monitor.resolve_limits(recipe_id), recipe.joint if recipe else None, requested)


def _render_section(monitor: Monitor, entry: Entry) -> str | None:
    with suppress(InputError):  # the joint has no measures, or was stored under another model or reference
        return render_svg(build_section_scene(*monitor.restore_judgement(entry.record).drawn()))
    return None


def _serialize_page(entries: Generator[Entry, None, None], max_count: int) -> bytes:
    """Return a `replies.JudgementList` of the first `entries`."""
    page: list[Entry] = []
    byte_count = 0
    cursor = b"null"
    with closing(entries):
        for entry in entries:
            if len(page) == max_count or byte_count > MAX_PAGE_BYTES:
                cursor = b"%d" % page[-1].sequence
                break
            page.append(entry)
            byte_count += len(entry.content)
    return b'{"judgements":[%b],"next_cursor":%b}' % (b",".join(entry.content for entry in page), cursor)
