"""The sensor model of the stand-in line: a controller's readings of a simulated joint. All errors are assumptions."""

from typing import NamedTuple

import numpy as np
from stand_in_line import Run

import spr_runtime as spr

STEP_MM = 1 / 45
FULL_SCALE_COUNTS = 4095
KN_PER_COUNT = 0.03
NOISE_STD_COUNTS = 2.0
GUN_GAIN_STD = 0.05  # from gun to gun
GAIN_STD = 0.01  # from joint to joint
OFFSET_RANGE_KN = (0.0, 2.0)  # in addition to the clamp force
OFFSET_STD_KN = 0.1
COMPLIANCE_RANGE_MM_PER_KN = (0.01, 0.025)
GAUGE_STD_MM = 0.02

# The simulator needs a rivet. Without one the punch meets the stack at once, and the gun stops at its usual force.
BARE_STACK_MM_PER_KN = 0.003


class SimulatedGun(NamedTuple):
    gain: float
    offset_kn: float
    compliance_mm_per_kn: float
    gain_std: float

    @staticmethod
    def sample_gun(rng: np.random.Generator, gain_std: float = GAIN_STD) -> "SimulatedGun":
        gain = rng.normal(1, GUN_GAIN_STD)
        return SimulatedGun(gain, rng.uniform(*OFFSET_RANGE_KN), rng.uniform(*COMPLIANCE_RANGE_MM_PER_KN), gain_std)

    def record_joint(self, run: Run, rng: np.random.Generator, step_mm: float = STEP_MM) -> spr.SetJoint:
        """Return the readings, in 12-bit counts. The last sample lies at a random point of the stroke's last step."""
        forces_kn = np.array(run.forces_kn)
        strokes_mm = np.linspace(0, run.stroke_mm, len(forces_kn))
        travel_mm = np.maximum.accumulate(strokes_mm + self.compliance_mm_per_kn * forces_kn)
        sample_positions_mm = np.arange(travel_mm[-1] - rng.uniform(0, STEP_MM), 0, -step_mm)[::-1]
        gain = self.gain * rng.normal(1, self.gain_std)
        offset_kn = run.clamp_kn + rng.normal(self.offset_kn, OFFSET_STD_KN)
        counts = (gain * np.interp(sample_positions_mm, travel_mm, forces_kn) + offset_kn) / KN_PER_COUNT
        counts = np.rint(rng.normal(counts, NOISE_STD_COUNTS)).clip(0, FULL_SCALE_COUNTS)
        true_mm = (run.stack_mm, run.rivet_length_mm, run.values["head_height_mm"])
        stack_mm, rivet_length_mm, head_height_mm = rng.normal(true_mm, GAUGE_STD_MM).round(2).tolist()
        return spr.SetJoint(
            id=run.name,
            joint=run.recipe,
            stack_mm=stack_mm,
            rivet_length_mm=rivet_length_mm,
            head_height_mm=head_height_mm,
            force_curve=counts,
            stroke_step_mm=step_mm,
            force_scale_kn=KN_PER_COUNT,
        )


def remove_rivet(good_run: Run) -> Run:
    peak_kn = good_run.forces_kn[-1]
    indentation_mm = BARE_STACK_MM_PER_KN * peak_kn
    values = {"head_height_mm": -indentation_mm}
    changes = {"rivet_length_mm": 0.0, "values": values, "stroke_mm": indentation_mm, "forces_kn": [0.0, peak_kn]}
    return good_run._replace(name="no rivet", fault="no_rivet", **changes)
