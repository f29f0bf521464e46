"""Request bodies for the simulated line."""

import itertools

from runtime.monitoring.simulated import list_shift_joints

LIMIT_OPTIONS = ("--min-interlock", 0.1, "--max-head-gap", 1)
GOOD_JOINT = list_shift_joints("rail")[0].as_dict()
_serial_numbers = itertools.count(1)


def create_joint_body(**changes):
    """Return a good joint with an id and a curve of its own, because a repeated curve is held."""
    serial_number = next(_serial_numbers)
    forces_kn = [force_kn + serial_number * 1e-6 for force_kn in GOOD_JOINT["force_curve"]]
    return GOOD_JOINT | {"id": f"joint-{serial_number}", "force_curve": forces_kn} | changes
