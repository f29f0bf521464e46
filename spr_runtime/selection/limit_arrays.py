"""The limits of many joints as arrays, for scoring a screening in which each joint may have its own."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats, Indices
from spr_runtime.limits import Limits
from spr_runtime.quantities import BUTTON_DAMAGE, QUANTITIES, UNITS
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import CrackEvidence, choose_damage_limit


def list_ranking_measures(limits: Limits) -> list[str]:
    """Return the lengths whose distances to their limits define a pair's margin.

    The gun sets the head, so the small margins of the head's height and gap are about equal for all pairs, and would
    hide the other margins. They count only if no other length has a limit.
    """
    limited = [QUANTITIES[name] for name in limits.get_bounds() if name not in limits.assumed_quantities]
    lengths = [quantity for quantity in limited if quantity.unit == UNITS["mm"]]
    tool_dependent = [quantity for quantity in lengths if quantity.max_limit_name is None]
    return [quantity.name for quantity in tool_dependent or lengths]


class QuantityBounds(NamedTuple):
    """The bounds on one quantity. Each field has a value for each joint, or one scalar for all."""

    minimum: Floats
    maximum: Floats
    is_required: Floats
    """1 if a joint fails where the quantity is unknown, and otherwise 0."""
    is_ranking: Floats


class LimitArrays(NamedTuple):
    bounds: dict[str, QuantityBounds]
    min_protrusion_mm: Floats
    max_protrusion_mm: Floats
    is_excluded: Floats
    """1 if no predicted values can make the joint OK, and otherwise 0."""

    def take(self, indices: Indices) -> "LimitArrays":
        """Return the limits of the joints at `indices`, in that shape."""

        def take_values(values: Floats) -> Floats:
            return values[indices] if values.ndim else values

        bounds = {name: QuantityBounds(*map(take_values, fields)) for name, fields in self.bounds.items()}
        return LimitArrays(bounds, *map(take_values, self[1:]))

    def omit(self, names: Collection[str]) -> "LimitArrays":
        return self._replace(bounds={name: bounds for name, bounds in self.bounds.items() if name not in names})


def tabulate_limits(
    joints: Sequence[Joint], limits: Sequence[Limits], crack_evidence: Sequence[CrackEvidence] = ()
) -> LimitArrays:
    """Return `limits`, which has the resolved limits of each of `joints`, as arrays."""
    indices_by_key: dict[tuple[object, ...], int] = {}
    rows: list[dict[str, tuple[float, ...]]] = []
    excluded = []
    indices = []
    for joint, joint_limits in zip(joints, limits, strict=True):
        material = joint.bottom.material
        indices.append(indices_by_key.setdefault((joint_limits, material), len(rows)))
        if indices[-1] == len(rows):
            damage_limit = choose_damage_limit(material, joint_limits.max_button_damage, crack_evidence)
            rows.append(_list_bounds(joint_limits, damage_limit.maximum))
            excluded.append(damage_limit.source == "hard_steel" or bool(joint_limits.unresolved_names))

    unlimited = (-math.inf, math.inf, False, False)
    bounds = {
        name: QuantityBounds(*_split_columns(np.array([row.get(name, unlimited) for row in rows], float)[indices]))
        for name in dict.fromkeys(name for row in rows for name in row)
    }
    others = [
        (*joint_limits.get_protrusion_range(joint), excluded[index])
        for joint, joint_limits, index in zip(joints, limits, indices, strict=True)
    ]
    return LimitArrays(bounds, *_split_columns(np.array(others, float).reshape(len(joints), 3)))


def _list_bounds(limits: Limits, max_damage: float) -> dict[str, tuple[float, ...]]:
    """Return the fields of `QuantityBounds` for each limited quantity."""
    ranking_measures = list_ranking_measures(limits)
    return {
        name: (*interval, name not in limits.assumed_quantities, name in ranking_measures)
        for name, interval in (limits.get_bounds() | {BUTTON_DAMAGE: (-math.inf, max_damage)}).items()
    }


def _split_columns(table: Floats) -> list[Floats]:
    """Return the columns of `table`. A constant one becomes a scalar, which needs no indexing."""
    return [np.asarray(column[0]) if len(set(column.tolist())) == 1 else column.copy() for column in table.T]
