"""Building the correction that a stored calibration describes."""

from collections.abc import Sequence

import numpy as np

from spr_runtime.calibration.corrections import PlantCorrection
from spr_runtime.calibration.neighbours import NeighbourRegression
from spr_runtime.calibration.offsets import Offsets
from spr_runtime.calibration.recipe_distance import index_recipes
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.strength import PlantStrengths
from spr_runtime.calibration.tools import PlantTools
from spr_runtime.model.correction import StrengthTests
from spr_runtime.model.pipeline import Model
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import is_brittle


def build_plant_correction(calibration: Calibration, model: Model) -> PlantCorrection:
    """Return the unnamed correction of `model`, without the plant's failures and crack evidence."""
    recipes, recipe_index = calibration.recipes, index_recipes(calibration.repeats)

    def build_regression(names: Sequence[str], offsets: Offsets) -> NeighbourRegression:
        weights = np.array([[recipe.weights.get(name, 0.0) for name in names] for recipe in recipes])
        residuals = np.array([[recipe.remainders.get(name, 0.0) for name in names] for recipe in recipes])
        return NeighbourRegression(names, recipe_index, weights, residuals, offsets)

    fits, table = calibration.strengths, calibration.table
    return PlantCorrection(
        None,
        calibration.site,
        PlantTools(calibration.tools, model.card.ranges),
        build_regression(list(dict.fromkeys([*calibration.spreads, *calibration.offsets])), calibration.offsets),
        calibration.spreads,
        strengths=PlantStrengths(fits, build_regression(list(fits), dict.fromkeys(fits, 0.0))) if fits else None,
        strength_tests={
            name: StrengthTests(fit.stacks, table.simulated, table.grip_radius_mm, _has_brittle_test(calibration, name))
            for name, fit in fits.items()
        },
    )


def _has_brittle_test(calibration: Calibration, name: str) -> bool:
    """Return whether the strength `name` is fitted to a real test of a joint with a brittle sheet."""
    tested = (calibration.joints[recipe.joints[0]] for recipe in calibration.recipes if name in recipe.weights)
    sheets = (sheet for row in tested for sheet in Joint.from_dict(row.joint).sheets)
    return not calibration.table.simulated and any(is_brittle(sheet.material) for sheet in sheets)
