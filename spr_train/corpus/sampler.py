"""Reproducible random sampling for a design."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

Range = tuple[float, float]

EDGE_PROBABILITY = 0.02  # of each end of a range, so that a model need not extrapolate there


class Sampler:
    """A stream of random values that depends only on `seed`."""

    def __init__(self, seed: Sequence[int]) -> None:
        self.rng = np.random.default_rng(seed)

    def draw_uniform(self, bounds: Range, skew: float = 1.0) -> float:
        """Return a value within `bounds`: uniform for a `skew` of 1, and biased to the low end for a larger one."""
        low, high = bounds
        fraction = (self.rng.random() - EDGE_PROBABILITY) / (1 - 2 * EDGE_PROBABILITY)
        return low + math.pow(min(1.0, max(0.0, fraction)), skew) * (high - low)

    def draw_log_uniform(self, bounds: Range, skew: float = 1.0) -> float:
        low, high = bounds
        return math.exp(self.draw_uniform((math.log(low), math.log(high)), skew))

    def draw_bool(self, probability: float) -> bool:
        return self.rng.random() < probability

    def draw_choice[Option](self, weights: Mapping[Option, float]) -> Option:
        """Return a key of `weights`, with a probability proportional to its value."""
        options = list(weights)
        cumulative_weights = np.cumsum(list(weights.values()))
        return options[int(cumulative_weights.searchsorted(self.rng.random() * cumulative_weights[-1]))]
