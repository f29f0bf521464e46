"""Detection of a fit that no plausible friction or tool explains, which points to an error in the lab's table."""

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.dataset import CalibrationDataset
from spr_runtime.calibration.offsets import Offsets
from spr_runtime.calibration.outliers import RATIO_QUANTITIES, SUMMED_SIDES_RATIOS
from spr_runtime.errors import Reason
from spr_runtime.quantities import PEAK_FORCE

# Ratios of measured to predicted values. Those of the simulated plants are between 0.7 and 1.3.
USUAL_RATIOS = (0.55, 1.4)
MAX_OFFSET_FRACTION = 0.12  # of the prediction; it applies outside USUAL_RATIOS
# The fit can explain a small length that is doubled, so this ratio is rejected whatever the offset.
MAX_EXPLAINED_RATIO = 1.7
MIN_DIFFERENCE_MM = 0.12  # a ratio of shorter lengths is within the model's own error
MAX_SCALE_SPREAD = 1.2  # between the ratios of lengths that share one scale error


def find_implausible_fit(
    dataset: CalibrationDataset, predicted: Floats, used: Bools, offsets: Offsets
) -> Reason | None:
    """Return why the fit is implausible, or None. `predicted` has no calibration; it and `used` are (joints, names).

    `offsets` are what the fitted conditions and tools leave unexplained.
    """
    ratios = {}
    implausible_names = []
    for column, name in enumerate(dataset.names):
        rows = used[:, column] & (predicted[:, column] > 0)
        if name not in RATIO_QUANTITIES or not rows.any():
            continue
        measured, expected = dataset.measured[rows, column], predicted[rows, column]
        ratio = ratios[name] = float(np.median(measured / expected))
        offset_fraction = offsets.get(name, 0.0) / (1.0 if name == PEAK_FORCE else np.median(expected))
        is_unexplained = np.sign(ratio - 1) * offset_fraction > MAX_OFFSET_FRACTION or ratio > MAX_EXPLAINED_RATIO
        is_large = not USUAL_RATIOS[0] < ratio < USUAL_RATIOS[1]
        if is_unexplained and is_large and abs(np.median(measured - expected)) > MIN_DIFFERENCE_MM:
            implausible_names.append(name)
    if not implausible_names:
        return None
    name = implausible_names[0]
    cause, question = _suggest_cause(name, ratios)
    text = f"{name} is {ratios[name]:.2g} times what the model predicts, which no plausible friction or tool explains"
    return Reason("implausible_fit", f"{text} ({question})", {"quantity": name, "ratio": ratios[name], "cause": cause})


def _suggest_cause(name: str, ratios: dict[str, float]) -> tuple[str, str]:
    """Return a code and a question for the most likely error in the column `name`."""
    if name == PEAK_FORCE:
        return "force_unit", "is the force in kN, and is the gun's load cell calibrated?"
    length_ratios = [ratio for other, ratio in ratios.items() if other != PEAK_FORCE]
    if len(length_ratios) > 1 and max(length_ratios) < MAX_SCALE_SPREAD * min(length_ratios):
        return (
            "scale",
            "the other lengths differ similarly; is the scale of the images correct, and are both sides averaged?",
        )
    if SUMMED_SIDES_RATIOS[0] < ratios[name] < SUMMED_SIDES_RATIOS[1]:
        return "summed_sides", "are the left and the right side summed?"
    return "other_measure", "does the column contain this measure, and are the rivets, dies and sheets correct?"
