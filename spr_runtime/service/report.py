"""The shift report, made from the journal in a worker process."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from spr_runtime.journal.journal import Journal
from spr_runtime.journal.query import JournalQuery
from spr_runtime.monitoring.judgement import Judgement, MonitorSettings
from spr_runtime.monitoring.monitor import Monitor
from spr_runtime.monitoring.reference import Reference
from spr_runtime.monitoring.summary import ShiftSummary
from spr_runtime.output.shift_report import render_shift_report
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import translate_journal_errors

DEFAULT_PERIOD = timedelta(hours=8)


@dataclass(frozen=True)
class ReportJob:
    reference: Reference
    settings: MonitorSettings
    journal_path: Path
    query: JournalQuery


def handle_report(context: ServiceContext, job: ReportJob) -> str:
    """Summarize the stored verdicts. No joint is judged again."""
    query = job.query
    if query.since is None and not query.metadata:
        query = replace(query, since=(query.before or datetime.now(UTC)) - DEFAULT_PERIOD)
    shift = ShiftSummary(Monitor(job.reference, job.settings.limits, context.predictor, job.settings.false_alarms))
    other_settings_count = 0
    with translate_journal_errors(), Journal(job.journal_path) as journal:
        for entry in journal.find_entries(query):
            judgement = Judgement.from_record(entry.record)
            shift.add_judgement(judgement)
            current = job.settings._replace(limits=shift.monitor.resolve_limits(entry.recipe))
            other_settings_count += _identify_settings(judgement.settings) != _identify_settings(current)
    note = f" (judged with other limits, or another reference or model: {other_settings_count:,})"
    return render_shift_report(shift, _describe_query(query) + (note if other_settings_count else ""))


def _identify_settings(settings: MonitorSettings) -> tuple[object, ...]:
    """Return the settings that the report names. It names the current ones, which a stored judgement may not have."""
    provenance, reference, false_alarms, limits = settings
    return provenance.sha256, provenance.calibration, reference, false_alarms, limits.explicit_values if limits else {}


def _describe_query(query: JournalQuery) -> str:
    start = f"{query.since.astimezone():%Y-%m-%d %H:%M} " if query.since else ""
    period = f"{start}until {(query.before or datetime.now(UTC)).astimezone():%Y-%m-%d %H:%M %z}"
    conditions = {"recipe": query.recipe, **query.metadata}
    return ", ".join([*(f"{name} {value}" for name, value in conditions.items() if value is not None), period])
