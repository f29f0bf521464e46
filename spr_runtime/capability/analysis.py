"""The capability pipeline: predict each nominal joint, sample its repeats, and compare them with its limits."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from spr_runtime.array_types import Floats
from spr_runtime.capability.indices import (
    LimitCapability,
    assess_samples,
    compute_contributions,
    compute_model_half_width,
)
from spr_runtime.capability.result import Capability, PlanCapability
from spr_runtime.capability.sampling import REFERENCE_SAMPLE_COUNT, Repeats, sample_repeats
from spr_runtime.capability.scatter import DEVIATIONS_PER_TOLERANCE, Scatter, Source
from spr_runtime.errors import InputError, Reason, SprError
from spr_runtime.limits import CRACK_RISK, Limits, describe_unchecked_limits
from spr_runtime.model.features import compute_features
from spr_runtime.model.noises import MAX_REPEAT_DEVIATIONS
from spr_runtime.model.pipeline import EncodedJoint, Model
from spr_runtime.model.result import Result
from spr_runtime.outcome import Interval
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import QUANTITIES
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.candidates import StackLimits, StackSource, load_stacks
from spr_runtime.selection.result import Selection
from spr_runtime.selection.tolerances import ToleranceSpec
from spr_runtime.selection.verification import require_direct_predictor, require_limits_type, require_screened_limits
from spr_runtime.tables.joints import read_joints
from spr_runtime.tables.source import Upload
from spr_runtime.threads import map_on_threads

MAX_JOINTS = 20_000
CAPABLE_CPK = 1.33
DEFAULT_SCATTER = Scatter.parse()


def compute_capability(
    joint: Joint,
    limits: Limits,
    *,
    scatter: ToleranceSpec = (),
    tolerance: ToleranceSpec = (),
    catalogue: Catalogue | None = None,
    predictor: Predictor | None = None,
) -> Capability:
    """Predict Cpk and the reject rate of `joint` against each limit, and which scatter causes them.

    `scatter` gives standard deviations, such as ["thickness=2%", "head_height=0.05mm"]. `tolerance` is as for `select`,
    and counts as three standard deviations. `catalogue` defines the materials that these name.
    """
    require_limits_type(limits)
    parsed_scatter = Scatter.parse(scatter, tolerance, catalogue)
    (outcome,) = _analyse_joints([joint], [limits], parsed_scatter, require_direct_predictor(predictor))
    if isinstance(outcome, SprError):
        raise outcome
    return replace(outcome, caveats=(*outcome.caveats, *parsed_scatter.describe_unused([joint])))


def compute_plan_capability(
    joints: StackSource | Selection,
    limits: Limits | None = None,
    *,
    stack_limits: StackLimits | None = None,
    scatter: ToleranceSpec = (),
    tolerance: ToleranceSpec = (),
    catalogue: Catalogue | None = None,
    predictor: Predictor | None = None,
) -> PlanCapability:
    """As `compute_capability`, for a table, its rows from `read_joints`, joints by id, or the plan of a `Selection`.

    A joint's own limits override `limits`, as in `select`. An error in one joint does not affect the others.
    """
    if limits is not None:
        require_limits_type(limits)
    parsed_scatter = Scatter.parse(scatter, tolerance, catalogue)
    if isinstance(joints, Selection):
        limits = limits or joints.limits
        stack_limits = _merge_stack_limits(joints, stack_limits or {})
        joints = {key: choice.result.joint for key, choice in joints.choices.items()}
    elif isinstance(joints, str | os.PathLike | Upload):
        joints = read_joints(joints, catalogue)
    table = load_stacks(joints, catalogue or Catalogue(), limits, stack_limits or {})
    if len(table.stacks) > MAX_JOINTS:
        text = f"{len(table.stacks):,} joints are too many: the limit is {MAX_JOINTS:,}"
        raise InputError(text, "too_many_joints", count=len(table.stacks), limit=MAX_JOINTS)
    recipes = (
        joints if isinstance(joints, Mapping) else {key: row.joint for key, row in table.rows.items() if row.joint}
    )
    cases = {key: (recipes[key], stack.limits) for key, stack in table.stacks.items()}
    distinct = list(dict.fromkeys(cases.values()))
    predictor = require_direct_predictor(predictor)
    outcomes = _analyse_joints(
        [case[0] for case in distinct], [case[1] for case in distinct], parsed_scatter, predictor
    )
    outcomes_by_case = dict(zip(distinct, outcomes, strict=True))
    outcomes_by_id = {key: outcomes_by_case[case] for key, case in cases.items()}
    errors = {key: row.reason for key, row in table.rows.items() if row.reason}
    return PlanCapability(
        joints={key: outcome for key, outcome in outcomes_by_id.items() if isinstance(outcome, Capability)},
        errors=errors | {key: each.reason for key, each in outcomes_by_id.items() if isinstance(each, SprError)},
        limits=limits,
        scatter=parsed_scatter,
        caveats=tuple(parsed_scatter.describe_unused(stack.joint for stack in table.stacks.values())),
        provenance=predictor.provenance,
        rows=table.rows,
    )


def _merge_stack_limits(selection: Selection, overrides: StackLimits) -> StackLimits:
    """Return the limits that each planned stack has in addition to the shared ones, with `overrides` applied."""
    merged = dict(overrides)
    for key, choice in selection.choices.items():
        shared = selection.limits.resolve_for(choice.result.joint).explicit_values if selection.limits else {}
        merged[key] = {**dict(choice.limits.explicit_values.items() - shared.items()), **overrides.get(key, {})}
    return merged


def _analyse_joints(
    joints: Sequence[Joint], limits: Sequence[Limits], scatter: Scatter, predictor: Predictor
) -> list[Capability | SprError]:
    model = predictor.model
    encoded = model.encode_joints(joints, [model.nominal_noise] * len(joints))
    results = model.predict_encoded(encoded)

    def analyse_at(index: int) -> Capability | SprError:
        result = results[index]
        if isinstance(result, SprError):
            return result
        try:
            return _analyse_joint(model, encoded[index], result, limits[index], scatter)
        except InputError as error:
            return error.with_traceback(None)

    return map_on_threads(analyse_at, range(len(joints)), predictor.threads)


def _analyse_joint(model: Model, encoded: EncodedJoint, result: Result, limits: Limits, scatter: Scatter) -> Capability:
    joint = result.joint
    limits.require_complete_for(joint)
    limits = limits.resolve_for(joint)
    require_screened_limits(limits, model.card)
    sources = scatter.list_sources(joint)
    default_sources = DEFAULT_SCATTER.list_sources(joint)
    repeats = reference = sample_repeats(model, encoded, result, sources)
    if sources != default_sources:
        reference = sample_repeats(model, encoded, result, default_sources, REFERENCE_SAMPLE_COUNT)
    entries = sorted(_assess_limits(model, result, limits, sources, repeats, reference), key=lambda entry: entry.cpk)
    relevant = [entry for entry in entries if not entry.is_assumed or entry.cpk < CAPABLE_CPK]

    assessment = limits.check(result)
    # A finding that no Cpk reflects, such as a defect or a brittle sheet without a predicted damage, must lower it too.
    findings = zip(assessment.failed_subjects, assessment.findings, strict=True)
    other_findings = [finding for subject, finding in findings if subject not in repeats.values]
    defect_rate = 1.0 if any(map(_is_conclusive, other_findings)) else float(repeats.is_defective.mean())
    return Capability(
        result=result,
        assessment=assessment,
        limits=limits,
        scatter=scatter,
        by_quantity={entry.quantity: entry for entry in relevant or entries},
        defect_rate=defect_rate,
        defect_rate_interval=(defect_rate, 1.0 if other_findings else defect_rate),
        caveats=(
            *assessment.caveats,
            *(Reason("unchecked_limit", text, {}) for text in describe_unchecked_limits(assessment.unchecked)),
            *(Reason("strength_basis", text, {}) for text in model.provenance.describe_strengths(limits.get_bounds())),
            *_describe_extrapolation(model, joint, sources, default_sources),
        ),
    )


def _is_conclusive(finding: Reason) -> bool:
    return finding.code in ("defect", CRACK_RISK) or bool(finding.values.get("conclusive"))


def _assess_limits(
    model: Model, result: Result, limits: Limits, sources: Sequence[Source], repeats: Repeats, reference: Repeats
) -> Iterator[LimitCapability]:
    """`reference` has the scatter that the intervals of `result` include."""
    for name, bounds in limits.get_bounds_for(result).items():
        is_assumed = name in limits.assumed_quantities
        if name not in repeats.values:
            if is_assumed or result.defects:
                continue
            if result.value(name) is not None:
                text = f"the model gives no scatter of {name}, so a limit on it has no Cpk"
                raise InputError(text, "quantity_not_screened", quantity=name)
            raise InputError(f"{name} is not known for this joint", "quantity_unknown", quantity=name)
        samples = _compute_judged_samples(name, repeats, result, limits)
        half_width = compute_model_half_width(result.half_widths.get(name, 0.0), float(reference.values[name].std()))
        contributions = compute_contributions(samples, repeats.draws, [source.name for source in sources])
        yield assess_samples(name, samples, bounds, half_width, contributions, is_assumed)


def _compute_judged_samples(name: str, repeats: Repeats, result: Result, limits: Limits) -> Floats:
    """Return the samples of a quantity, less any change of its allowance from that of the nominal joint."""
    height_name = QUANTITIES[name].allowance_measure
    if height_name is None or height_name not in repeats.values:
        return repeats.values[name]
    protrusion_mm: Interval = limits.get_protrusion_range(result.joint)
    nominal_mm = min(max(result.value(height_name) or 0.0, protrusion_mm[0]), protrusion_mm[1])
    allowance_mm: Floats = repeats.values[height_name].clip(*protrusion_mm)
    return repeats.values[name] - (allowance_mm - nominal_mm)


def _describe_extrapolation(
    model: Model, joint: Joint, sources: Sequence[Source], default_sources: Sequence[Source]
) -> Iterator[Reason]:
    """Yield a caveat if a source reaches farther outside the model's ranges than the training repeats did."""
    features = compute_features(joint)
    names = []
    for source, default in zip(sources, default_sources, strict=True):
        excesses = {
            name: DEVIATIONS_PER_TOLERANCE * change - MAX_REPEAT_DEVIATIONS * default.changes[name]
            for name, change in source.changes.items()
            if name in features
        }
        if any(excess * default.changes[name] > 0 for name, excess in excesses.items()):
            ends = [{name: features[name] + sign * excess for name, excess in excesses.items()} for sign in (-1, 1)]
            if any(model.input_domain.find_range_violation(joint, features | end) for end in ends):
                names.append(source.name)
    if names:
        labels = ", ".join(names).replace("_", " ")
        text = f"The scatter of {labels} reaches outside the model's range, so its effect is extrapolated."
        yield Reason("scatter_out_of_range", text, {"sources": names})
