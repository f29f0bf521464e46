"""Rasterization of a scene, and PNG encoding."""

import io
from collections.abc import Iterable, Mapping

from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from spr_runtime.output.drawing.fonts import load_font, split_by_font
from spr_runtime.output.drawing.scene import WHITE, Area, Box, Dot, Line, Scene, Shape, Text
from spr_runtime.section.curves import compute_signed_area

OVERSAMPLING = 3  # Pillow does not antialias lines and polygons, so they are drawn at this scale and downsampled
ANCHOR_FRACTIONS = {"start": 0.0, "middle": 0.5, "end": 1.0}  # of the text's width, left of its position
EDGE_MARGIN = 8
MIN_FONT_SIZE = 4


def render_png(scene: Scene) -> bytes:
    image = Image.new("RGB", (scene.width * OVERSAMPLING, scene.height * OVERSAMPLING), WHITE)
    canvas = ImageDraw.Draw(image)
    for shape in scene.shapes:
        _draw_shape(canvas, shape, scene.width)
    return encode_png(image.reduce(OVERSAMPLING), {})


def encode_png(image: Image.Image, metadata: Mapping[str, str]) -> bytes:
    """Return `image` as PNG, with a text chunk for each entry of `metadata`."""
    chunks = PngInfo()
    for key, text in metadata.items():
        chunks.add_text(key, text)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", pnginfo=chunks)
    return buffer.getvalue()


def _draw_shape(canvas: ImageDraw.ImageDraw, shape: Shape, scene_width: int) -> None:
    match shape:
        case Area(rings, colour):
            largest_first = sorted(rings, key=lambda ring: -abs(compute_signed_area(ring)))
            for ring in largest_first:
                is_hole = compute_signed_area(ring) * compute_signed_area(largest_first[0]) < 0
                canvas.polygon(_scale_points(ring), WHITE if is_hole else colour)
        case Line(points, colour, width):
            canvas.line(_scale_points(points), colour, round(width * OVERSAMPLING), joint="curve")
        case Dot(centre, colour, radius):
            half_size = complex(radius, radius)
            canvas.ellipse(_scale_points((centre - half_size, centre + half_size)), colour, WHITE, OVERSAMPLING)
        case Box(corner, size, colour, corner_radius):
            canvas.rounded_rectangle(_scale_points((corner, corner + size)), corner_radius * OVERSAMPLING, colour)
        case Text():
            _draw_text(canvas, shape, scene_width)


def _draw_text(canvas: ImageDraw.ImageDraw, text: Text, scene_width: int) -> None:
    runs = split_by_font(" ".join(text.content.split()))
    fraction = ANCHOR_FRACTIONS[text.anchor]
    x, y = _scale_points([text.position])[0]
    font_size = text.font_size * OVERSAMPLING
    while True:
        widths = [load_font(run.font_name, font_size).getlength(run.text) for run in runs]
        right_edge = (x + (1 - fraction) * sum(widths)) / OVERSAMPLING
        if text.content.isascii() or right_edge <= scene_width - EDGE_MARGIN or font_size <= MIN_FONT_SIZE:
            break
        font_size *= 0.95  # a scene's layout assumes Latin letters, and ideographs or code points are wider
    ascent, descent = load_font(None, font_size).getmetrics()
    x -= fraction * sum(widths)
    for run, width in zip(runs, widths, strict=True):
        canvas.text((x, y + (ascent - descent) / 2), run.text, text.colour, load_font(run.font_name, font_size), "ls")
        x += width


def _scale_points(points: Iterable[complex]) -> list[tuple[float, float]]:
    """Convert scene positions to (x, y) in the oversampled image."""
    return [(point.real * OVERSAMPLING, point.imag * OVERSAMPLING) for point in points]
