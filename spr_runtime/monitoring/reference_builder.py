"""Teaching: building a reference from good joints, with outlier rejection and plausibility checks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from spr_runtime.errors import InputError
from spr_runtime.monitoring.features import Sample
from spr_runtime.monitoring.force_curve import (
    UNKNOWN_STEP_MM,
    describe_missing_reading,
    has_typical_final_drop,
    preprocess_curve,
)
from spr_runtime.monitoring.outliers import reject_outliers
from spr_runtime.monitoring.plausibility import (
    FINAL_DROP_TEXT,
    PeakReadings,
    find_peak_mismatches,
    find_recipe_mismatches,
    find_truncation,
)
from spr_runtime.monitoring.recipe_model import RecipeModel
from spr_runtime.monitoring.reference import (
    ExcludedJoint,
    RecipeIdResolver,
    Reference,
    TaughtJoint,
    TaughtRecipe,
)
from spr_runtime.monitoring.set_joint import GAUGES, SetJoint, get_gauge_readings
from spr_runtime.predictor import Predictor
from spr_runtime.recipe.joint import Joint

MIN_TAUGHT_JOINTS = 10
MAX_TAUGHT_JOINTS = 200  # per recipe: more would not change the baseline
MAX_LISTED_ERRORS = 100
MAX_LISTED_CAUSES = 3
MAX_OUTLIER_FRACTION = 0.2
ASSUMED_TRAVEL_MM = 5.0  # of a recipe's median curve, if the controller gives no travel
TRAVEL = "stroke_step_mm"
OPTIONAL_READINGS = (*GAUGES, TRAVEL)


class _Candidate(NamedTuple):
    """A joint with a valid curve."""

    joint: TaughtJoint
    missing_readings: frozenset[str]
    peak_readings: PeakReadings | None


@dataclass
class _RecipeSamples:
    """The joints of one recipe. Beyond MAX_TAUGHT_JOINTS it keeps every second one, then every fourth, and so on."""

    candidates: list[_Candidate] = field(default_factory=list)
    excluded: list[ExcludedJoint] = field(default_factory=list)
    valid_count: int = 0
    stride: int = 1

    def add_joint(self, joint: SetJoint) -> None:
        curve, error, has_travel, _ = preprocess_curve(joint)
        joint_id = joint.id or f"number {self.valid_count + len(self.excluded) + 1}"
        if error or curve is None:
            self.excluded.append(ExcludedJoint(id=joint_id, reason=str(error)))
            return
        if self.valid_count % self.stride == 0:
            gauges = get_gauge_readings(joint)
            missing = frozenset(compress(OPTIONAL_READINGS, [*np.isnan(gauges), not has_travel]))
            first_kn, *_, previous_kn, last_kn = curve.forces_kn.tolist()
            peaks = None
            if joint.peak_force_kn is not None:
                peaks = PeakReadings(joint.peak_force_kn, curve.peak_kn, first_kn, max(last_kn - previous_kn, 0))
            self.candidates.append(_Candidate(TaughtJoint.from_sample(joint_id, Sample(curve, gauges)), missing, peaks))
        self.valid_count += 1
        if len(self.candidates) > MAX_TAUGHT_JOINTS:
            self.candidates = self.candidates[::2]
            self.stride *= 2

    def find_absent_readings(self) -> list[str]:
        """Return the readings that most joints lack. The gun is taken not to have them."""
        counts = Counter(name for candidate in self.candidates for name in candidate.missing_readings)
        return [name for name in OPTIONAL_READINGS if counts[name] > len(self.candidates) / 2]

    def select_complete_joints(self) -> tuple[list[TaughtJoint], list[ExcludedJoint]]:
        """Return the joints that have each of the gun's readings, and all the other joints."""
        absent = self.find_absent_readings()
        joints, excluded = [], list(self.excluded)
        for joint, missing, _ in self.candidates:
            if failed := [name for name in OPTIONAL_READINGS if name in missing and name not in absent]:
                reason = "; ".join(describe_missing_reading(name).text for name in failed)
                excluded.append(ExcludedJoint(id=joint.id, reason=reason))
            elif TRAVEL in absent and TRAVEL not in missing:
                excluded.append(ExcludedJoint(id=joint.id, reason="it gives its travel, and most other joints do not"))
            else:
                joints.append(joint.model_copy(update={name: None for name in GAUGES if name in absent}))
        return joints, excluded


class _ImplausibleJointsError(Exception):
    """The joints of one recipe contradict that recipe, or each other."""


class ReferenceBuilder:
    """Collects good joints one at a time.

    `recipes` maps each id to its recipe, or to the reason why it has none. If it is None, each id is taught from its
    curves alone. `limits` are the recipes' own limits, by id and by name.
    """

    def __init__(
        self, recipes: Mapping[str, Joint | str] | None, limits: Mapping[str, Mapping[str, float]] | None = None
    ) -> None:
        self._recipes = recipes
        self._limits = limits or {}
        self._id_resolver = RecipeIdResolver(recipes or ())
        self._samples: dict[str, _RecipeSamples] = {}

    def add_joint(self, joint: SetJoint) -> None:
        self._samples.setdefault(self._id_resolver.resolve_id(joint.joint), _RecipeSamples()).add_joint(joint)

    def build_reference(self, predictor: Predictor, source: str = "", input_errors: Sequence[str] = ()) -> Reference:
        """Teach each recipe. Raise `InputError` if none can be taught, or if any has implausible joints.

        `source` names the table of the joints, and `input_errors` are its unreadable rows. Both are stored.
        """
        errors = list(input_errors)
        taught = {}
        rejections = {}
        for recipe_id, samples in self._samples.items():
            joint = None if self._recipes is None else self._recipes.get(recipe_id, "it is not in the table of joints")
            complete, excluded = samples.select_complete_joints()
            if isinstance(joint, str):
                errors.append(f"{recipe_id!r} is not taught: {joint}")
            elif len(complete) < MIN_TAUGHT_JOINTS:
                counts = f"it has {len(complete)} usable joints, and needs {MIN_TAUGHT_JOINTS}"
                errors.append(f"{recipe_id!r} is not taught: {counts}{_format_causes(excluded)}")
            else:
                try:
                    taught[recipe_id] = _teach_recipe(joint, samples, predictor, self._limits.get(recipe_id, {}))
                except _ImplausibleJointsError as error:
                    subject = f"the joints given for {recipe_id!r} cannot be good ones of {joint or 'one recipe'}"
                    rejections[recipe_id] = f"{subject}: {error}"
        if rejections:
            raise InputError("\n".join(rejections.values()), "implausible_taught_joints", recipes=list(rejections))
        if not taught:
            errors = errors[-MAX_LISTED_ERRORS:]
            raise InputError(
                "\n".join(errors) or "there are no joints to teach from", "no_recipe_taught", errors=errors
            )
        return Reference(source=source, recipes=taught, errors=errors)


def _format_causes(excluded: Sequence[ExcludedJoint]) -> str:
    causes = "; ".join(f"{joint.id}: {joint.reason}" for joint in excluded[:MAX_LISTED_CAUSES])
    return f" ({causes}{'; ...' * (len(excluded) > MAX_LISTED_CAUSES)})" if causes else ""


def _teach_recipe(
    joint: Joint | None, collected: _RecipeSamples, predictor: Predictor, limits: Mapping[str, float]
) -> TaughtRecipe:
    joints, excluded = collected.select_complete_joints()
    peak_readings = [candidate.peak_readings for candidate in collected.candidates if candidate.peak_readings]
    _reject_mismatches(find_peak_mismatches(peak_readings, joint))
    assumed_step_mm = None
    if TRAVEL in collected.find_absent_readings():
        joint = None  # the model's curve cannot be compared without the travel
        joints, assumed_step_mm = _scale_to_assumed_travel(joints)
    samples = [taught.to_sample() for taught in joints]
    if has_typical_final_drop([sample.curve for sample in samples]):
        raise _ImplausibleJointsError(FINAL_DROP_TEXT)
    fit_model = partial(RecipeModel, joint, predictor=predictor, assumed_step_mm=assumed_step_mm)
    recipe, outlier_reasons = reject_outliers(samples, lambda inliers, rate: fit_model(inliers, false_alarm_rate=rate))
    outliers = [
        ExcludedJoint(id=joints[index].id, reason=f"it does not fit the rest ({reason})")
        for index, reason in outlier_reasons.items()
    ]
    if len(outliers) > MAX_OUTLIER_FRACTION * len(samples):
        raise _ImplausibleJointsError(
            f"{len(outliers)} of {len(samples)} do not fit the rest{_format_causes(outliers)}"
        )
    if joint:
        _reject_mismatches(find_recipe_mismatches(recipe.baseline, joint))
    if _may_be_truncated(recipe, collected):
        _reject_mismatches(find_truncation(recipe.baseline))
    return TaughtRecipe(
        joint=joint.as_dict() if joint else None,
        taught=[taught for index, taught in enumerate(joints) if index not in outlier_reasons],
        left_out=[*outliers, *excluded],
        notes=_list_notes(recipe, collected),
        assumed_step_mm=assumed_step_mm,
        limits=dict(limits),
    )


def _may_be_truncated(recipe: RecipeModel, collected: _RecipeSamples) -> bool:
    """Return whether all curves have the same length, as from a full buffer, and no controller's peak confirms them."""
    is_equally_long = len({(len(curve.forces_kn), curve.step_mm) for curve, _ in recipe.samples}) == 1
    return is_equally_long and not any(candidate.peak_readings for candidate in collected.candidates)


def _reject_mismatches(mismatches: Iterable[str]) -> None:
    if text := "; ".join(mismatches):
        raise _ImplausibleJointsError(text)


def _scale_to_assumed_travel(joints: Sequence[TaughtJoint]) -> tuple[list[TaughtJoint], float]:
    """Return `joints` with a median travel of ASSUMED_TRAVEL_MM, and the step of their recordings in mm."""
    factor = ASSUMED_TRAVEL_MM / float(np.median([joint.to_sample().curve.travel_mm[-1] for joint in joints]))
    scaled = [joint.model_copy(update={TRAVEL: factor * joint.stroke_step_mm}) for joint in joints]
    return scaled, factor * UNKNOWN_STEP_MM


def _list_notes(recipe: RecipeModel, collected: _RecipeSamples) -> list[str]:
    notes = []
    curve_count = len(collected.candidates)
    if absent := collected.find_absent_readings():
        notes.append(f"its joints have no {' or '.join(absent)}, so they are judged without")
    if recipe.joint is None:
        notes.append(
            "its faults and drift are detected, but no measures are inferred: that needs a recipe and the travel"
        )
    if collected.stride > 1:
        notes.append(f"of its {collected.valid_count:,} joints, one in {collected.stride} was used")
    if (distinct_count := len({candidate.joint.force_curve for candidate in collected.candidates})) < curve_count:
        notes.append(f"of its {curve_count} curves only {distinct_count} differ, and copies show no scatter")
    elif _may_be_truncated(recipe, collected):
        notes.append("its curves are all equally long: if a full buffer cut off their ends, their peaks are too low")
    if recipe.range_violation:
        notes.append(f"{recipe.range_violation}; its faults are detected, but none of its joints will be OK")
    elif recipe.estimator and (defects := recipe.estimator.mean_prediction.defects):
        notes.append(f"the model expects the defect {defects[0]}, so none of its joints will be OK: cut coupons")
    return notes
