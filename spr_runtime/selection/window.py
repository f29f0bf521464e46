"""The process window: the values of two inputs at which one stack is OK, also at its thickness tolerances."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import product
from typing import Any

import numpy as np

from spr_runtime.errors import InputError, OutOfRangeError, Reason
from spr_runtime.limits import Limits, Verdict, describe_unchecked_limits
from spr_runtime.model.result import Provenance
from spr_runtime.outcome import STRENGTH_DETAILS
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import QUANTITIES
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.axes import Axis, AxisSpec, parse_axis, replace_input
from spr_runtime.selection.tolerances import Tolerances, ToleranceSpec
from spr_runtime.selection.verification import (
    NO_SUCH_JOINT,
    Verification,
    Verifier,
    replace_infinity,
    require_limits_type,
)

DEFAULT_X = "rivet_length_mm"
DEFAULT_Y = "die_depth_mm"

GridIndex = tuple[int, int]
"""A column and a row."""


class CellState(StrEnum):
    OK = "OK"
    NOMINAL_ONLY = "NOMINAL_ONLY"
    """OK with nominal sheets, but not at every tolerance."""
    NOT_DECIDABLE = "NOT_DECIDABLE"
    NOT_OK = "NOT_OK"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    """The joint is outside the model's range, or is invalid, as with a pip that is too high for its die."""


@dataclass(frozen=True, slots=True)
class Cell:
    x: float
    y: float
    verification: Verification | None
    """None if the two values give no valid joint."""
    invalid_reason: Reason | None = None

    @property
    def joint(self) -> Joint | None:
        return self.verification.nominal.joint if self.verification else None

    @property
    def state(self) -> CellState:
        verdict = self.verification.nominal.verdict if self.verification else None
        if self.verification and verdict == Verdict.OK:
            return CellState.OK if self.verification.passed else CellState.NOMINAL_ONLY
        return CellState(verdict.value) if verdict else CellState.OUT_OF_RANGE

    @property
    def limited_by(self) -> tuple[str, ...]:
        """The quantities and defects that prevent an OK verdict."""
        return self.verification.worst_check.failed_subjects if self.verification else (NO_SUCH_JOINT,)

    @property
    def why_not(self) -> str:
        return self.verification.failure_text if self.verification else str(self.invalid_reason)

    @property
    def caveat(self) -> str:
        """Empty, unless a part of the tolerances was not checked, or the button may crack."""
        return self.verification.caveat if self.verification else ""

    @property
    def margin_mm(self) -> float:
        """The minimum over the tolerances, and -inf unless the cell is OK."""
        return self.verification.worst_check.margin_mm if self.verification else -np.inf

    def as_dict(self) -> dict[str, Any]:
        nominal = self.verification.nominal if self.verification else None
        result = nominal.result if nominal else None
        return {
            "x": self.x,
            "y": self.y,
            "state": self.state.value,
            "verdict": nominal.verdict.value if nominal and nominal.verdict else None,
            "limited_by": list(self.limited_by),
            "why_not": self.why_not,
            "caveat": self.caveat or None,
            "margin_mm": replace_infinity(self.margin_mm),
            "rivet": str(nominal.joint.rivet) if nominal else None,
            "die": str(nominal.joint.die) if nominal else None,
            "values": {name: result.value(name) for name in QUANTITIES} if result else None,
            "intervals": result.serialize_intervals() if result else None,
            **(result.serialize_strength_details() if result else dict.fromkeys(STRENGTH_DETAILS)),
        }


@dataclass(frozen=True)
class Window:
    """A grid of cells. All values are predictions."""

    joint: Joint
    """The source of all inputs except the two that vary."""
    x: Axis
    y: Axis
    cells: tuple[tuple[Cell, ...], ...] = field(repr=False)
    """A row for each value of `y`, with a cell for each value of `x`."""
    limits: Limits
    tolerances: Tolerances
    provenance: Provenance = field(repr=False)

    def __iter__(self) -> Iterator[Cell]:
        return (cell for row in self.cells for cell in row)

    @property
    def ok(self) -> list[Cell]:
        return [cell for cell in self if cell.state == CellState.OK]

    @property
    def centre(self) -> Cell | None:
        """The OK cell that is the most steps from any other kind of cell. The larger margin breaks a tie."""
        inside = self._find_ok_indices()
        padded_grid = product(range(-1, len(self.x.values) + 1), range(-1, len(self.y.values) + 1))
        outside = np.array([complex(*index) for index in padded_grid if index not in inside])
        depths = {index: np.abs(outside - complex(*index)).min() for index in inside}
        deepest = max(sorted(inside), key=lambda index: (depths[index], self._get_cell(index).margin_mm), default=None)
        return deepest and self._get_cell(deepest)

    @property
    def edges(self) -> dict[str, list[str]]:
        """What limits the OK region in each direction, the most common first. It is empty at the end of an axis."""
        inside = self._find_ok_indices()
        directions = {
            f"less {self.x.name}": (-1, 0),
            f"more {self.x.name}": (1, 0),
            f"less {self.y.name}": (0, -1),
            f"more {self.y.name}": (0, 1),
        }
        edges = {}
        for direction, (column_step, row_step) in directions.items():
            neighbours = [(column + column_step, row + row_step) for column, row in sorted(inside)]
            edges[direction] = _rank_limiting_subjects(
                [self._get_cell(index) for index in neighbours if self._is_in_grid(index)]
            )
        return edges if inside else {}

    @property
    def limited_by(self) -> list[str]:
        """What limits any cell that the model could predict, the most common first."""
        return _rank_limiting_subjects([cell for cell in self if cell.state != CellState.OUT_OF_RANGE])

    @property
    def unchecked(self) -> list[str]:
        """The quantities that the model does not give, so that their assumed limits were not checked."""
        assessments = [cell.verification.nominal.assessment for cell in self if cell.verification]
        available = [assessment for assessment in assessments if assessment]
        passed = [assessment for assessment in available if assessment.verdict == Verdict.OK]
        return list(dict.fromkeys(name for assessment in passed or available for name in assessment.unchecked))

    @property
    def caveats(self) -> list[str]:
        """Sentences on the requirements that were not checked, and on the risk of a cracked button."""
        verifications = [cell.verification for cell in self.ok if cell.verification]
        tolerance_counts = Counter(filter(None, (each.tolerance_caveat for each in verifications)))
        crack_counts = Counter(filter(None, (each.crack_caveat for each in verifications)))
        cell_caveats = [
            f"{caveat} A similar caveat holds for {counts.total()} of the OK cells."
            for counts in (tolerance_counts, crack_counts)
            for caveat, _ in counts.most_common(1)
        ]
        return [*describe_unchecked_limits(self.unchecked), *cell_caveats]

    def record(self) -> dict[str, Any]:
        """Return the window and its provenance, in JSON types."""
        centre = self.centre
        corners = centre.verification.corners if centre and centre.verification else ()
        return {
            "joint": self.joint.as_dict(),
            "x": {"name": self.x.name, "values": list(self.x.values)},
            "y": {"name": self.y.name, "values": list(self.y.values)},
            "cells": [cell.as_dict() for cell in self],
            "ok_cells": len(self.ok),
            "centre": centre and centre.as_dict() | {"at_tolerances": [corner.as_dict() for corner in corners]},
            "edges": self.edges,
            "limited_by": self.limited_by,
            "limits": self.limits.as_dict(),
            "standard": self.limits.standard and self.limits.standard.source,
            "unchecked": self.unchecked,
            "caveats": self.caveats,
            "tolerances": self.tolerances.to_strings(),
            **self.provenance.as_dict(),
        }

    def _find_ok_indices(self) -> set[GridIndex]:
        indices = product(range(len(self.x.values)), range(len(self.y.values)))
        return {index for index in indices if self._get_cell(index).state == CellState.OK}

    def _is_in_grid(self, index: GridIndex) -> bool:
        column, row = index
        return 0 <= column < len(self.x.values) and 0 <= row < len(self.y.values)

    def _get_cell(self, index: GridIndex) -> Cell:
        column, row = index
        return self.cells[row][column]


def window(
    joint: Joint,
    limits: Limits,
    x: AxisSpec = DEFAULT_X,
    y: AxisSpec = DEFAULT_Y,
    *,
    tolerance: ToleranceSpec = (),
    catalogue: Catalogue | None = None,
    predictor: Predictor | None = None,
) -> Window:
    """Find where `joint` is OK as two of its inputs vary. Each cell is judged on decoded sections, as in `predict`.

    An axis is an input's name, "NAME=FROM:TO:STEP", or a name and its values. `catalogue` is for a `tolerance` that
    names a custom material. Raise `OutOfRangeError` if the model covers no cell.
    """
    if not isinstance(joint, Joint):
        raise InputError(f"expected a Joint, not {joint!r}", "invalid_joint", joint=repr(joint))
    x_axis = parse_axis(x, joint)
    y_axis = parse_axis(y, joint)
    if x_axis.name == y_axis.name or {x_axis.name, y_axis.name} == {"head_height_mm", "force_kn"}:
        raise InputError(
            f"the axes are {x_axis.name} and {y_axis.name}; expected two inputs that are free of each other",
            "dependent_axes",
            x=x_axis.name,
            y=y_axis.name,
        )
    require_limits_type(limits)
    verifier = Verifier.from_arguments(tolerance, predictor, catalogue)
    cells = _evaluate_cells(joint, x_axis, y_axis, limits, verifier)
    covered = [point for point, cell in cells.items() if cell.state != CellState.OUT_OF_RANGE]
    if not covered:
        raise _build_range_error(list(cells.values()))
    x_axis = _trim_axis(x_axis, [x_value for x_value, _ in covered])
    y_axis = _trim_axis(y_axis, [y_value for _, y_value in covered])
    rows = tuple(tuple(cells[x_value, y_value] for x_value in x_axis.values) for y_value in y_axis.values)
    return Window(joint, x_axis, y_axis, rows, limits, verifier.tolerances, verifier.predictor.provenance)


def _evaluate_cells(
    joint: Joint, x: Axis, y: Axis, limits: Limits, verifier: Verifier
) -> dict[tuple[float, float], Cell]:
    cells = {}
    joints = {}
    for x_value, y_value in product(x.values, y.values):
        try:
            joints[x_value, y_value] = _replace_inputs(joint, (x.name, x_value), (y.name, y_value))
        except InputError as error:
            cells[x_value, y_value] = Cell(x_value, y_value, None, error.reason)
    resolved_limits = list(map(limits.resolve_for, joints.values()))
    for point, verification in zip(joints, verifier.verify_joints(list(joints.values()), resolved_limits), strict=True):
        cells[point] = Cell(*point, verification)
    return cells


def _replace_inputs(joint: Joint, first: tuple[str, float], second: tuple[str, float]) -> Joint:
    """Apply both changes in an order that is valid. A high pip, for example, may need the deeper die first."""
    try:
        return replace_input(replace_input(joint, *first), *second)
    except InputError:
        return replace_input(replace_input(joint, *second), *first)


def _trim_axis(axis: Axis, covered: Sequence[float]) -> Axis:
    """End a default axis one value past the model's range."""
    if not axis.is_default:
        return axis
    first = max(axis.values.index(min(covered)) - 1, 0)
    last = axis.values.index(max(covered)) + 1
    return axis._replace(values=axis.values[first : last + 1])


def _build_range_error(cells: Sequence[Cell]) -> OutOfRangeError:
    """Report the most common error, since that is the one that affects several rows and columns."""
    errors = [error for cell in cells if cell.verification and (error := cell.verification.nominal.range_error)]
    reasons = [(error.reason.text, error.subject) for error in errors] or [(cell.why_not, None) for cell in cells]
    (((reason, subject), _),) = Counter(reasons).most_common(1)
    return OutOfRangeError(f"the model covers no part of this window: {reason}", "window_out_of_range", subject=subject)


def _rank_limiting_subjects(cells: Sequence[Cell]) -> list[str]:
    return [subject for subject, _ in Counter(name for cell in cells for name in cell.limited_by).most_common()]
