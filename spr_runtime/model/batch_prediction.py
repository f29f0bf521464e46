"""Batch prediction with the network that gives the measures directly, without decoding a section."""

from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Float32s, Floats
from spr_runtime.model.features import HEAD
from spr_runtime.model.force_control import propagate_force_uncertainty, solve_head_heights
from spr_runtime.model.network import Network
from spr_runtime.quantities import PEAK_FORCE

DIRECT_BATCH_SIZE = 256  # onnxruntime never releases the memory of its largest batch


class BatchOutputs(NamedTuple):
    """The network's outputs by name, each of shape (joints,) and in the unit of its quantity."""

    values: dict[str, Floats]
    half_widths: dict[str, Floats]
    calibrated_half_widths: dict[str, Floats]
    risks: dict[str, Floats]
    reachable: Bools
    """False where a set force would leave the head outside the model's range of heights."""


def predict_batch(network: Network, conditions: Float32s, noise: Float32s, forces_kn: Floats | None) -> BatchOutputs:
    """Predict `conditions`, shape (joints, inputs), all with the same `noise`, shape (1, noises).

    `forces_kn`, shape (joints,), overrides the head heights in `conditions`.
    """
    noises = np.tile(noise, (len(conditions), 1))
    if forces_kn is None:
        return _predict_at_head_heights(network, conditions, noises)
    card = network.card
    solutions = solve_head_heights(network, conditions, noises, forces_kn.astype(np.float32))
    solved_conditions = conditions.copy()
    solved_conditions[:, card.inputs.index(HEAD)] = solutions.head_mm
    outputs = _predict_at_head_heights(network, solved_conditions, noises)
    slopes = _split_columns(card.measures, solutions.slopes)
    return outputs._replace(
        values=outputs.values | {PEAK_FORCE: forces_kn},
        half_widths=propagate_force_uncertainty(outputs.half_widths, slopes),
        calibrated_half_widths=propagate_force_uncertainty(outputs.calibrated_half_widths, slopes),
        reachable=(solutions.min_force_kn <= forces_kn) & (forces_kn <= solutions.max_force_kn),
    )


def _predict_at_head_heights(network: Network, conditions: Float32s, noises: Float32s) -> BatchOutputs:
    card = network.card
    outputs = network.run_measures(conditions, noises)
    return BatchOutputs(
        values=_split_columns(card.measures, outputs["measures"]),
        half_widths=_split_columns(card.intervals, outputs["half_width"]),
        calibrated_half_widths=_split_columns(card.intervals, outputs["calibrated_half_width"]),
        risks=_split_columns(card.defects, outputs["risk"]),
        reachable=np.ones(len(conditions), np.bool_),
    )


def _split_columns(names: list[str], table: Float32s) -> dict[str, Floats]:
    return dict(zip(names, np.ascontiguousarray(table.T, float), strict=True))
