"""For a rivet that is set to a force, the head height at which the model predicts that force."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Float32s, Floats
from spr_runtime.errors import OutOfRangeError
from spr_runtime.model.card import Card
from spr_runtime.model.features import HEAD, SHANK
from spr_runtime.model.input_domain import SIMULATOR_ADVICE
from spr_runtime.model.network import Network
from spr_runtime.model.outputs import NetworkOutputs
from spr_runtime.outcome import ForceCurve
from spr_runtime.quantities import PEAK_FORCE
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM

HEIGHT_COUNT = 9  # sampled across the model's range
MIN_RELATIVE_RISE = 1e-3  # of the force, from one sampled height to the next
# Rows past a multiple of the SIMD width take scalar code, so their last digits would depend on the batch.
ROW_MULTIPLE = 16


class HeadHeightSolutions(NamedTuple):
    """The solutions for a batch. Each array has a row for each joint."""

    head_mm: Float32s
    min_force_kn: Float32s
    """The force at the highest head in the model's range."""
    max_force_kn: Float32s
    slopes: Float32s
    """Shape (joints, the card's measures): the derivative of each measure with respect to the force, per kN."""


def solve_head_heights(
    network: Network, conditions: Float32s, noise: Float32s, forces_kn: Float32s
) -> HeadHeightSolutions:
    """Solve for the head heights of rows of the network's inputs. An unreachable force gets the nearest height."""
    card, joint_count = network.card, len(conditions)
    lowest, highest = card.ranges[HEAD]
    scales = conditions[:, card.inputs.index(SHANK)] / REFERENCE_SHANK_MM
    heads_mm = np.outer(scales, np.linspace(highest, lowest, HEIGHT_COUNT, dtype=np.float32))
    sample_count = heads_mm.size
    joint_indices = np.arange(sample_count + -sample_count % ROW_MULTIPLE) % sample_count // HEIGHT_COUNT
    samples = conditions[joint_indices]
    samples[:sample_count, card.inputs.index(HEAD)] = heads_mm.ravel()
    measures = network.run_measures(samples, noise[joint_indices], ["measures"])["measures"]
    measures = measures[:sample_count].reshape(joint_count, HEIGHT_COUNT, -1)
    peaks_kn = np.maximum.accumulate(measures[..., card.measures.index(PEAK_FORCE)], axis=1)

    rows = np.arange(joint_count)
    before = ((peaks_kn < forces_kn[:, None]).sum(axis=1) - 1).clip(0, HEIGHT_COUNT - 2)
    after = before + 1
    rise_kn = np.maximum(peaks_kn[rows, after] - peaks_kn[rows, before], MIN_RELATIVE_RISE * forces_kn)
    fraction = ((forces_kn - peaks_kn[rows, before]) / rise_kn).clip(0, 1)
    head_mm = heads_mm[rows, before] + fraction * (heads_mm[rows, after] - heads_mm[rows, before])
    slopes = (measures[rows, after] - measures[rows, before]) / rise_kn[:, None]
    return HeadHeightSolutions(head_mm, peaks_kn[:, 0], peaks_kn[:, -1], slopes)


def find_force_violation(joint: Joint, min_kn: float, max_kn: float, card: Card) -> OutOfRangeError | None:
    """Return an error if the joint's force would leave its head outside the model's range of heights."""
    if joint.force_kn is None or min_kn <= joint.force_kn <= max_kn:
        return None
    lowest, highest = (joint.rivet.scale * bound for bound in card.ranges[HEAD])
    return OutOfRangeError(
        f"force_kn is {joint.force_kn:g}, outside the range for this joint: {min_kn:.1f} to {max_kn:.1f} kN "
        f"bring its head from {highest:+.2f} to {lowest:+.2f} mm",
        "force_out_of_range",
        advice=SIMULATOR_ADVICE,
        subject="force_kn",
        value=joint.force_kn,
        low=min_kn,
        high=max_kn,
    )


class HeadHeightSolution(NamedTuple):
    """The set force of one joint, and the derivative of each measure with respect to it."""

    force_kn: float
    slopes: dict[str, float]

    def apply_to(self, outputs: NetworkOutputs) -> NetworkOutputs:
        """Return `outputs`, which are those at the solved head height, with exactly the set force."""
        curve = outputs.force_curve
        if curve:
            factor = self.force_kn / outputs.process[PEAK_FORCE]
            curve = ForceCurve(curve.stroke_mm, array("f", [factor * force for force in curve.force_kn]))
        return outputs._replace(
            half_widths=propagate_force_uncertainty(outputs.half_widths, self.slopes),
            calibrated_half_widths=propagate_force_uncertainty(outputs.calibrated_half_widths, self.slopes),
            process=outputs.process | {PEAK_FORCE: self.force_kn},
            force_curve=curve,
        )


def propagate_force_uncertainty[Value: (float, Floats)](
    half_widths: Mapping[str, Value], slopes: Mapping[str, Value]
) -> dict[str, Value]:
    """Propagate the uncertainty of the predicted force to the other quantities, since a set force has none."""
    force_width_kn = half_widths[PEAK_FORCE]
    widths = {
        name: (width**2 + (force_width_kn * slopes.get(name, 0.0)) ** 2) ** 0.5 for name, width in half_widths.items()
    }
    return widths | {PEAK_FORCE: 0 * force_width_kn}
