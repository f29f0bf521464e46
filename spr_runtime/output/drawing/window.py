"""The picture of a process window."""

import math

from spr_runtime.output import formatting, window_text
from spr_runtime.output.drawing.figures import (
    CONTENT_WIDTH,
    FONT_SIZE,
    LINE_HEIGHT,
    MARGIN,
    WIDTH,
    append_sentences,
    draw_heading,
)
from spr_runtime.output.drawing.scene import (
    ALARM_COLOUR,
    FOREGROUND_COLOUR,
    MUTED_COLOUR,
    WHITE,
    Box,
    Dot,
    Scene,
    estimate_text_width,
)
from spr_runtime.output.selection_text import describe_tolerances
from spr_runtime.selection.window import CellState, Window

STATE_COLOURS = {
    CellState.OK: "#2f9e66",
    CellState.NOMINAL_ONLY: "#bfe6cd",
    CellState.NOT_DECIDABLE: "#fbe5ad",
    CellState.NOT_OK: "#f3b9b4",
    CellState.OUT_OF_RANGE: "#eceff2",
}
GRID_CORNER = complex(MARGIN + 60, 130)
GRID_SIZE = complex(CONTENT_WIDTH - 60, 480)
GRID_BOTTOM = (GRID_CORNER + GRID_SIZE).imag
MAX_TICKS = 20


def build_window_scene(window: Window) -> Scene:
    title = window_text.format_window_title(window)
    scene = Scene(WIDTH, round(GRID_BOTTOM) + 90, title)
    draw_heading(scene, title, formatting.format_basis(window.provenance))
    letters = window_text.assign_cause_letters(window)
    pitch = complex(GRID_SIZE.real / len(window.x.values), GRID_SIZE.imag / len(window.y.values))
    _draw_cells(scene, window, pitch, letters)
    _draw_axes(scene, window, pitch)
    _append_legend(scene)
    append_sentences(
        scene, [window_text.format_letter_legend(letters), *window_text.summarize_window(window)], FOREGROUND_COLOUR
    )
    append_sentences(scene, window.caveats, ALARM_COLOUR)
    append_sentences(
        scene, [formatting.format_limits(window.limits), describe_tolerances(window.tolerances)], MUTED_COLOUR
    )
    append_sentences(scene, window_text.describe_limited_strengths(window), MUTED_COLOUR)
    scene.height += LINE_HEIGHT // 2
    return scene


def _locate_cell(column: float, row: float, pitch: complex) -> complex:
    """Return the pixel position of a cell's midpoint. Row 0 is at the bottom."""
    return GRID_CORNER + complex((column + 0.5) * pitch.real, GRID_SIZE.imag - (row + 0.5) * pitch.imag)


def _draw_cells(scene: Scene, window: Window, pitch: complex, letters: dict[str, str]) -> None:
    centre = window.centre
    font_size = min(FONT_SIZE, 0.7 * pitch.imag, 0.5 * pitch.real)
    cell_size = pitch - (2 + 2j)
    for row, cells in enumerate(window.cells):
        for column, cell in enumerate(cells):
            midpoint = _locate_cell(column, row, pitch)
            scene.add(Box(midpoint - cell_size / 2, cell_size, STATE_COLOURS[cell.state]))
            if label := window_text.format_cell_letters(cell, letters):
                scene.add_text(midpoint, label, FOREGROUND_COLOUR, font_size, "middle")
            if cell is centre:
                scene.add(Dot(midpoint, WHITE, font_size / 2, "centre"))


def _draw_axes(scene: Scene, window: Window, pitch: complex) -> None:
    for column, value in _select_ticks(window.x.values):
        position = complex(_locate_cell(column, 0, pitch).real, GRID_BOTTOM + FONT_SIZE)
        scene.add_text(position, f"{value:g}", FOREGROUND_COLOUR, FONT_SIZE, "middle")
    for row, value in _select_ticks(window.y.values):
        position = complex(GRID_CORNER.real - 10, _locate_cell(0, row, pitch).imag)
        scene.add_text(position, f"{value:g}", FOREGROUND_COLOUR, FONT_SIZE, "end")
    scene.add_text(complex(WIDTH - MARGIN, GRID_BOTTOM + 42), window.x.name, FOREGROUND_COLOUR, FONT_SIZE, "end")
    scene.add_text(complex(MARGIN, GRID_CORNER.imag - 18), window.y.name, FOREGROUND_COLOUR, FONT_SIZE)


def _select_ticks(values: tuple[float, ...]) -> list[tuple[int, float]]:
    """Return at most `MAX_TICKS` evenly spaced pairs of index and value."""
    return list(enumerate(values))[:: math.ceil(len(values) / MAX_TICKS)]


def _append_legend(scene: Scene) -> None:
    position = complex(MARGIN, scene.height - 10)
    for state, label in window_text.STATE_LABELS.items():
        scene.add(Box(position - 9j, 26 + 18j, STATE_COLOURS[state]))
        scene.add_text(position + 34, label, FOREGROUND_COLOUR, FONT_SIZE)
        position += 46 + estimate_text_width(label, FONT_SIZE)
    scene.add(Box(position - 9j, 26 + 18j, STATE_COLOURS[CellState.OK]))
    scene.add(Dot(position + 13, WHITE, FONT_SIZE / 3))
    scene.add_text(position + 34, "centre", FOREGROUND_COLOUR, FONT_SIZE)
    scene.height += LINE_HEIGHT
