"""A plot of a pull test: its stages, and the force against displacement."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from spr_runtime.output.drawing.cross_section import FILL_COLOURS
from spr_runtime.storage import write_atomically
from spr_train.forming.pull_results import PullResult

FIGURE_SIZE_INCHES = (12, 7.5)
MARGIN_MM = 1.0


def save_pull_picture(result: PullResult, title: str, path: Path) -> None:
    """Write the picture of `result` as PNG or SVG, according to the suffix of `path`."""
    summary = result.summary
    figure = Figure(FIGURE_SIZE_INCHES, layout="constrained")
    figure.suptitle(f"{title}\n{summary.describe()}", wrap=True, fontsize=11)
    grid = figure.add_gridspec(2, len(result.stages))
    chart = figure.add_subplot(grid[1, :])
    chart.plot(*result.curve, color="black")
    chart.set(xlabel="displacement of the grips, mm", ylabel="simulated force, kN")
    chart.grid(alpha=0.3)

    heights_mm = np.concatenate([side.collect_points()[:, 1] for _, side in result.stages])
    for index, (displacement_mm, side) in enumerate(result.stages):
        axes = figure.add_subplot(grid[0, index], aspect="equal")
        for label, rings in side.get_parts().items():
            for ring in rings:
                axes.fill(*ring.T, color=FILL_COLOURS[label], linewidth=0)
        axes.axvline(summary.grip_radius_mm, color="black", linestyle=":")
        axes.set_xlim(0, summary.grip_radius_mm + MARGIN_MM)
        axes.set_ylim(heights_mm.min() - MARGIN_MM, heights_mm.max() + MARGIN_MM)
        axes.set(title=f"displacement {displacement_mm:.1f} mm", xlabel="radius, mm")
        chart.axvline(displacement_mm, color="grey", linestyle="--", linewidth=0.8)

    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix.lower().removeprefix("."))
    write_atomically(path, buffer.getvalue())
