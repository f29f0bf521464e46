"""Model inputs of many joints, each of which combines one stack with one pair of rivet and die.

Every feature except `BEYOND_STACK` depends on the stack alone or on the pair alone. Stacks and pairs are therefore
encoded and range-checked separately, and joints are assembled from them by indexing.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Float32s, Floats, Indices
from spr_runtime.model import features
from spr_runtime.model.correction import FORCE_KEY, RecipeColumns
from spr_runtime.model.input_domain import RANGE_TOLERANCE
from spr_runtime.model.pipeline import Model
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet

Pairs = Sequence[tuple[Rivet, Die]]


class EncodedStacks(NamedTuple):
    """The sheets and settings of some joints. Each array has one row per joint."""

    joints: Sequence[Joint]
    values: Floats
    """Shape (stacks, the encoder's names), with NaN for a value that the stack does not define."""
    conditions: Float32s
    """Shape (stacks, the card's inputs), with 0 for a value that the stack does not define."""
    forces_kn: Floats
    """NaN for a stack that is set to a head height."""
    in_range: Bools
    """Shape (stacks, distinct rivet scales). The trained ranges depend on the scale."""


class JointEncoder:
    """Encodes `pairs` once, and combines them with any stacks.

    The methods take arrays of stack indices and pair indices, with one element per joint.
    """

    def __init__(self, model: Model, pairs: Pairs) -> None:
        card = model.card
        self._model = model
        self._names = names = list(dict.fromkeys([*card.inputs, *sorted(features.FEATURE_NAMES), FORCE_KEY]))
        self._input_count = len(card.inputs)
        self._beyond_column = names.index(features.BEYOND_STACK)
        self._stack_column = names.index(features.STACK)

        tools = _DistinctTools(pairs)
        self.scales = tools.scales
        self._pair_values = self._encode_pairs(tools)
        self._lengths_mm = self._pair_values[:, names.index(features.LENGTH)].copy()
        # The ranges apply to the nominal tools, but the network takes the tools that a calibration has fitted.
        fitted_values = self._pair_values
        if model.correction and card.measures:
            fitted_pairs = [model.correction.adjust_tools(rivet, die) for rivet, die in pairs]
            fitted_values = self._encode_pairs(_DistinctTools(fitted_pairs))
        self._pair_conditions = self._to_conditions(fitted_values)
        self._fitted_lengths_mm = fitted_values[:, names.index(features.LENGTH)].copy()

        distinct_scales, self._scale_indices = np.unique(self.scales, return_inverse=True)
        factors = distinct_scales[:, None] ** [features.SCALE_EXPONENTS.get(name, 0) for name in names]
        low, high = np.array([card.ranges.get(name, (-math.inf, math.inf)) for name in names]).T
        self._low = (low - RANGE_TOLERANCE) * factors
        self._high = (high + RANGE_TOLERANCE) * factors
        outside = _is_outside(self._pair_values, self._low[self._scale_indices], self._high[self._scale_indices])
        self._pair_in_range = ~outside & self._check_tools(tools)

    def encode_stacks(self, stacks: Sequence[Joint]) -> EncodedStacks:
        values = self._tabulate_features(
            [features.compute_stack_features(stack) | {FORCE_KEY: stack.force_kn or math.nan} for stack in stacks]
        )
        supported = np.array(
            [self._model.input_domain.find_stack_violation(stack) is None for stack in stacks], np.bool_
        )
        in_range = np.empty((len(stacks), len(self._low)), np.bool_)
        for scale_index, (low, high) in enumerate(zip(self._low, self._high, strict=True)):
            in_range[:, scale_index] = supported & ~_is_outside(values, low, high)
        forces_kn = values[:, self._names.index(FORCE_KEY)].copy()
        return EncodedStacks(stacks, values, self._to_conditions(values), forces_kn, in_range)

    def is_in_range(self, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices) -> Bools:
        """Return whether each joint is in the model's input domain. The index arrays are broadcast together."""
        scale_indices = self._scale_indices[pair_indices]
        beyond_mm = self._lengths_mm[pair_indices] - stacks.values[stack_indices, self._stack_column]
        in_range: Bools = stacks.in_range[stack_indices, scale_indices] & self._pair_in_range[pair_indices]
        in_range &= beyond_mm >= self._low[scale_indices, self._beyond_column]
        in_range &= beyond_mm <= self._high[scale_indices, self._beyond_column]
        return in_range

    def build_conditions(self, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices) -> Float32s:
        """Return the network's `condition` input, shape (joints, the card's inputs)."""
        conditions = stacks.conditions.take(stack_indices, axis=0)
        conditions += self._pair_conditions.take(pair_indices, axis=0)  # each column is 0 in one of the two
        if self._beyond_column < self._input_count:
            stacks_mm = stacks.values[stack_indices, self._stack_column]
            conditions[:, self._beyond_column] = self._fitted_lengths_mm[pair_indices] - stacks_mm
        return conditions

    def build_recipes(self, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices) -> RecipeColumns:
        """Return the nominal values by name, each of shape (joints,), for a calibration."""
        # Each column is NaN in one of the two.
        values = np.fmax(self._pair_values[pair_indices], stacks.values[stack_indices])
        values[:, self._beyond_column] = self._lengths_mm[pair_indices] - values[:, self._stack_column]
        return dict(zip(self._names, values.T, strict=True))

    def _encode_pairs(self, tools: "_DistinctTools") -> Floats:
        """Return shape (pairs, names), with NaN for a value that the pair does not define."""
        samples = [tools.pairs[index] for index in tools.sample_indices.tolist()]
        values = self._tabulate_features([features.compute_tool_features(*pair) for pair in samples])
        is_rivet_column = np.array([name.startswith("rivet_") for name in self._names])
        return np.where(is_rivet_column, values[tools.rivet_samples], values[tools.die_samples])

    def _check_tools(self, tools: "_DistinctTools") -> Bools:
        """Return whether the model has inputs for the dimensions or outlines of each pair."""

        def check_pairs(indices: Iterable[int]) -> Bools:
            return np.array(
                [not self._model.input_domain.find_tools_violation(*tools.pairs[index]) for index in indices], np.bool_
            )

        sample_supported = check_pairs(tools.sample_indices)
        supported: Bools = sample_supported[tools.rivet_samples] & sample_supported[tools.die_samples]
        supported[~supported] = check_pairs(
            np.flatnonzero(~supported).tolist()
        )  # the sample's other tool may be the cause
        return supported

    def _tabulate_features(self, rows: Sequence[features.Features]) -> Floats:
        cells = chain.from_iterable(map(row.get, self._names, repeat(math.nan)) for row in rows)
        return np.fromiter(cells, float).reshape(len(rows), len(self._names))

    def _to_conditions(self, values: Floats) -> Float32s:
        return np.nan_to_num(values[:, : self._input_count].astype(np.float32))


class _DistinctTools:
    """A sample of `pairs` that contains each rivet, and each die at each rivet scale.

    A catalogue combines a few tools into many pairs, so encoding only the sample saves most of the Python calls. Tools
    are compared by identity, which is much faster than by value.
    """

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        rivet_ids, die_ids = np.fromiter(map(id, chain.from_iterable(pairs)), np.uintp).reshape(len(pairs), 2).T
        _, first_with_rivet, rivet_groups = np.unique(rivet_ids, return_index=True, return_inverse=True)
        self.scales: Floats = np.array([pairs[index][0].scale for index in first_with_rivet.tolist()], float)[
            rivet_groups
        ]
        die_keys = _number_groups(die_ids) * len(pairs) + _number_groups(self.scales)
        _, first_with_die, die_groups = np.unique(die_keys, return_index=True, return_inverse=True)
        self.sample_indices = np.union1d(first_with_rivet, first_with_die)
        self.rivet_samples = self.sample_indices.searchsorted(first_with_rivet)[rivet_groups]
        """For each pair, the position in `sample_indices` of a pair with the same rivet."""
        self.die_samples = self.sample_indices.searchsorted(first_with_die)[die_groups]


def _number_groups(keys: np.ndarray) -> Indices:
    """Return an index for each key that equal keys share."""
    return np.unique(keys, return_inverse=True)[1]


def _is_outside(values: Floats, low: Floats, high: Floats) -> Bools:
    """Return whether any value of each row is out of bounds. NaN is within bounds."""
    return np.asarray(((values < low) | (values > high)).any(axis=1))
