"""Complete scenes of a section: the standalone picture, and the figures that are embedded in HTML."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

from spr_runtime.outcome import ForceCurve, Interval, Outcome
from spr_runtime.output import formatting
from spr_runtime.output.drawing.chart import draw_force_curve
from spr_runtime.output.drawing.cross_section import (
    FILL_COLOURS,
    View,
    draw_dimensions,
    draw_halves,
    draw_outline,
    draw_side,
)
from spr_runtime.output.drawing.scene import (
    ALARM_COLOUR,
    FOREGROUND_COLOUR,
    MUTED_COLOUR,
    OVERLAY_COLOUR,
    Box,
    Scene,
    estimate_text_width,
    fit_font_size,
)
from spr_runtime.output.formatting import ORIGIN_CAPTIONS
from spr_runtime.quantities import MEASURES, QUANTITIES, TENSION_STRENGTH
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.outlines import PART_NAMES, Side
from spr_runtime.section.section import Section

WIDTH = 1200
MARGIN = 40
CONTENT_WIDTH = WIDTH - 2 * MARGIN
HEADER_HEIGHT = 135
LEGEND_HEIGHT = 125
VALUE_ROW_HEIGHT = 80
NOTE_HEIGHT = 19
PROCESS_ROW_HEIGHT = 300
VALUES_PER_ROW = 5
FONT_SIZE = 16
LINE_HEIGHT = 26
CURVE_WIDTH = 400
EMBEDDED_LINE_SCALE = 2.0  # an embedded figure is displayed at less than half its size

Stages = Sequence[tuple[float, Side]]
"""Pairs of a stroke in mm and the section at that stroke."""


class Overlay(NamedTuple):
    """Outlines to draw over a section. They use its coordinate system, so both must have the same z = 0."""

    sides: Sequence[Side]
    name: str


def build_picture_scene(
    section: Section,
    measurement: Measurement,
    title: str = "",
    *,
    overlay: Overlay | None = None,
    stages: Stages = (),
    band: Sequence[ForceCurve] = (),
    outcome: Outcome | None = None,
    bounds: Mapping[str, Interval] | None = None,
) -> Scene:
    """Return the standalone picture: heading, section, legend, values, `stages`, and the force curve in its `band`.

    The values and intervals are those of `outcome`, or else of `measurement`. `bounds` are their limits.
    """
    outcome = outcome or measurement
    title = title or "Cross-section"
    overlay_sides = overlay.sides if overlay else ()
    view = View.from_sides([*section.sides, *overlay_sides], complex(WIDTH / 2, HEADER_HEIGHT), CONTENT_WIDTH / 2)
    scene = Scene(WIDTH, HEADER_HEIGHT, f"{title}. {ORIGIN_CAPTIONS[section.origin]}")
    draw_heading(scene, title, ORIGIN_CAPTIONS[section.origin])
    scene.add_text(
        complex(WIDTH - MARGIN, 70), ", ".join(measurement.defects).replace("_", " ").upper(), ALARM_COLOUR, 20, "end"
    )
    draw_halves(scene, view, section.sides)
    if overlay:
        draw_outline(scene, view.mirrored, overlay.sides[0], OVERLAY_COLOUR, 2)
        draw_outline(scene, view, overlay.sides[-1], OVERLAY_COLOUR, 2)
    draw_dimensions(scene, view, measurement.sides)
    scene.height = view.bottom_y
    _append_legend(scene, view, section.sides[0], overlay)
    _append_values(scene, outcome, bounds or {})
    if measurement.force_curve:
        _append_process(scene, measurement.force_curve, band, stages, section.origin)
    append_sentences(scene, formatting.describe_strength(outcome), MUTED_COLOUR)
    return scene


def build_section_scene(section: Section, measurement: Measurement, overlay: Overlay | None = None) -> Scene:
    """Return the dimensioned section without heading or legend, for embedding in HTML."""
    overlay_sides = overlay.sides if overlay else ()
    view = View.from_sides([*section.sides, *overlay_sides], complex(WIDTH / 2, 80), WIDTH / 2 - EMBEDDED_LINE_SCALE)
    scene = Scene(WIDTH, view.bottom_y + 120, ORIGIN_CAPTIONS[section.origin])
    draw_halves(scene, view, section.sides, EMBEDDED_LINE_SCALE)
    if overlay:
        draw_outline(scene, view.mirrored, overlay.sides[0], OVERLAY_COLOUR, 1.5 * EMBEDDED_LINE_SCALE)
        draw_outline(scene, view, overlay.sides[-1], OVERLAY_COLOUR, 1.5 * EMBEDDED_LINE_SCALE)
    draw_dimensions(scene, view, measurement.sides, EMBEDDED_LINE_SCALE)
    y = scene.height - 25
    scene.add_text(complex(0, y), section.origin, MUTED_COLOUR, 16 * EMBEDDED_LINE_SCALE)
    _draw_scale_bar(scene, view, complex(WIDTH, y), EMBEDDED_LINE_SCALE)
    return scene


def build_curve_scene(
    curve: ForceCurve, origin: str, band: Sequence[ForceCurve] = (), comparison: ForceCurve | None = None
) -> Scene:
    """Return a force chart for embedding in HTML. `origin` starts its title, as in "predicted punch force"."""
    title = f"{origin} punch force"
    scene = Scene(WIDTH, 400, title)
    draw_force_curve(scene, curve, 0j, complex(WIDTH, scene.height), title, 16 * EMBEDDED_LINE_SCALE, band, comparison)
    return scene


def build_comparison_scene(left: Side, right: Side, title: str) -> Scene:
    """Return a comparison of two sections, one on each side of the axis."""
    view = View.from_sides([left, right], complex(WIDTH / 2, 30), WIDTH / 2 - EMBEDDED_LINE_SCALE)
    scene = Scene(WIDTH, view.bottom_y + 30, title)
    draw_halves(scene, view, [left, right], EMBEDDED_LINE_SCALE)
    return scene


def draw_heading(scene: Scene, title: str, caption: str) -> None:
    scene.add_text(complex(MARGIN, 38), title, FOREGROUND_COLOUR, fit_font_size(title, 26, CONTENT_WIDTH))
    scene.add_text(complex(MARGIN, 70), caption, MUTED_COLOUR, fit_font_size(caption, 17, CONTENT_WIDTH))


def append_sentences(scene: Scene, sentences: Sequence[str], colour: str) -> None:
    """Add `sentences` as wrapped text at the bottom of `scene`, and increase its height."""
    for sentence in sentences:
        for line in textwrap.wrap(sentence, int(CONTENT_WIDTH / estimate_text_width("x", FONT_SIZE))):
            scene.add_text(complex(MARGIN, scene.height + LINE_HEIGHT / 4), line, colour, FONT_SIZE)
            scene.height += LINE_HEIGHT


def _append_legend(scene: Scene, view: View, side: Side, overlay: Overlay | None) -> None:
    parts = side.get_parts()
    entries = [(PART_NAMES[label], fill, 16) for label, fill in FILL_COLOURS.items() if parts.get(label)]
    if overlay:
        entries.append((overlay.name, OVERLAY_COLOUR, 2))
    position = complex(MARGIN, scene.height + 90)
    _draw_scale_bar(scene, view, position + CONTENT_WIDTH, 1)
    for name, colour, line_width in entries:
        scene.add_line([position, position + 24], colour, line_width)
        scene.add_text(position + 32, name, MUTED_COLOUR, 16)
        position += 44 + estimate_text_width(name, 16)
    scene.height += LEGEND_HEIGHT


def _draw_scale_bar(scene: Scene, view: View, end: complex, line_scale: float) -> None:
    start = end - view.pixels_per_mm
    scene.add_line([start, end], FOREGROUND_COLOUR, 4 * line_scale, "scale")
    scene.add_text(start - 10 * line_scale, "1 mm", FOREGROUND_COLOUR, 16 * line_scale, "end")


def _append_values(scene: Scene, outcome: Outcome, bounds: Mapping[str, Interval]) -> None:
    names = [name for name in QUANTITIES if name in MEASURES or outcome.value(name) is not None]
    for row in batched(names, VALUES_PER_ROW):
        notes = {name: _list_value_notes(outcome, name, bounds.get(name)) for name in row}
        notes_height = NOTE_HEIGHT * max(map(len, notes.values()))
        for column, name in enumerate(row):
            quantity = QUANTITIES[name]
            position = complex(MARGIN + column * CONTENT_WIDTH / VALUES_PER_ROW, scene.height)
            value = outcome.value(name)
            unit = quantity.unit.symbol.replace("mm2", "sq mm")
            text = "none" if value is None else f"{_format_short_value(name, value)} {unit}"
            scene.add(Box(position, complex(4, 54 + notes_height), quantity.colour))
            scene.add_text(position + 16 + 10j, quantity.label, quantity.colour, 17)
            scene.add_text(position + 16 + 40j, text, FOREGROUND_COLOUR, 25)
            for index, note in enumerate(notes[name]):
                scene.add_text(position + complex(16, 66 + index * NOTE_HEIGHT), note, MUTED_COLOUR, 14)
        scene.height += VALUE_ROW_HEIGHT + notes_height


def _format_short_value(name: str, value: float) -> str:
    quantity = QUANTITIES[name]
    return f"{value:z.{min(2, quantity.decimals or quantity.unit.decimals)}f}"


def _list_value_notes(outcome: Outcome, name: str, bounds: Interval | None) -> list[str]:
    notes = []
    if interval := outcome.interval(name):
        notes.append(f"90%: {' to '.join(_format_short_value(name, end) for end in interval)}")
    if bounds:
        notes.append(f"limit: {formatting.format_bounds(bounds[0], round(bounds[1], 3))}")
    if name == TENSION_STRENGTH and outcome.failure_mode:
        notes.append(outcome.failure_mode.replace("_", " "))
    return notes


def _append_process(scene: Scene, curve: ForceCurve, band: Sequence[ForceCurve], stages: Stages, origin: str) -> None:
    """Add a row with the forming stages on the left and the force curve on the right."""
    top = scene.height + 10
    curve_width = CURVE_WIDTH if stages else CONTENT_WIDTH
    corner = complex(WIDTH - MARGIN - curve_width, top)
    size = complex(curve_width, PROCESS_ROW_HEIGHT - 20)
    draw_force_curve(scene, curve, corner, size, f"{origin} punch force", 15, band)
    scene.height += PROCESS_ROW_HEIGHT
    if not stages:
        return
    pitch = (CONTENT_WIDTH - CURVE_WIDTH) / len(stages)
    view = View.from_sides([side for _, side in stages], 0j, pitch - 16)
    max_pixels_per_mm = (PROCESS_ROW_HEIGHT - 50) / (view.top_mm - view.bottom_mm)
    view = replace(view, pixels_per_mm=min(view.pixels_per_mm, max_pixels_per_mm))
    for column, (stroke_mm, side) in enumerate(stages):
        position = complex(MARGIN + column * pitch, top)
        scene.add_text(position + 9j, f"stroke {stroke_mm:.1f} mm", MUTED_COLOUR, 15)
        draw_side(scene, replace(view, origin=position + 30j), side, 0.7)
