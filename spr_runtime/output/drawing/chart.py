"""Drawing of a chart of force against stroke into a scene."""

import math
from collections.abc import Sequence

import numpy as np

from spr_runtime.outcome import ForceCurve
from spr_runtime.output.drawing.scene import FOREGROUND_COLOUR, GRID_COLOUR, MUTED_COLOUR, OVERLAY_COLOUR, Area, Scene
from spr_runtime.section.curves import Curve

MAX_TICKS = 6
BAND_COLOUR = "#c9d4df"


def draw_force_curve(
    scene: Scene,
    curve: ForceCurve,
    corner: complex,
    size: complex,
    title: str,
    font_size: float,
    band: Sequence[ForceCurve] = (),
    comparison: ForceCurve | None = None,
) -> None:
    """Draw `curve` with its axes and labels inside the box given by `corner` and `size`.

    `band` holds a lower and an upper curve. `comparison` is the curve of a second joint.
    """
    all_curves = [curve, *band, comparison or curve]
    stroke_ticks = _compute_ticks(max(max(series.stroke_mm) for series in all_curves))
    force_ticks = _compute_ticks(max(max(series.force_kn) for series in all_curves))
    origin = corner + complex(2.6 * font_size, size.imag - 3 * font_size)
    width = size.real - 3.4 * font_size
    height = size.imag - 5 * font_size
    pixels_per_mm = width / stroke_ticks[-1]
    pixels_per_kn = -1j * height / force_ticks[-1]
    for force_kn in force_ticks:
        start = origin + pixels_per_kn * force_kn
        scene.add_line([start, start + width], GRID_COLOUR if force_kn else MUTED_COLOUR, font_size / 15)
        scene.add_text(start - font_size / 2, f"{force_kn:g}", MUTED_COLOUR, font_size, "end")
    for stroke_mm in stroke_ticks:
        scene.add_text(
            origin + pixels_per_mm * stroke_mm + 1j * font_size, f"{stroke_mm:g}", MUTED_COLOUR, font_size, "middle"
        )
    scene.add_text(corner + 0.6j * font_size, f"{title}, kN", MUTED_COLOUR, font_size)
    scene.add_text(origin + width / 2 + 2.3j * font_size, "stroke, mm", MUTED_COLOUR, font_size, "middle")

    def to_pixels(series: ForceCurve) -> Curve:
        points = origin + pixels_per_mm * np.array(series.stroke_mm) + pixels_per_kn * np.array(series.force_kn)
        return np.asarray(points, np.complex128)

    if band:
        lower, upper = map(to_pixels, band)
        scene.add(Area([np.concatenate([lower, upper[::-1]])], BAND_COLOUR, "force_band"))
    if comparison:
        scene.add_line(to_pixels(comparison), OVERLAY_COLOUR, font_size / 9, "other_curve")
    scene.add_line(to_pixels(curve), FOREGROUND_COLOUR, font_size / 7, "force_curve")


def compute_tick_step(span: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that covers `span` in `MAX_TICKS` steps."""
    decade = 10.0 ** math.floor(math.log10(span / MAX_TICKS))
    return next(decade * factor for factor in (1, 2, 5, 10) if span <= MAX_TICKS * decade * factor)


def _compute_ticks(maximum: float) -> list[float]:
    """Return round values from 0 up to the first that is at least `maximum`."""
    maximum = max(maximum, 1.0)
    step = compute_tick_step(maximum)
    return [step * index for index in range(math.ceil(maximum / step) + 1)]
