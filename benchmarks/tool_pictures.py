"""Draw the typical rivets and dies of docs/tools.md: python benchmarks/tool_pictures.py"""

import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from spr_runtime.recipe.die import Die
from spr_runtime.recipe.profiles import Points, build_die_outline, build_rivet_outline
from spr_runtime.recipe.rivet import Rivet

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
RIVETS = ("C5.3x5.0H4", "HD5.5x5.0H6", "C3.35x3.5H2")
DIES = {
    "flat": "10.0x1.5",
    "pip": "9.0x1.8p1.0",
    "cone": "9.0x1.8p1.8 pip_base_mm=8.0 pip_top_mm=0.5 floor_radius_mm=0.2",
    "bowl": "11.0x1.8p0.8 wall_deg=45 floor_radius_mm=2.0",
}
STEEL_COLOUR = "#c5ccd6"
DIMENSION_COLOUR = "#174a8c"
ARROW_STYLE = {
    "arrowstyle": "<->",
    "color": DIMENSION_COLOUR,
    "linewidth": 0.7,
    "shrinkA": 0,
    "shrinkB": 0,
    "mutation_scale": 6,
}
DIE_RADIUS_MM = 6.8
DIE_HEIGHT_MM = 3.6


def draw_section(axes: Axes, half_outline: Points, title: str) -> None:
    outline = np.concatenate([half_outline, half_outline[::-1] * (-1, 1)])
    axes.fill(*outline.T, facecolor=STEEL_COLOUR, edgecolor="black", linewidth=0.8)
    axes.set_title(title, fontsize=8.5)
    axes.set_aspect("equal")
    axes.axis("off")


def draw_diameter(axes: Axes, name: str, diameter: float, feature_z: float, z: float) -> None:
    """Draw the dimension line of a diameter at height `z`, with extension lines from `feature_z`."""
    for r in (-diameter / 2, diameter / 2):
        axes.plot([r, r], [feature_z, z], color=DIMENSION_COLOUR, linewidth=0.4)
    axes.annotate("", (-diameter / 2, z), (diameter / 2, z), arrowprops=ARROW_STYLE)
    axes.text(0, z + 0.08, f"{name} {diameter:.3g}", color=DIMENSION_COLOUR, ha="center", va="bottom")


def draw_height(axes: Axes, name: str, low: float, high: float, feature_r: float, r: float) -> None:
    """Draw the dimension line of a height at radius `r`, with extension lines from `feature_r`."""
    for z in (low, high):
        axes.plot([feature_r, r], [z, z], color=DIMENSION_COLOUR, linewidth=0.4)
    axes.annotate("", (r, low), (r, high), arrowprops=ARROW_STYLE)
    separator = " " if r == 0 or name == "pip" else "\n"
    text_position = (r + math.copysign(0.12, r), (low + high) / 2)
    axes.text(
        *text_position,
        f"{name}{separator}{round(high - low, 2):g}",
        color=DIMENSION_COLOUR,
        va="center",
        ha="left" if r >= 0 else "right",
    )


def draw_callout(axes: Axes, text: str, feature: tuple[float, float], text_position: tuple[float, float]) -> None:
    line = ARROW_STYLE | {"arrowstyle": "-", "linewidth": 0.4}
    axes.annotate(text, feature, text_position, color=DIMENSION_COLOUR, ha="center", va="center", arrowprops=line)


def draw_rivet(axes: Axes, name: str) -> None:
    rivet = Rivet.parse(name)
    shape = rivet.shape
    shank_radius = rivet.diameter_mm / 2
    top = rivet.length_mm
    draw_section(axes, build_rivet_outline(rivet), name)
    draw_diameter(axes, "head diameter", shape.head_diameter_mm, top, top + 0.4)
    draw_diameter(axes, "diameter", rivet.diameter_mm, 0, -1.6)
    draw_diameter(axes, "bore", shape.bore_mm, shape.tip_cone_mm, -0.8)
    draw_height(axes, "length", 0, top, shank_radius, shape.head_diameter_mm / 2 + 0.4)
    draw_height(axes, "web", top - shape.web_mm, top, 0, 0)
    draw_height(axes, "tip cone", 0, shape.tip_cone_mm, -shape.bore_mm / 2, -shank_radius - 0.4)
    draw_callout(
        axes,
        f"tip width\n{shape.tip_width_mm:.2f}",
        (shank_radius - shape.tip_width_mm / 2, 0),
        (shank_radius + 1.4, -1),
    )
    draw_callout(axes, f"tip radius\n{shape.tip_radius_mm:.2f}", (-shank_radius, 0.02), (-shank_radius - 1.3, -1))
    axes.set(xlim=(-5.2, 5.8), ylim=(-1.9, 6))


def draw_die(axes: Axes, kind: str, name: str) -> None:
    die = Die.parse(name)
    shape = die.shape
    floor = -die.depth_mm
    points = build_die_outline(die)
    cavity = points[(points[:, 0] > 0) & (points[:, 0] < DIE_RADIUS_MM)]
    block = [(0, -DIE_HEIGHT_MM), (DIE_RADIUS_MM, -DIE_HEIGHT_MM), (DIE_RADIUS_MM, 0)]
    draw_section(axes, np.concatenate([block, cavity]), f"{kind}: {name}")
    draw_diameter(axes, "diameter", die.diameter_mm, 0, 1.1)
    draw_height(axes, "depth", floor, 0, die.floor_mm / 2, DIE_RADIUS_MM + 0.3)
    wall = (-(die.diameter_mm + die.floor_mm) / 4, floor / 2)
    draw_callout(axes, f"wall\n{shape.wall_deg:.0f}\N{DEGREE SIGN}", wall, (-DIE_RADIUS_MM - 0.9, floor / 2))
    draw_callout(
        axes, f"edge radius\n{shape.edge_radius_mm:g}", (-die.diameter_mm / 2, -0.08), (-DIE_RADIUS_MM - 0.3, 0.8)
    )
    draw_callout(
        axes,
        f"floor radius {shape.floor_radius_mm:g}",
        (0.05 - die.floor_mm / 2, floor + min(0.17 * shape.floor_radius_mm, 0.15)),
        (-5, -3.2),
    )
    if die.pip_mm:
        draw_diameter(axes, "pip base", shape.pip_base_mm, floor, -2.7)
        draw_height(axes, "pip", floor, floor + die.pip_mm, shape.pip_top_mm / 2, shape.pip_base_mm / 8 + 1.5)
        draw_callout(axes, f"pip top {shape.pip_top_mm:g}", (0, floor + die.pip_mm), (-1.6, 0.45))
    axes.set(xlim=(-8.6, 8.6), ylim=(-3.8, 1.8))


def save_figure(figure: Figure, name: str) -> None:
    figure.savefig(IMAGE_DIRECTORY / name, dpi=110)
    with Image.open(IMAGE_DIRECTORY / name) as image:
        quantized = image.convert("RGB").quantize(32, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    quantized.save(IMAGE_DIRECTORY / name, optimize=True)


def main() -> None:
    plt.rcParams["font.size"] = 8
    figure, row = plt.subplots(1, len(RIVETS), figsize=(10, 2.7), layout="constrained")
    for axes, name in zip(row, RIVETS, strict=True):
        draw_rivet(axes, name)
    save_figure(figure, "tools_rivets.png")
    figure, grid = plt.subplots(2, 2, figsize=(10, 3.8), layout="constrained")
    for axes, (kind, name) in zip(grid.flat, DIES.items(), strict=True):
        draw_die(axes, kind, name)
    save_figure(figure, "tools_dies.png")


if __name__ == "__main__":
    main()
