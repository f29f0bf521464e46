"""The HTML report of a shift: each recipe's verdicts and trends, and the curves of the held joints."""

import datetime
import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from spr_runtime.limits import Verdict
from spr_runtime.monitoring.faults import FAULT_DESCRIPTIONS
from spr_runtime.monitoring.force_curve import Curve, preprocess_curve
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.monitor import Monitor
from spr_runtime.monitoring.recipe_model import RecipeModel
from spr_runtime.monitoring.summary import DEPARTURE, MAX_HELD_PER_CATEGORY, DownsampledSeries, ShiftSummary
from spr_runtime.outcome import ForceCurve
from spr_runtime.output.drawing.chart import BAND_COLOUR
from spr_runtime.output.drawing.figures import build_curve_scene
from spr_runtime.output.drawing.scene import ALARM_COLOUR
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.output.drawing.trend import TAUGHT_COLOUR, build_trend_scene
from spr_runtime.output.makers import ModelMaker
from spr_runtime.output.page import get_template_environment
from spr_runtime.quantities import Quantity

MAX_PLOTTED_VALUES = 200
MAX_PLOTTED_DEPARTURE = 3.0  # a gross fault would dominate the chart's scale
RECORDED_QUANTITIES = ("head_height_mm", "stack_mm", "peak_force_kn")


def render_shift_report(shift: ShiftSummary, title: str = "") -> str:
    monitor = shift.monitor
    settings = monitor.settings
    facts = ModelMaker(settings.provenance).describe_provenance() | {
        "Reference": f"{monitor.reference.source or 'taught from Python'}, SHA-256 {settings.reference}",
        "False alarms": f"set to {100 * settings.false_alarms:g}% of good joints",
    }
    context = {
        "title": title,
        "date": datetime.date.today().isoformat(),
        "maker": Judgement,
        "shift": shift,
        "limits": monitor.limits,
        "has_recipe_limits": any(recipe.limits for recipe in monitor.reference.recipes.values()),
        "verdicts": list(Verdict),
        "faults": FAULT_DESCRIPTIONS,
        "facts": facts,
        "max_per_category": MAX_HELD_PER_CATEGORY,
        "colours": {"band": BAND_COLOUR, "taught": TAUGHT_COLOUR, "alarm": ALARM_COLOUR},
        "render_trends": partial(_render_trends, monitor),
        "render_curve": partial(_render_curve, monitor, cache(_compute_taught_envelope)),
    }
    return get_template_environment().get_template("shift.html").render(context)


def _render_trends(monitor: Monitor, recipe_id: str, series: DownsampledSeries) -> Iterator[str]:
    """Yield an SVG chart for each quantity of `series` that has values."""
    taught = monitor.recipes[recipe_id].compute_drift_statistics()
    recipe_limits = monitor.resolve_limits(recipe_id)
    bounds = (recipe_limits.get_bounds() if recipe_limits else {}) | {DEPARTURE: (-math.inf, 1.0)}
    for name in series.names:
        values = series.compute_statistics(name)
        if name == DEPARTURE:
            values[1:] = np.minimum(values[1:], MAX_PLOTTED_DEPARTURE)
        if values.size:
            taught_mean = taught[name].mean if name in taught else None
            limits = bounds.get(name, (-math.inf, math.inf))
            title = _format_chart_title(name)
            yield render_svg(
                build_trend_scene(title, values, series.joint_count, series.held_positions, taught_mean, limits)
            )


def _format_chart_title(name: str) -> str:
    if name == DEPARTURE:
        return f"departure from the taught joints, shown up to {MAX_PLOTTED_DEPARTURE:g}"
    quantity = Quantity(name=name)
    return f"{'recorded' if name in RECORDED_QUANTITIES else Judgement.origin} {quantity.label}, {quantity.unit.symbol}"


def _render_curve(
    monitor: Monitor, get_envelope: Callable[[RecipeModel], list[ForceCurve]], judgement: Judgement
) -> str | None:
    """Return the SVG of the joint's curve over the taught envelope, or None if it has no curve."""
    recipe = monitor.recipes.get(monitor.resolve_recipe_id(judgement.set_joint))
    curve, _, has_travel, _ = preprocess_curve(judgement.set_joint, recipe.assumed_step_mm if recipe else None)
    if curve is None or len(curve.forces_kn) < 2:
        return None
    if recipe:
        curve = recipe.baseline.extractor.remove_idle_travel(curve)
    plotted = _convert_to_force_curve(curve.downsample(MAX_PLOTTED_VALUES))
    origin = "recorded" if has_travel and not (recipe and recipe.assumed_step_mm) else "travel assumed; recorded"
    return render_svg(build_curve_scene(plotted, origin, get_envelope(recipe) if recipe else ()))


def _compute_taught_envelope(recipe: RecipeModel) -> list[ForceCurve]:
    """Return the minimum and the maximum of the taught curves, each scaled to their median length."""
    curves = [recipe.baseline.extractor.remove_idle_travel(sample.curve) for sample in recipe.samples]
    fractions = np.linspace(0, 1, MAX_PLOTTED_VALUES)
    forces_kn = np.array(
        [np.interp(fractions * curve.travel_mm[-1], curve.travel_mm, curve.forces_kn) for curve in curves]
    )
    step_mm = float(np.median([curve.travel_mm[-1] for curve in curves])) * fractions[1]
    return [_convert_to_force_curve(Curve(edge, step_mm)) for edge in (forces_kn.min(axis=0), forces_kn.max(axis=0))]


def _convert_to_force_curve(curve: Curve) -> ForceCurve:
    return ForceCurve(curve.travel_mm.tolist(), np.maximum(curve.forces_kn, 0).tolist())
