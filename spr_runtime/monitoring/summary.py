"""Aggregation of any number of judgements in bounded memory, for the summary and the report of a shift."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats, Indices
from spr_runtime.limits import LIMITS, Verdict
from spr_runtime.monitoring.drift import Drift
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.monitor import Monitor, get_tracked_value
from spr_runtime.quantities import PEAK_FORCE

DEPARTURE = "departure"
DEFAULT_SERIES_NAMES = ("interlock_mm", "min_thickness_mm", "head_height_mm", "stack_mm", PEAK_FORCE, DEPARTURE)
BUCKET_COUNT = 400
MAX_HELD_PER_CATEGORY = 20
MAX_HELD_EXAMPLES = 600
MAX_LISTED_HELD_JOINTS = 2000
UNTAUGHT_RECIPE_ID = "not taught"


class DownsampledSeries:
    """The minimum, mean and maximum of named quantities over buckets of consecutive joints.

    When all buckets are full, neighbouring buckets are merged and the bucket size doubles.
    """

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.joint_count = 0
        self._bucket_size = 1
        self._minima = np.full((BUCKET_COUNT, len(names)), np.nan)
        self._maxima = self._minima.copy()
        self._sums = np.zeros_like(self._minima)
        self._counts = np.zeros_like(self._minima)
        self._has_held = np.zeros(BUCKET_COUNT, np.bool_)

    def add_joint(self, values: Floats, is_held: bool) -> None:
        """Append `values`, shape (names,), with NaN for a missing value."""
        if self.joint_count == BUCKET_COUNT * self._bucket_size:
            self._merge_buckets()
        bucket = self.joint_count // self._bucket_size
        is_known = np.isfinite(values)
        self._minima[bucket] = np.fmin(self._minima[bucket], values)
        self._maxima[bucket] = np.fmax(self._maxima[bucket], values)
        self._sums[bucket, is_known] += values[is_known]
        self._counts[bucket] += is_known
        self._has_held[bucket] |= is_held
        self.joint_count += 1

    def compute_statistics(self, name: str) -> Floats:
        """Return shape (4, buckets with a value): the central joint number, the minimum, the mean and the maximum."""
        column = self.names.index(name)
        buckets = np.flatnonzero(self._counts[:, column])
        means = self._sums[buckets, column] / self._counts[buckets, column]
        centres = self._compute_centres(buckets)
        return np.array([centres, self._minima[buckets, column], means, self._maxima[buckets, column]])

    @property
    def held_positions(self) -> Floats:
        """The central joint number of each bucket that contains a held joint."""
        return self._compute_centres(np.flatnonzero(self._has_held))

    def _compute_centres(self, buckets: Indices) -> Floats:
        return np.asarray(np.minimum(self._bucket_size * buckets + (self._bucket_size + 1) / 2, self.joint_count))

    def _merge_buckets(self) -> None:
        for array, combine, empty_value in (
            (self._minima, np.fmin, np.nan),
            (self._maxima, np.fmax, np.nan),
            (self._sums, np.add, 0),
            (self._counts, np.add, 0),
            (self._has_held, np.logical_or, False),
        ):
            array[: BUCKET_COUNT // 2] = combine(array[::2], array[1::2])
            array[BUCKET_COUNT // 2 :] = empty_value
        self._bucket_size *= 2


class DriftHistory(NamedTuple):
    """The first and the last joint at which one subject's drift was reported. It may have cleared since."""

    latest: Drift
    first_id: str
    last_id: str


class HeldJoint(NamedTuple):
    id: str
    recipe_id: str
    verdict: Verdict
    reason: str
    """The first one."""
    metadata: Mapping[str, Any]


@dataclass
class RecipeSummary:
    series: DownsampledSeries
    verdict_counts: Counter[Verdict] = field(default_factory=Counter)
    fault_counts: Counter[str] = field(default_factory=Counter)
    drifts: dict[str, DriftHistory] = field(default_factory=dict)
    """By subject."""

    def describe_drifts(self) -> list[str]:
        return [f"{drift} (first reported at {first}, last at {last})" for drift, first, last in self.drifts.values()]


class ShiftSummary:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.recipes: dict[str, RecipeSummary] = {}
        """By recipe id. All recipes that were not taught share UNTAUGHT_RECIPE_ID."""
        self.held_examples: list[Judgement] = []
        """The first held joints of each category, so that one frequent fault cannot displace the others."""
        self._category_counts: Counter[tuple[object, ...]] = Counter()
        limits = [monitor.resolve_limits(recipe_id) for recipe_id in monitor.recipes]
        limited_names = [LIMITS[name].name for entry in limits if entry for name in entry.explicit_values]
        self._series_names = list(dict.fromkeys([*DEFAULT_SERIES_NAMES, *limited_names]))
        self.held_joints: list[HeldJoint] = []
        """The first MAX_LISTED_HELD_JOINTS."""
        self.caveats: dict[str, None] = {}
        """The distinct statements of what the judgements rest on, in order."""

    @property
    def verdict_counts(self) -> Counter[Verdict]:
        return sum((recipe.verdict_counts for recipe in self.recipes.values()), Counter())

    def add_judgement(self, judgement: Judgement) -> None:
        joint = judgement.set_joint
        recipe_id = self.monitor.resolve_recipe_id(joint)
        if recipe_id not in self.monitor.recipes:
            recipe_id = UNTAUGHT_RECIPE_ID
        if recipe_id not in self.recipes:
            self.recipes[recipe_id] = RecipeSummary(DownsampledSeries(self._series_names))
        recipe = self.recipes[recipe_id]
        is_held = judgement.verdict != Verdict.OK
        recipe.verdict_counts[judgement.verdict] += 1
        recipe.fault_counts.update(filter(None, [judgement.fault]))
        values = np.array([_get_series_value(judgement, name) for name in self._series_names], np.float64)
        recipe.series.add_joint(values, is_held)
        for drift in judgement.drift:
            history = recipe.drifts.get(drift.subject)
            recipe.drifts[drift.subject] = DriftHistory(drift, history.first_id if history else joint.id, joint.id)
        self.caveats.update(dict.fromkeys(judgement.caveats[:1]))
        if is_held:
            if len(self.held_joints) < MAX_LISTED_HELD_JOINTS:
                reason = "".join(judgement.reasons[:1])
                self.held_joints.append(HeldJoint(joint.id, joint.joint, judgement.verdict, reason, judgement.metadata))
            self._add_held_example(recipe_id, judgement)

    def _add_held_example(self, recipe_id: str, judgement: Judgement) -> None:
        has_measures = judgement.margin_mm is not None
        category = (recipe_id, judgement.verdict, judgement.fault, has_measures)
        if self._category_counts[category] < MAX_HELD_PER_CATEGORY and len(self.held_examples) < MAX_HELD_EXAMPLES:
            self._category_counts[category] += 1
            self.held_examples.append(judgement)


def _get_series_value(judgement: Judgement, name: str) -> float | None:
    if name == DEPARTURE:
        return judgement.departure
    if judgement.fault:  # its readings are not part of a trend, and would dominate the chart's scale
        return None
    return get_tracked_value(judgement.set_joint, judgement.inferred, name)
