"""The lower part of the simulator's picture: the joint in its die, with its plastic strain and its damage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from spr_runtime.array_types import Floats
from spr_runtime.output.drawing.cross_section import FILL_COLOURS, View, draw_outline
from spr_runtime.output.drawing.figures import CONTENT_WIDTH, FONT_SIZE, MARGIN, WIDTH
from spr_runtime.output.drawing.scene import FOREGROUND_COLOUR, MUTED_COLOUR, Area, Box, Scene
from spr_runtime.recipe.profiles import build_die_outline
from spr_runtime.section.curves import Curve, as_curve, clip_ring
from spr_runtime.section.outlines import RIVET
from spr_train.forming.riveting import Formed

DIE_COLOUR = "#59636e"
DIE_MARGIN_MM = 0.8  # of steel, below and beside the cavity
# The scale is fixed, so that two pictures can be compared. The last band has no upper bound.
LEVELS = (0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3)
HEADING_HEIGHT = 60
LEGEND_HEIGHT = 110
LEGEND_WIDTH = 500
BAR_HEIGHT = 18


def append_fields(scene: Scene, formed: Formed) -> None:
    """Add the die and the joint to the bottom of `scene`, with the strain on the left and the damage on the right."""
    assert formed.fields is not None
    top = scene.height
    heading = f"In the die after unloading. The button fills {formed.die_fill:.0%} of the cavity; white is empty."
    scene.add_text(complex(MARGIN, top + 20), heading, FOREGROUND_COLOUR, 18)
    view = _build_view(formed, complex(WIDTH / 2, top + HEADING_HEIGHT))
    triangles = as_curve(formed.fields.triangles.reshape(-1, 2)).reshape(-1, 3)
    for half, left, title, values, colormap in (
        (view.mirrored, MARGIN, "plastic strain", formed.fields.plastic_strain, "GnBu"),
        (view, WIDTH - MARGIN - LEGEND_WIDTH, "damage of the sheets", formed.fields.damage, "YlOrRd"),
    ):
        colours = [to_hex(colormaps[colormap](fraction)) for fraction in np.linspace(0.08, 1, len(LEVELS))]
        scene.add(Area([half.to_pixels(_build_die_ring(formed, view))], DIE_COLOUR, "die"))
        _draw_bands(scene, half, triangles, values, colours)
        draw_outline(scene, half, formed.side, FOREGROUND_COLOUR, 1)
        _draw_legend(scene, complex(left, view.bottom_y + 25), title, colours)
    scene.height = view.bottom_y + LEGEND_HEIGHT


def _build_view(formed: Formed, origin: complex) -> View:
    """Return the view of the section, extended to the whole cavity."""
    view = View.from_sides([formed.side], origin, CONTENT_WIDTH / 2)
    die = formed.joint.die
    margin_mm = DIE_MARGIN_MM * formed.joint.rivet.scale
    radius_mm = max(view.radius_mm, die.diameter_mm / 2 + margin_mm)
    return replace(
        view, pixels_per_mm=CONTENT_WIDTH / 2 / radius_mm, radius_mm=radius_mm, bottom_mm=-die.depth_mm - margin_mm
    )


def _build_die_ring(formed: Formed, view: View) -> Curve:
    surface = as_curve(build_die_outline(formed.joint.die, formed.joint.rivet.scale))
    ring = np.append(surface, surface[[-1, 0]].real + 1j * view.bottom_mm)
    ring = clip_ring(ring, ring.real)
    return clip_ring(ring, view.radius_mm - ring.real)


def _draw_bands(scene: Scene, view: View, triangles: Curve, values: Floats, colours: Sequence[str]) -> None:
    """Fill `triangles`, shape (n, 3), with the colour of their band. One without a value has the rivet's colour."""
    bands = np.where(np.isnan(values), len(LEVELS), np.digitize(values, LEVELS[1:]))
    is_visible = triangles.real.min(axis=1) < view.radius_mm
    for band, colour in enumerate([*colours, FILL_COLOURS[RIVET]]):
        rings = [
            ring if ring.real.max() <= view.radius_mm else clip_ring(ring, view.radius_mm - ring.real)
            for ring in triangles[is_visible & (bands == band)]
        ]
        if rings:
            scene.add(Area([view.to_pixels(ring) for ring in rings], colour, "field"))


def _draw_legend(scene: Scene, corner: complex, title: str, colours: Sequence[str]) -> None:
    scene.add_text(corner, title, FOREGROUND_COLOUR, FONT_SIZE)
    size = complex(LEGEND_WIDTH / len(LEVELS), BAR_HEIGHT)
    for index, (level, colour) in enumerate(zip(LEVELS, colours, strict=True)):
        start = corner + complex(index * size.real, FONT_SIZE)
        scene.add(Box(start, size, colour))
        scene.add_text(start + 1j * (BAR_HEIGHT + FONT_SIZE), f"{level:g}", MUTED_COLOUR, FONT_SIZE, "middle")
