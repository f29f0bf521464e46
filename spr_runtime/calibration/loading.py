"""Building a model's correction from a calibration file, or from the calibration in a tuned model's card."""

from dataclasses import replace

from spr_runtime.calibration.building import build_plant_correction
from spr_runtime.calibration.corrections import PlantCorrection, UniformCorrection
from spr_runtime.calibration.cracks import find_crack_evidence
from spr_runtime.calibration.failures import FailureIndex
from spr_runtime.calibration.fit import NoImprovementError, fit_calibration
from spr_runtime.calibration.outliers import remove_gauge_columns
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.tuned import read_tuned_calibration
from spr_runtime.errors import InputError, SprError
from spr_runtime.model.correction import Correction
from spr_runtime.model.pipeline import Model
from spr_runtime.recipe.materials.cracking import CrackEvidence
from spr_runtime.storage import StrPath


def load_correction(path: StrPath, model: Model) -> Correction:
    """Return the correction of `model` by the calibration at `path`. Refit one that was made for another model."""
    stored = Calibration.load(path)
    # Records store the correction's name, and a replay compares it, so its wording must not change.
    if stored.model_sha256 == model.card.sha256:
        return _build_correction(stored, f"{stored.format_joint_count()}, {stored.digest[:12]}", model)
    try:
        refitted = fit_calibration(remove_gauge_columns(stored.joints), model, stored.table, accept_implausible=True)
    except SprError as error:
        cause = "the fit does not reduce its error" if isinstance(error, NoImprovementError) else error.reason.text
        raise InputError(
            f"{path} was made for another model, and its joints cannot be fitted to this one: {cause}. "
            f"Calibrate on your table again, or use its original model (SHA-256 {stored.model_sha256[:12]})",
            "calibration_model_mismatch",
            path=str(path),
            model_sha256=stored.model_sha256,
            cause=error.reason.code,
        ) from error
    name = f"{refitted.format_joint_count()}, {stored.digest[:12]}, fitted anew to this model"
    return _build_correction(refitted, name, model)


def compute_crack_evidence(calibration: Calibration, model: Model) -> tuple[CrackEvidence, ...]:
    """Return the evidence that `model` has after loading `calibration`, which was fitted to it."""
    return _build_correction(calibration, "", model).crack_evidence


def build_tuned_correction(model: Model) -> Correction | None:
    """Return the unnamed correction with the intervals and failures of the plant that `model` was tuned on."""
    plant = read_tuned_calibration(model)
    return _build_with_failures(plant, None, model, plant.repeats, has_real_coupons=False) if plant else None


def _build_correction(calibration: Calibration, name: str, model: Model) -> Correction:
    if calibration.width_factors is not None:
        return UniformCorrection(name, calibration.site, calibration.offsets, calibration.width_factors)
    tuning_repeats = plant.repeats if (plant := read_tuned_calibration(model)) else []
    repeats = [*calibration.repeats, *tuning_repeats]
    correction = _build_with_failures(
        calibration, name, model, repeats, has_real_coupons=not calibration.table.simulated
    )
    return replace(correction, unfitted_measures=calibration.unfitted_button_measures)


def _build_with_failures(
    calibration: Calibration, name: str | None, model: Model, repeats: list[list[MeasuredJoint]], has_real_coupons: bool
) -> PlantCorrection:
    failures = FailureIndex(repeats, calibration.find_suspected_recipes())
    correction = replace(build_plant_correction(calibration, model), name=name, failures=failures)
    crack_evidence = find_crack_evidence(repeats, model.with_correction(correction), has_real_coupons)
    return replace(correction, crack_evidence=crack_evidence)
