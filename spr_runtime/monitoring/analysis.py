"""The part of a judgement that depends only on a joint's own readings, and not on limits or on earlier joints."""

from collections.abc import Sequence
from typing import NamedTuple

from spr_runtime.errors import Reason
from spr_runtime.model.pipeline import Model
from spr_runtime.monitoring.estimation import InferredOutcome, build_readings_outcome, predict_risks
from spr_runtime.monitoring.faults import Anomaly
from spr_runtime.monitoring.force_curve import Recording, is_plausible_peak, preprocess_curve
from spr_runtime.monitoring.recipe_model import Comparison, RecipeModel
from spr_runtime.monitoring.set_joint import SetJoint


class Analysis(NamedTuple):
    joint: SetJoint
    recipe: RecipeModel | None
    """None if it was not taught."""
    recording: Recording
    comparison: Comparison
    estimate: InferredOutcome | None = None
    """None if the joint has an anomaly, or its recipe has no estimator."""

    @property
    def readings(self) -> tuple[float | None, float | None]:
        """The head height in mm, and the higher of the curve's and the controller's peak in kN."""
        peaks_kn = [peak for peak in (self.recording.peak_kn, self.joint.peak_force_kn) if peak]
        return self.joint.head_height_mm, max(filter(is_plausible_peak, peaks_kn), default=None)

    def build_readings_outcome(self) -> InferredOutcome:
        return build_readings_outcome(*self.readings, self.recipe.joint if self.recipe else None)


def analyze_joints(joints: Sequence[SetJoint], recipes: Sequence[RecipeModel | None], model: Model) -> list[Analysis]:
    """Analyze each joint by the recipe at its index. One network call for all is much faster than one for each."""
    analyses = list(map(_compare_joint, joints, recipes))
    inliers = [
        (index, recipe.estimator, recipe.estimator.estimate_conditions(residual, joint.head_height_mm))
        for index, (joint, recipe, _, (anomalies, residual, _), _) in enumerate(analyses)
        if recipe and recipe.estimator and residual is not None and not anomalies
    ]
    predicted = predict_risks(model, [conditions for _, _, conditions in inliers])
    for (index, estimator, conditions), risks in zip(inliers, predicted, strict=True):
        estimate = estimator.build_outcome(conditions, risks, *analyses[index].readings)
        analyses[index] = analyses[index]._replace(estimate=estimate)
    return analyses


def describe_unknown_recipe(recipe_id: str) -> Reason:
    return Reason("recipe_not_taught", f"the reference has no recipe {recipe_id!r:.80}", {"recipe": recipe_id})


def _compare_joint(joint: SetJoint, recipe: RecipeModel | None) -> Analysis:
    recording = preprocess_curve(joint, recipe.assumed_step_mm if recipe else None)
    if recipe is None:
        return Analysis(joint, None, recording, Comparison([Anomaly(None, describe_unknown_recipe(joint.joint))]))
    return Analysis(joint, recipe, recording, recipe.compare_joint(joint, recording))
