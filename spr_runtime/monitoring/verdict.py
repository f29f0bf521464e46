"""The judgement of one joint's readings. Earlier joints enter only through the findings that the caller passes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from spr_runtime.array_types import Floats
from spr_runtime.errors import Reason
from spr_runtime.limits import CRACK_RISK, LIMITS, Assessment, Verdict
from spr_runtime.monitoring.analysis import Analysis
from spr_runtime.monitoring.estimation import RECIPE_QUANTITIES
from spr_runtime.monitoring.faults import Anomaly
from spr_runtime.monitoring.judgement import (
    CURVES_ALONE_CAVEAT,
    INFERENCE_CAVEAT,
    RECIPE_VALUES_CAVEAT,
    Judgement,
    MonitorSettings,
)

_WITHOUT_LIMITS = Assessment(Verdict.OK, (), math.inf)
CONTROLLER_VERDICT = "controller_verdict"
"""The metadata key of the controller's own verdict, in the terms of OPC UA's ResultEvaluationEnum."""
HOLDING_CONTROLLER_VERDICTS = ("NotOK", "NotDecidable")


def judge_analysis(
    analysis: Analysis, settings: MonitorSettings, metadata: Mapping[str, Any], repeat: Reason | None
) -> tuple[Judgement, Floats | None]:
    """Return the judgement without drift, and the feature residual if the joint has no anomaly.

    `repeat` is the finding that the curve is an earlier joint's.
    """
    joint, recipe, _, (anomalies, residual, departure), estimate = analysis
    if repeat:
        anomalies = [*anomalies, Anomaly(None, repeat)]
    residual = None if anomalies else residual
    inferred = analysis.build_readings_outcome() if anomalies or estimate is None else estimate
    assessment = settings.limits.check(inferred) if settings.limits else _WITHOUT_LIMITS
    fault = next((anomaly.fault for anomaly in anomalies if anomaly.fault), None)
    obstacles = [anomaly.reason for anomaly in anomalies]
    if recipe and recipe.range_violation and not anomalies:
        obstacles.append(recipe.range_violation)
    if obstacles:  # only the readings can be checked against the limits, and they do not suffice for OK
        exceeded = [finding for finding in assessment.findings if finding.code in ("past_limit", CRACK_RISK)]
        verdict = Verdict.NOT_OK if fault or exceeded else Verdict.NOT_DECIDABLE
        findings = (*obstacles, *exceeded) if anomalies else (*exceeded, *obstacles)
        margin_mm = math.nan
    else:
        verdict, findings, margin_mm = assessment.verdict, assessment.findings, assessment.margin_mm
    basis_caveat = CURVES_ALONE_CAVEAT if recipe and recipe.joint is None else INFERENCE_CAVEAT
    limits = settings.limits.explicit_values if settings.limits and inferred.has_estimates else {}
    if predicted_names := {LIMITS[name].name for name in limits}.intersection(RECIPE_QUANTITIES):
        strength_notes = settings.provenance.describe_strengths(predicted_names)
        basis_caveat = " ".join([basis_caveat, RECIPE_VALUES_CAVEAT, *strength_notes])
    judgement = Judgement(
        set_joint=joint,
        verdict=verdict,
        findings=findings,
        fault=fault,
        departure=departure,
        margin_mm=margin_mm if math.isfinite(margin_mm) else None,
        drift=(),
        inferred=inferred,
        settings=settings,
        metadata=metadata,
        caveats=(basis_caveat, *map(str, assessment.caveats)),
    )
    if (controller_verdict := metadata.get(CONTROLLER_VERDICT)) in HOLDING_CONTROLLER_VERDICTS:
        text = f"the controller's own verdict is {controller_verdict}"
        judgement = hold_judgement(judgement, [Reason(CONTROLLER_VERDICT, text, {"verdict": controller_verdict})])
    return judgement, residual


def hold_judgement(judgement: Judgement, findings: Sequence[Reason]) -> Judgement:
    """Add `findings`. If there are any, the verdict is not OK."""
    if not findings:
        return judgement
    verdict = Verdict.NOT_DECIDABLE if judgement.verdict == Verdict.OK else judgement.verdict
    return replace(judgement, verdict=verdict, findings=(*judgement.findings, *findings))
