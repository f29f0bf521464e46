"""The five trends that Kim et al. 2021 measured across their four steels and three aluminium alloys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_runtime.quantities import Geometry

# The metal whose strength increases, the measure, and the sign of its change.
PUBLISHED_TRENDS = (
    ("steel", "bottom_thickness_mm", 1),
    ("steel", "effective_length_mm", -1),
    ("steel", "cavity_mm2", 1),
    ("aluminium", "bottom_thickness_mm", 1),
    ("aluminium", "cavity_mm2", -1),
)


@dataclass(frozen=True)
class Trend:
    """The field names are keys of `spr-train evaluate --json`."""

    claim: str
    means: list[float | None]  # from the weakest grade to the strongest
    followed: bool


def compute_grade_means(table: Sequence[Sequence[Geometry]], metal: str, measure: str) -> list[float | None]:
    """Return `measure` for each grade of `metal`, averaged over the other metal. `table` has one row per steel."""
    values = np.array([[getattr(geometry, measure) for geometry in row] for row in table], float)
    means = values.mean(axis=1 if metal == "steel" else 0).round(3).tolist()
    return [None if math.isnan(mean) else mean for mean in means]


def evaluate_paper_trends(table: Sequence[Sequence[Geometry]]) -> list[Trend]:
    """Return each published trend. It is followed if the means are strictly monotonic in its direction."""
    trends = []
    for metal, measure, sign in PUBLISHED_TRENDS:
        means = compute_grade_means(table, metal, measure)
        claim = f"stronger {metal}: {measure} {'rises' if sign > 0 else 'falls'}"
        trends.append(Trend(claim, means, bool((sign * np.diff(np.array(means, float)) > 0).all())))
    return trends
