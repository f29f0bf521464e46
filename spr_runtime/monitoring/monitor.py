"""The monitor: for each set joint it detects faults, estimates the measures, checks the limits and tracks drift."""

import json
import os
import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError, ModelError, Reason
from spr_runtime.limits import LIMITS, Limits, build_no_limits_error, override_limits
from spr_runtime.monitoring.analysis import Analysis, analyze_joints
from spr_runtime.monitoring.estimation import InferredOutcome, average_prior_variances
from spr_runtime.monitoring.features import FEATURE_COUNT
from spr_runtime.monitoring.judgement import Judgement, MonitorSettings, open_record
from spr_runtime.monitoring.recipe_model import RECIPE_DRIFTED, RecipeModel
from spr_runtime.monitoring.reference import RecipeIdResolver, Reference
from spr_runtime.monitoring.repeats import CURVE_REPEATED, STORED_CURVE_COUNT, CurveFingerprint, CurveIndex
from spr_runtime.monitoring.sensitivity import require_force_curve_output
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.monitoring.state import JournalEntry, JournalTransaction, JudgementJournal, MonitorState, RecipeState
from spr_runtime.monitoring.verdict import hold_judgement, judge_analysis
from spr_runtime.predictor import Predictor
from spr_runtime.storage import StrPath

DEFAULT_FALSE_ALARM_RATE = 0.005
FALSE_ALARM_RANGE = (1e-5, 0.1)


class Submission(NamedTuple):
    """The arguments of `Monitor.judge`."""

    joint: SetJoint
    limits: Limits | None = None
    metadata: Mapping[str, Any] | None = None


class Monitor:
    """Judges the joints of a line against its reference. Thread-safe.

    `reference` is the result of `teach`, or its file. `limits` may be None if each recipe was taught from curves alone
    or has its own. `predictor` supplies the model and any calibration. `false_alarms` is the fraction of good joints
    that may be classified as faults. With a `journal`, or the path of one, each judgement is stored before it is
    returned, and the state continues from the journal's.
    """

    def __init__(
        self,
        reference: Reference | StrPath,
        limits: Limits | None = None,
        predictor: Predictor | None = None,
        false_alarms: float = DEFAULT_FALSE_ALARM_RATE,
        *,
        journal: JudgementJournal | StrPath | None = None,
    ) -> None:
        self.reference = reference if isinstance(reference, Reference) else Reference.load(reference)
        self.limits = None if limits is None else _require_instance("limits", limits, Limits)
        false_alarms = require_number("false_alarms", false_alarms, *FALSE_ALARM_RANGE)
        predictor = (
            Predictor(device="cpu") if predictor is None else _require_instance("predictor", predictor, Predictor)
        )
        require_force_curve_output(predictor)
        self._model = predictor.model
        self.settings = MonitorSettings(predictor.provenance, self.reference.digest, false_alarms, limits)
        self.recipes: dict[str, RecipeModel] = {}
        self._id_resolver = RecipeIdResolver(self.reference.recipes)
        for recipe_id, stored in self.reference.recipes.items():
            samples = [joint.to_sample() for joint in stored.taught]
            joint = stored.build_joint()
            self.recipes[recipe_id] = RecipeModel(joint, samples, predictor, false_alarms, stored.assumed_step_mm)
            if joint:
                if (recipe_limits := self.resolve_limits(recipe_id)) is None:
                    raise build_no_limits_error()
                recipe_limits.require_complete_for(joint)
        estimators = [recipe.estimator for recipe in self.recipes.values() if recipe.estimator]
        line_variances = average_prior_variances(estimators)
        for estimator in estimators:
            estimator.update_intervals(line_variances)
        if estimators:  # this loads measures.onnx, which would otherwise delay or fail the first joint
            estimators[0].estimate_outcome(np.zeros(FEATURE_COUNT), None, None)

        if isinstance(journal, str | os.PathLike):
            from spr_runtime.journal.journal import Journal

            journal = Journal(journal)
        self.journal: JudgementJournal | None = journal
        self._lock = threading.Lock()
        self._curve_index = CurveIndex()
        self._states = dict.fromkeys(self.recipes, RecipeState())
        """Unused if the state is in a journal."""
        self._parsed_states: dict[str, tuple[bytes, RecipeState]] = {}
        """A cache: each recipe's last state in a journal, as it was stored and parsed."""
        if journal is not None:
            with journal.begin_transaction() as transaction:
                self._read_states(transaction)

    def resolve_recipe_id(self, joint: SetJoint) -> str:
        """Return the key of the joint's recipe in `recipes`, or `joint.joint` if that recipe was not taught."""
        return self._id_resolver.resolve_id(joint.joint)

    def resolve_limits(self, recipe_id: str, limits: Limits | None = None) -> Limits | None:
        """Return the limits of one recipe. Its own replace the monitor's; a stricter one in `limits` replaces both."""
        if recipe_id not in self.recipes:
            return limits or self.limits
        values = dict(self.reference.recipes[recipe_id].limits)
        for name, own_value in values.items():
            if (value := getattr(limits, name, None)) is not None:
                values[name] = (max if name == LIMITS[name].min_limit_name else min)(value, own_value)
        limits = override_limits(limits or self.limits, values)
        return limits and limits.resolve_for(self.recipes[recipe_id].joint)

    def judge(
        self, joint: SetJoint, limits: Limits | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Judgement:
        """Judge the next joint of the line, by the monitor's limits unless `limits` is given.

        An invalid reading or a recipe that was not taught results in a verdict, not in an exception. `metadata` is
        copied to the judgement. With a journal, a known id returns the stored judgement and is not counted again.
        If the journal cannot be written, its error is raised and the state is unchanged.
        """
        submission = Submission(_require_instance("joint", joint, SetJoint), limits, metadata)
        if self.journal is None:
            (analysis,) = self._analyze_joints([joint])
            with self._lock:
                judgement, changed_states = self._judge_next_joint(submission, analysis, self._states)
                self._states |= changed_states
            return judgement
        with self.journal.begin_transaction() as transaction:
            (result,) = self.judge_batch(transaction, [submission])
        if isinstance(result, InputError):
            raise result
        entry, new_judgement = result
        return new_judgement or self.restore_judgement(entry.record)

    def judge_batch[Entry: JournalEntry](
        self, transaction: JournalTransaction[Entry], submissions: Sequence[Submission]
    ) -> list[tuple[Entry, Judgement | None] | InputError]:
        """Judge and store consecutive joints. The results are valid only after the commit of `transaction`.

        Each is the joint's entry with its judgement, which is None for a retry, or the error that refuses that joint.
        The state is read from `transaction`, so a rollback and another process's joints need no further handling.
        """
        joints = [submission.joint for submission in submissions]
        recipe_ids = list(map(self.resolve_recipe_id, joints))
        states = {name: self._read_state(transaction, name) for name in self.recipes.keys() & recipe_ids}
        initial_states = dict(states)
        results: list[tuple[Entry, Judgement | None] | InputError] = []
        for submission, recipe_id, analysis in zip(submissions, recipe_ids, self._analyze_joints(joints), strict=True):
            joint = submission.joint
            try:
                if joint.id and (entry := transaction.find_retry(joint.id, joint.as_dict)) is not None:
                    results.append((entry, None))
                    continue
                judgement, changed_states = self._judge_next_joint(submission, analysis, states)
                entry = transaction.add_record(joint.id or uuid.uuid4().hex, recipe_id, judgement.record())
            except InputError as error:
                results.append(error)
            else:
                results.append((entry, judgement))
                states |= changed_states
        for recipe_id, state in states.items():
            if state is not initial_states[recipe_id]:
                self._write_state(transaction, recipe_id, state)
        return results

    def restore_judgement(self, record: Mapping[str, Any]) -> Judgement:
        """Return `Judgement.from_record(record)`, with a section that is inferred again on demand."""
        judgement = Judgement.from_record(record)
        if not judgement.inferred.has_estimates:
            return judgement
        inferred = replace(judgement.inferred, build_section=lambda: self.replay(record).drawn())
        return replace(judgement, inferred=inferred)

    def replay(self, record: str | bytes | Mapping[str, Any]) -> Judgement:
        """Judge the output of `Judgement.record` or `to_json` again, by its recorded limits.

        The state is neither used nor changed: the result has no drift, and keeps the recorded findings that
        depend on earlier joints.
        """
        provenance, reference, false_alarms, _ = self.settings
        current = {"calibration": provenance.calibration, "reference": reference, "false_alarms": false_alarms}
        with open_record(record) as fields:
            joint = SetJoint(**fields["set_joint"])
            limits = override_limits(None, fields["limits"])
            model_sha256 = fields["model"]["sha256"]
            recorded = {name: fields[name] for name in current}
            findings = {finding["code"]: Reason(**finding) for finding in fields["findings"]}
            metadata = _copy_metadata(fields["metadata"])
        if model_sha256 != provenance.sha256:
            text = f"the record was made by the model {model_sha256}, but this monitor uses {provenance.sha256}"
            raise ModelError(text, "record_model_mismatch", recorded=str(model_sha256), current=provenance.sha256)
        for name, value in current.items():
            if recorded[name] != value:
                text = f"the record's {name} is {recorded[name]}, but this monitor's is {value}"
                raise InputError(text, "record_settings_mismatch", name=name, recorded=recorded[name], current=value)
        (analysis,) = self._analyze_joints([joint])
        has_recipe = analysis.recipe and analysis.recipe.joint
        settings = self.settings._replace(limits=limits or (self.limits if has_recipe else None))
        judgement, _ = judge_analysis(analysis, settings, metadata, findings.get(CURVE_REPEATED))
        return hold_judgement(judgement, [findings[RECIPE_DRIFTED]] if RECIPE_DRIFTED in findings else [])

    def get_state(self) -> dict[str, Any]:
        """Return the drift charts and the recent curves of all recipes in JSON types, for `load_state`."""
        if self.journal is None:
            with self._lock:
                states = dict(self._states)
        else:
            with self.journal.begin_transaction() as transaction:
                states = self._read_states(transaction)
        return MonitorState(reference=self.settings.reference, recipes=states).model_dump(mode="json")

    def load_state(self, state: Mapping[str, Any] | str | bytes) -> None:
        """Continue from the output of `get_state`, or its JSON. Raise `InputError` if it is of another reference."""
        loaded = MonitorState.parse_content(state, self.settings.reference).recipes
        states = {recipe_id: loaded.get(recipe_id, RecipeState()) for recipe_id in self.recipes}
        if self.journal is not None:
            with self.journal.begin_transaction() as transaction:
                for recipe_id, recipe_state in states.items():
                    self._write_state(transaction, recipe_id, recipe_state)
        with self._lock:
            self._states = states
            self._curve_index = CurveIndex()
            for recipe_state in states.values():
                self._curve_index.add_fingerprints(recipe_state.recent_curves)

    def _analyze_joints(self, joints: Sequence[SetJoint]) -> list[Analysis]:
        recipes = [self.recipes.get(self.resolve_recipe_id(joint)) for joint in joints]
        return analyze_joints(joints, recipes, self._model)

    def _read_states(self, transaction: JournalTransaction[Any]) -> dict[str, RecipeState]:
        return {recipe_id: self._read_state(transaction, recipe_id) for recipe_id in self.recipes}

    def _read_state(self, transaction: JournalTransaction[Any], recipe_id: str) -> RecipeState:
        content = transaction.load_state(f"{self.settings.reference}/{recipe_id}")
        if content is None:
            return RecipeState()
        if (cached := self._parsed_states.get(recipe_id)) and cached[0] == content:
            return cached[1]
        state = MonitorState.parse_content(content, self.settings.reference).recipes[recipe_id]
        self._curve_index.add_fingerprints(state.recent_curves)
        return state

    def _write_state(self, transaction: JournalTransaction[Any], recipe_id: str, state: RecipeState) -> None:
        content = MonitorState(reference=self.settings.reference, recipes={recipe_id: state}).model_dump_json().encode()
        transaction.save_state(f"{self.settings.reference}/{recipe_id}", content)
        self._parsed_states[recipe_id] = (content, state)

    def _judge_next_joint(
        self, submission: Submission, analysis: Analysis, states: Mapping[str, RecipeState]
    ) -> tuple[Judgement, dict[str, RecipeState]]:
        """Return the judgement, and the next value of each of `states` that it changes."""
        joint, recipe, recording, *_ = analysis
        recipe_id = self.resolve_recipe_id(joint)
        requested = None if submission.limits is None else _require_instance("limits", submission.limits, Limits)
        limits = self.resolve_limits(recipe_id, requested)
        metadata = _copy_metadata(submission.metadata)
        settings = self.settings._replace(limits=limits)
        if recording.curve is None:
            return judge_analysis(analysis, settings, metadata, None)[0], {}
        fingerprint = CurveFingerprint.from_joint(joint, recording.values, bool(recipe and not recording.error))
        repeat = self._curve_index.detect_repeat(fingerprint)  # a frozen buffer may hold the curve of any joint
        if recipe is None or recording.error:
            return judge_analysis(analysis, settings, metadata, None)[0], {}
        judgement, residual = judge_analysis(analysis, settings, metadata, repeat)
        state = states[recipe_id]
        recent_curves = state.recent_curves if repeat else (*state.recent_curves, fingerprint)[-STORED_CURVE_COUNT:]
        drift_state = state.drift
        if residual is not None:
            inferred = replace(judgement.inferred, peak_force_kn=recording.peak_kn)  # the taught peaks are curve peaks
            values = {name: get_tracked_value(joint, inferred, name) for name in recipe.drift_detector.statistics}
            drift_state = recipe.drift_detector.add_joint(drift_state, values, residual)
            drifts, findings = recipe.assess_drift(drift_state, limits)
            judgement = hold_judgement(replace(judgement, drift=tuple(drifts)), findings) if drifts else judgement
        return judgement, {recipe_id: RecipeState.model_construct(drift=drift_state, recent_curves=recent_curves)}


def get_tracked_value(joint: SetJoint, inferred: InferredOutcome, name: str) -> float | None:
    """Return the quantity `name` of `inferred`, or the gauged stack, which is not part of an outcome."""
    return joint.stack_mm if name == "stack_mm" else inferred.value(name)


def _require_instance[T](name: str, value: T, expected: type[T]) -> T:
    if not isinstance(value, expected):
        text = f"{name} must be a {expected.__name__} object, not {value!r:.60}"
        raise InputError(text, "invalid_argument_type", name=name, expected=expected.__name__, value=f"{value!r:.60}")
    return value


def _copy_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return `metadata` as JSON restores it, so that a judgement equals its record."""
    if metadata is None:
        return {}
    try:
        copy: dict[str, Any] = json.loads(json.dumps({**metadata}, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        text = f"metadata must be a mapping of JSON values: {error}"
        raise InputError(text, "invalid_metadata", cause=str(error)) from error
    return copy
