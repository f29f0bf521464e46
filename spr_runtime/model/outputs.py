"""A network's outputs for one joint, by name, apart from the logits."""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from spr_runtime.model.card import Card
from spr_runtime.model.session import Tensors
from spr_runtime.outcome import ForceCurve
from spr_runtime.quantities import PROCESS_QUANTITIES, FailureMode


class NetworkOutputs(NamedTuple):
    half_widths: dict[str, float]
    """Of the 90% intervals, with the plant's frictions unknown if the model distinguishes that case."""
    calibrated_half_widths: dict[str, float]
    """With the plant's frictions known."""
    risks: dict[str, float]
    process: dict[str, float]
    force_curve: ForceCurve | None
    failure_mode: FailureMode | None = None

    def is_finite(self) -> bool:
        tables = (self.half_widths, self.calibrated_half_widths, self.risks, self.process)
        total = sum([sum(table.values()) for table in tables]) + sum(map(sum, self.force_curve or ()))
        return math.isfinite(total)


def split_outputs(outputs: Tensors, card: Card) -> list[NetworkOutputs]:
    """Return the named outputs of each row of a batch."""

    def name_columns(output_name: str, column_names: Sequence[str]) -> list[dict[str, float]]:
        return [dict(zip(column_names, row, strict=True)) for row in outputs[output_name].tolist()]

    half_widths = name_columns("half_width", card.intervals)
    risks = name_columns("risk", card.defects)
    if not card.measures:
        return [NetworkOutputs(widths, widths, row, {}, None) for widths, row in zip(half_widths, risks, strict=True)]
    calibrated_half_widths = name_columns("calibrated_half_width", card.intervals)
    process = [
        {name: row[name] for name in PROCESS_QUANTITIES if name in row}
        for row in name_columns("measures", card.measures)
    ]
    curves: Sequence[ForceCurve | None] = [None] * len(risks)
    if card.curve_points:  # an array takes an eighth of the memory of a tuple
        curves = [ForceCurve(*[array("f", row.tobytes()) for row in curve]) for curve in outputs["force_curve"]]
    modes: Sequence[FailureMode | None] = [None] * len(risks)
    if card.failure_modes:
        modes = [card.failure_modes[index] for index in outputs["failure_mode"].argmax(axis=1).tolist()]
    return list(map(NetworkOutputs, half_widths, calibrated_half_widths, risks, process, curves, modes))
