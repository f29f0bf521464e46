"""The trend chart of one quantity over the joints of a shift."""

import math

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.outcome import Interval
from spr_runtime.output.drawing.chart import BAND_COLOUR, compute_tick_step
from spr_runtime.output.drawing.scene import (
    ALARM_COLOUR,
    FOREGROUND_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    Area,
    Dot,
    Scene,
)

WIDTH = 560
HEIGHT = 210
FONT_SIZE = 17
PLOT_ORIGIN = complex(3.4 * FONT_SIZE, 2 * FONT_SIZE)
PLOT_SIZE = complex(WIDTH - 5.4 * FONT_SIZE, HEIGHT - 4.4 * FONT_SIZE)
TAUGHT_COLOUR = "#0b7a5c"
MAX_LIMIT_DISTANCE = 3.0  # a limit is shown if it is within this multiple of the values' range
MAX_DOTS = 60


def build_trend_scene(
    title: str,
    statistics: Floats,
    joint_count: int,
    held_positions: Floats,
    taught_mean: float | None,
    limits: Interval,
) -> Scene:
    """Plot `statistics`, shape (4, points): joint numbers, minima, means and maxima. Positions are joint numbers."""
    numbers, minima, means, maxima = statistics
    low, high = _compute_axis_range(
        [minima.min(), maxima.max(), *([] if taught_mean is None else [taught_mean])], limits
    )
    scene = Scene(WIDTH, HEIGHT, f"{title} from joint to joint")
    scene.add_text(0.7j * FONT_SIZE, title, FOREGROUND_COLOUR, FONT_SIZE)

    def to_pixels(number: Floats | float, value: Floats | float) -> np.typing.NDArray[np.complex128]:
        x = PLOT_SIZE.real * np.asarray(number) / (joint_count + 1)
        y = PLOT_SIZE.imag * (high - np.asarray(value)) / (high - low)
        return np.array(PLOT_ORIGIN + x + 1j * y, ndmin=1)

    def draw_horizontal_line(value: float, colour: str, width: float, name: str = "") -> None:
        scene.add_line(to_pixels(np.array([0, joint_count + 1]), value), colour, width, name)

    step = compute_tick_step(1.5 * (high - low))
    for value in step * np.arange(math.ceil(low / step), math.floor(high / step) + 1):
        draw_horizontal_line(value, GRID_COLOUR, 1)
        scene.add_text(to_pixels(0, value)[0] - FONT_SIZE / 2, f"{value:zg}", MUTED_COLOUR, FONT_SIZE, "end")
    step = max(1, int(compute_tick_step(1.5 * joint_count)))
    for number in range(step, joint_count + 1, step):
        scene.add_text(to_pixels(number, low)[0] + 1.5j * FONT_SIZE, f"{number:,}", MUTED_COLOUR, FONT_SIZE, "middle")
    for tick in to_pixels(held_positions, low):
        scene.add_line([tick + 2j, tick + 10j], ALARM_COLOUR, 2, "held")

    scene.add(Area([np.concatenate([to_pixels(numbers, minima), to_pixels(numbers, maxima)[::-1]])], BAND_COLOUR))
    if taught_mean is not None:
        draw_horizontal_line(taught_mean, TAUGHT_COLOUR, 1.5, "taught")
    for limit in limits:
        if low <= limit <= high:
            draw_horizontal_line(limit, ALARM_COLOUR, 2, "limit")
    scene.add_line(to_pixels(numbers, means), FOREGROUND_COLOUR, 1.2, "trend")
    for point in to_pixels(numbers, means) if len(numbers) <= MAX_DOTS else ():
        scene.add(Dot(point, FOREGROUND_COLOUR, 3))
    return scene


def _compute_axis_range(values: list[float], limits: Interval) -> Interval:
    low, high = min(values), max(values)
    span = max(high - low, 0.02 * abs(high), 0.02)
    near_limits = [
        limit for limit in limits if low - MAX_LIMIT_DISTANCE * span <= limit <= high + MAX_LIMIT_DISTANCE * span
    ]
    return min([low, *near_limits]) - span / 10, max([high, *near_limits]) + span / 10
