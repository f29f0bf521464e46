"""The SVG figures in the inspection and calibration reports."""

import math
from collections.abc import Sequence

import numpy as np

from spr_runtime.lab.inspecting import Inspection
from spr_runtime.lab.section_files import align_at_head
from spr_runtime.output.drawing.cross_section import View, draw_halves, draw_outline
from spr_runtime.output.drawing.figures import EMBEDDED_LINE_SCALE, WIDTH
from spr_runtime.output.drawing.scene import (
    ALARM_COLOUR,
    FOREGROUND_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    OVERLAY_COLOUR,
    Dot,
    Scene,
)
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.quantities import Quantity

BEFORE_COLOUR = "#e8a33d"
AFTER_COLOUR = "#1864ab"
PLOT_SIZE = 420
PLOT_MARGIN = 64
FONT_SIZE = 17
MAX_TICKS = 6
MAX_DOTS = 1500

ValuePairs = Sequence[tuple[float, float]]
"""Each pair is a measured value and its prediction."""


def render_overlay(inspection: Inspection) -> str:
    """Draw the section's outline over its prediction, aligned at the top of the head."""
    assert inspection.cut
    outlines = inspection.cut.outlines
    predicted = inspection.predicted.section.sides if inspection.predicted else ()
    if predicted:
        outlines = tuple(align_at_head(predicted[0], side) for side in outlines)
    view = View.from_sides([*predicted, *outlines], complex(WIDTH / 2, 30), WIDTH / 2 - EMBEDDED_LINE_SCALE)
    caption = f"{inspection.cut.origin} outline" + (" over the predicted section" if predicted else "")
    scene = Scene(WIDTH, view.bottom_y + 80, caption)
    if predicted:
        draw_halves(scene, view, predicted, EMBEDDED_LINE_SCALE / 2)
    draw_outline(scene, view.mirrored, outlines[0], OVERLAY_COLOUR, 1.5 * EMBEDDED_LINE_SCALE)
    draw_outline(scene, view, outlines[-1], OVERLAY_COLOUR, 1.5 * EMBEDDED_LINE_SCALE)
    end = complex(WIDTH, scene.height - 25)
    scene.add_text(1j * end.imag, caption, MUTED_COLOUR, 16 * EMBEDDED_LINE_SCALE)
    scene.add_line([end - view.pixels_per_mm, end], FOREGROUND_COLOUR, 4 * EMBEDDED_LINE_SCALE, "scale")
    scene.add_text(end - view.pixels_per_mm - 20, "1 mm", FOREGROUND_COLOUR, 16 * EMBEDDED_LINE_SCALE, "end")
    return render_svg(scene)


def render_parity_plot(
    quantity: Quantity, before: ValuePairs, after: ValuePairs, outliers: ValuePairs, value_label: str
) -> str:
    """Plot predicted against measured values. An outlier outside the range of the others is drawn at the edge."""
    values = [value for pair in (*before, *after) for value in pair]
    ticks = _compute_ticks(min(values), max(values))
    origin = complex(PLOT_MARGIN, PLOT_SIZE + 14)
    title = f"{quantity.label}, {quantity.unit.symbol.replace('2', '²')}"
    scene = Scene(
        PLOT_SIZE + PLOT_MARGIN + 24, PLOT_SIZE + PLOT_MARGIN + 14, f"Predicted against {value_label} {title}"
    )

    def to_pixels(measured: float, predicted: float) -> complex:
        fractions = np.clip((np.array([measured, predicted]) - ticks[0]) / (ticks[-1] - ticks[0]), 0, 1)
        return origin + PLOT_SIZE * complex(fractions[0], -fractions[1])

    for tick in ticks:
        scene.add_line([to_pixels(tick, ticks[0]), to_pixels(tick, ticks[-1])], GRID_COLOUR, 1)
        scene.add_line([to_pixels(ticks[0], tick), to_pixels(ticks[-1], tick)], GRID_COLOUR, 1)
        scene.add_text(to_pixels(tick, ticks[0]) + 1j * FONT_SIZE, f"{tick:zg}", MUTED_COLOUR, FONT_SIZE, "middle")
        scene.add_text(to_pixels(ticks[0], tick) - FONT_SIZE / 2, f"{tick:zg}", MUTED_COLOUR, FONT_SIZE, "end")
    scene.add_line([origin, to_pixels(ticks[-1], ticks[-1])], MUTED_COLOUR, 1.5)
    scene.add_text(
        origin + complex(PLOT_SIZE / 2, 2.5 * FONT_SIZE),
        f"{value_label} {title}",
        FOREGROUND_COLOUR,
        FONT_SIZE,
        "middle",
    )
    scene.add_text(to_pixels(ticks[0], ticks[-1]) + complex(8, FONT_SIZE), "predicted", FOREGROUND_COLOUR, FONT_SIZE)
    for name, pairs, colour in (
        ("before", before, BEFORE_COLOUR),
        ("after", after, AFTER_COLOUR),
        ("outlier", outliers, ALARM_COLOUR),
    ):
        for pair in pairs[:: 1 + len(pairs) // MAX_DOTS]:
            scene.add(Dot(to_pixels(*pair), colour, 5, name))
    return render_svg(scene)


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return round values that cover the range from `low` to `high`."""
    span = max(high - low, 0.01)
    decade = 10.0 ** math.floor(math.log10(span / MAX_TICKS))
    step = next(decade * factor for factor in (1, 2, 5, 10) if span <= MAX_TICKS * decade * factor)
    return [round(step * count, 6) for count in range(math.floor(low / step), math.floor(high / step) + 2)]
