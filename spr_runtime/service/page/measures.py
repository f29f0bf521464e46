"""The rows of the page's table of measures: each quantity's value and interval, on a gauge with its limit."""

import math
from collections.abc import Sequence

from spr_runtime.limits import Limits, judge_quantity
from spr_runtime.model.result import Result
from spr_runtime.outcome import Interval
from spr_runtime.output import formatting
from spr_runtime.output.gauge import Gauge
from spr_runtime.quantities import MEASURES, QUANTITIES, Quantity
from spr_runtime.service.handlers import Record

# A gauge uses the smallest of these scales that holds all its values, so that it is stable while a slider moves.
GAUGE_FULL_SCALES = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)


def build_measure_rows(result: Result, limits: Limits | None, pinned: Result | None) -> list[Record]:
    limits = limits and limits.resolve_for(result.joint)
    bounds = limits.get_bounds_for(result) if limits else {}
    limited_names = bounds.keys() - set(limits.assumed_quantities if limits else ())
    shown_names = {*MEASURES, *result.provenance.strength_bases, *limited_names}
    rows = []
    for name, quantity in QUANTITIES.items():
        if name in shown_names or result.value(name) is not None:
            row = _build_measure_row(quantity, result, bounds.get(name), pinned)
            rows.append(row | {"is_limit_assumed": bool(limits and name in limits.assumed_quantities)})
    return rows


def _build_measure_row(quantity: Quantity, result: Result, bounds: Interval | None, pinned: Result | None) -> Record:
    name = quantity.name
    value = result.value(name)
    interval = result.interval(name)
    pinned_value = pinned.value(name) if pinned else None
    spans = {
        "allowed": bounds,
        "interval": interval,
        "value": None if value is None else (value, value),
        "pinned": None if pinned_value is None else (pinned_value, pinned_value),
    }
    gauge = _fit_gauge(quantity, [end for span in spans.values() for end in span or ()])
    change = None if value is None or pinned_value is None else value - pinned_value
    return {
        "name": name,
        "label": quantity.label,
        "unit": quantity.unit.symbol.replace("2", "\N{SUPERSCRIPT TWO}"),
        "colour": quantity.colour,
        "value": quantity.format_value(value),
        "interval": formatting.format_interval(name, interval) if interval else "",
        "limit": formatting.format_bounds(*(round(end, 3) for end in bounds)) if bounds else "",
        "verdict": judge_quantity(result, name, bounds) if bounds else None,
        "pinned": quantity.format_value(pinned_value),
        "change": "" if change is None else f"{change:+z.{quantity.decimals or quantity.unit.decimals}f}",
        "bars": {kind: list(map(gauge.to_percent, span)) for kind, span in spans.items() if span},
    }


def _fit_gauge(quantity: Quantity, values: Sequence[float]) -> Gauge:
    max_magnitude = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    full_scale = next((scale for scale in GAUGE_FULL_SCALES if max_magnitude < scale), max_magnitude)
    return Gauge(-full_scale if quantity.is_signed else 0, full_scale)
