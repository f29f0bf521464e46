"""The horizontal bar on which a report shows a value and its interval against the limits."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from spr_runtime.outcome import Interval


class Gauge(NamedTuple):
    """The axis range of one quantity. All joints of a report use the same range, so that their bars are comparable."""

    low: float
    high: float

    @staticmethod
    def from_values(values: Iterable[float]) -> "Gauge":
        """Return a gauge that contains zero and all finite `values`, with 5% padding at each end."""
        finite = [0.0, *(value for value in values if math.isfinite(value))]
        padding = 0.05 * (max(finite) - min(finite)) or 1.0
        return Gauge(min(finite) - padding, max(finite) + padding)

    def to_percent(self, value: float) -> float:
        """Return the position of `value` on the axis, clamped to 0 to 100."""
        fraction = (value - self.low) / (self.high - self.low)
        return round(100 * min(1.0, max(0.0, fraction)), 1)

    def render_bars(self, allowed: Interval | None, interval: Interval | None, value: float | None) -> str:
        """Return the bars as HTML. A template macro is too slow for the tens of thousands in a long report."""
        ranges = {"allowed": allowed, "interval": interval, "value": None if value is None else (value, value)}
        return "".join([self._render_bar(css_class, *bounds) for css_class, bounds in ranges.items() if bounds])

    def _render_bar(self, css_class: str, low: float, high: float) -> str:
        style = f"left: {self.to_percent(low)}%; right: {100 - self.to_percent(high):.1f}%"
        return f'<i class="{css_class}" style="{style}"></i>'
