"""A picture as a list of shapes. Positions are complex numbers x + iy, in pixels from the upper left corner."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from spr_runtime.section.curves import Curve

FOREGROUND_COLOUR = "#1f2933"
MUTED_COLOUR = "#66717e"
GRID_COLOUR = "#dde2e7"
ALARM_COLOUR = "#c81e1e"
OVERLAY_COLOUR = "#d6249f"
WHITE = "#ffffff"
CHARACTER_WIDTH = 0.58  # relative to the font size; sufficient for digits and for words in common sans-serif fonts

Anchor = Literal["start", "middle", "end"]


class Area(NamedTuple):
    """A filled polygon. A ring whose orientation is opposite to that of the largest ring is a hole."""

    rings: Sequence[Curve]
    colour: str
    name: str = ""


class Line(NamedTuple):
    points: Curve
    colour: str
    width: float
    name: str = ""


class Dot(NamedTuple):
    centre: complex
    colour: str
    radius: float
    name: str = ""


class Box(NamedTuple):
    corner: complex
    size: complex
    colour: str
    corner_radius: float = 0.0


class Text(NamedTuple):
    """One line of text, centred vertically on `position`."""

    position: complex
    content: str
    colour: str
    font_size: float
    anchor: Anchor = "start"


Shape = Area | Line | Dot | Box | Text


@dataclass
class Scene:
    """Shapes on a white background, painted in the order in which they were added."""

    width: int
    height: int
    description: str
    """The alternative text for screen readers."""
    shapes: list[Shape] = field(default_factory=list)
    _label_boxes: list[Box] = field(default_factory=list)

    def add(self, shape: Shape) -> None:
        self.shapes.append(shape)

    def add_line(self, points: Sequence[complex] | Curve, colour: str, width: float, name: str = "") -> None:
        self.add(Line(np.asarray(points, np.complex128), colour, width, name))

    def add_text(
        self, position: complex, content: str, colour: str, font_size: float, anchor: Anchor = "start"
    ) -> None:
        self.add(Text(position, content, colour, font_size, anchor))

    def add_label(self, point: complex, direction: complex, content: str, colour: str, font_size: float) -> None:
        """Add boxed text next to `point`. It moves along the unit vector `direction` until it overlaps no label."""
        size = complex(estimate_text_width(content, font_size) + 0.7 * font_size, 1.5 * font_size)
        gap = 0.6 * font_size
        offset = complex(direction.real * (size.real / 2 + gap), direction.imag * (size.imag / 2 + gap))
        box = Box(point + offset - size / 2, size, colour, corner_radius=font_size / 3)
        while any(_is_overlapping(box, other) for other in self._label_boxes):
            box = box._replace(corner=box.corner + 2 * direction)
        self._label_boxes.append(box)
        self.add(box)
        self.add_text(box.corner + size / 2, content, WHITE, font_size, "middle")


def estimate_text_width(text: str, font_size: float) -> float:
    is_wide = (unicodedata.east_asian_width(character) in "WF" for character in text)
    return font_size * sum(1.0 if wide else CHARACTER_WIDTH for wide in is_wide)


def fit_font_size(text: str, max_font_size: float, max_width: float) -> float:
    """Return the largest font size up to `max_font_size` at which `text` is no wider than `max_width`."""
    return min(max_font_size, max_width / estimate_text_width(text or " ", 1))


def _is_overlapping(first: Box, second: Box) -> bool:
    """Return whether the boxes overlap or are less than 2 pixels apart."""
    offset = (first.corner + first.size / 2) - (second.corner + second.size / 2)
    touching_offset = (first.size + second.size) / 2
    return abs(offset.real) < touching_offset.real + 2 and abs(offset.imag) < touching_offset.imag + 2
