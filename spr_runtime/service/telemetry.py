"""What the service reports about its work: each event is a line in the log and a count for Prometheus."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from spr_runtime.journal.entry import Entry
from spr_runtime.limits import Verdict
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.summary import UNTAUGHT_RECIPE_ID
from spr_runtime.service.log import log_event

LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Telemetry:
    """No label takes its value from a client, so the number of series is bounded."""

    def __init__(self, recipe_ids: Collection[str]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._recipe_ids = recipe_ids
        self._judgements = Counter("spr_judgements", "Joints judged.", ["recipe", "verdict"], registry=registry)
        self._retries = Counter("spr_retries", "Stored replies returned for a known id.", registry=registry)
        self._refusals = Counter("spr_refusals", "Requests and joints that got an error.", ["code"], registry=registry)
        self._events = Counter("spr_events", "Events of a source of joints.", ["event"], registry=registry)
        self._drifts = Gauge("spr_drifts", "Drift warnings of the latest joint.", ["recipe"], registry=registry)
        self.journal_failed = Gauge("spr_journal_failed", "1 if the latest write failed.", registry=registry)
        self._latency = Histogram(
            "spr_request_duration_seconds",
            "Time from the request's headers to the end of its reply.",
            ["route", "status"],
            registry=registry,
            buckets=LATENCY_BUCKETS_SECONDS,
        )
        for recipe_id in recipe_ids:  # increase() misses the first count of a series that does not start at 0
            for verdict in Verdict:
                self._judgements.labels(recipe_id, verdict.value)

    def report_judgement(self, entry: Entry, judgement: Judgement | None, source: str) -> None:
        """`judgement` is None for a retry."""
        fields = {"source": source, "id": entry.id, "recipe": entry.recipe, "verdict": entry.verdict}
        if judgement is None:
            self._retries.inc()
            log_event(logging.INFO, "retry", **fields)
            return
        recipe_label = entry.recipe if entry.recipe in self._recipe_ids else UNTAUGHT_RECIPE_ID
        self._judgements.labels(recipe_label, entry.verdict).inc()
        drift = list(map(str, judgement.drift))
        if entry.verdict == Verdict.OK or drift:  # a joint with a fault reports no drift
            self._drifts.labels(recipe_label).set(len(drift))
        details = {"fault": judgement.fault, "reasons": judgement.reasons, "drift": drift}
        log_event(logging.INFO, "verdict", **fields, **details, metadata=judgement.metadata)

    def report_refusal(self, code: str, fields: Mapping[str, Any]) -> None:
        self._refusals.labels(code).inc()
        log_event(logging.WARNING, "refusal", code=code, **fields)

    def report_event(self, event: str, **fields: Any) -> None:
        self._events.labels(event).inc()
        log_event(logging.WARNING, event, **fields)

    def report_latency(self, route: str, status: int, seconds: float) -> None:
        self._latency.labels(route, str(int(status))).observe(seconds)
