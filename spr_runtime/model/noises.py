"""The table of hidden conditions, which are a generator's noise: the reasons why two repeats of one recipe differ.

Each is in standard deviations of the scatter between repeats. These are assumptions, not a plant's
measurements.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Noise = NDArray[np.float64]

MAX_REPEAT_DEVIATIONS = 3.5


class HiddenCondition(NamedTuple):
    deviation: float
    """Of the quantity's logarithm or, for the head height, in mm."""
    max_site_deviations: float = 0.0
    """How many deviations a plant's own value may permanently differ from the nominal one."""
    max_fitted_deviations: float = 0.0
    """How many deviations a calibration may shift it."""


_FRICTION = HiddenCondition(0.08, max_site_deviations=10.0, max_fitted_deviations=10.0)
NOISES = {
    "rivet_friction": _FRICTION,
    "sheet_friction": _FRICTION,
    "tool_friction": _FRICTION,
    "upper_strength": HiddenCondition(0.02, max_fitted_deviations=3.0),
    "bottom_strength": HiddenCondition(0.02, max_fitted_deviations=3.0),
    "upper_thickness": HiddenCondition(0.01),
    "bottom_thickness": HiddenCondition(0.01),
    "rivet_hardness": HiddenCondition(0.015, max_fitted_deviations=3.0),
    "head_height_mm": HiddenCondition(0.03),
}
UNEXPLAINED_NOISES = tuple(f"unexplained_{number}" for number in range(1, 9))
"""Further noise of a generator, for the scatter that none of those explains. No simulation is given any."""
INPUT_NOISES = NOISES | dict.fromkeys(UNEXPLAINED_NOISES, HiddenCondition(0.0))


def sample_repeat_noise(count: int, seed: int | list[int], names: Sequence[str] = tuple(NOISES)) -> Noise:
    """Sample the noise of `count` repeats, shape (count, names). A smaller count gives a prefix of the same rows."""
    return (
        np.random.default_rng(seed)
        .standard_normal((count, len(names)))
        .clip(-MAX_REPEAT_DEVIATIONS, MAX_REPEAT_DEVIATIONS)
    )
