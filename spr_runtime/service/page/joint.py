"""The joint view: the verdict, section, force curve and measures of one joint, beside those of a pinned joint."""

from spr_runtime.limits import Limits
from spr_runtime.model.features import HEAD
from spr_runtime.model.postprocessing import TAIL_RISK
from spr_runtime.model.result import Result
from spr_runtime.output import formatting
from spr_runtime.output.drawing.figures import Overlay, build_curve_scene, build_section_scene
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.output.labels import replace_identifiers
from spr_runtime.output.makers import ModelMaker
from spr_runtime.selection.rejections import get_subject_label
from spr_runtime.service.arguments import merge_limits
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError, translate_input_errors, translate_model_errors
from spr_runtime.service.handlers import Record
from spr_runtime.service.page.controls import describe_material
from spr_runtime.service.page.correction import build_recipe_error_view
from spr_runtime.service.page.measures import build_measure_rows
from spr_runtime.service.page.messages import build_error_view
from spr_runtime.service.page.ranges import compute_slider_ranges
from spr_runtime.service.page.values import FORCE_CONTROL, ControlValues, RecipeBody, build_joint, parse_limits
from spr_runtime.service.page.view import define_view


class JointBody(RecipeBody):
    pinned: ControlValues | None = None


@define_view
def build_joint_view(context: ServiceContext, body: JointBody) -> Record:
    """The view of an error includes the sliders' ranges, if the joint is valid."""
    view: Record = {}
    try:
        joint = build_joint(context.catalogue, body.recipe)
        view["ranges"] = compute_slider_ranges(context.predictor.model, joint)
        view["materials"] = {
            name: describe_material(sheet.material) for name, sheet in joint.sheets_by_position.items()
        }
        with translate_model_errors():
            result = context.predictor.predict(joint)
    except RequestError as error:
        return view | {"error": build_recipe_error_view(context, body.recipe, error)}
    try:
        limits = merge_limits(context, parse_limits(body.limits))
        if limits:
            with translate_input_errors("limits"):  # a limit on the page may contradict the standard
                limits.resolve_for(joint)
    except RequestError as error:
        return view | {"error": build_error_view(error)}
    pinned, view["pinned"] = _predict_pinned_joint(context, body.pinned, limits)
    return view | _build_summary(result, limits) | _build_details(result, limits, pinned)


def _predict_pinned_joint(
    context: ServiceContext, values: ControlValues | None, limits: Limits | None
) -> tuple[Result | None, Record | None]:
    """Return the result and its view. A link can pin a joint that this model rejects, which must not fail the view."""
    if values is None:
        return None, None
    try:
        with translate_input_errors(), translate_model_errors():
            result = context.predictor.predict(build_joint(context.catalogue, values))
            return result, _build_summary(result, limits)
    except RequestError as error:
        return None, {"error": build_error_view(error)}


def _build_summary(result: Result, limits: Limits | None) -> Record:
    assessment = limits.check(result) if limits else None
    reasons = [formatting.explain_verdict(assessment)] if assessment else [f"defect: {name}" for name in result.defects]
    risks = {name: risk for name, risk in result.risks.items() if risk > TAIL_RISK and name not in result.defects}
    notes = [f"Risk of a defect, {get_subject_label(name)}: {risk:.0%}." for name, risk in risks.items()]
    notes += map(replace_identifiers, ModelMaker(result.provenance).list_caveats(result, assessment))
    return {
        "title": str(result.joint),
        "verdict": assessment and assessment.verdict,
        "reasons": replace_identifiers("; ".join(reasons)),
        "notes": notes + result.provenance.describe_strengths(limits.get_bounds_for(result) if limits else ()),
    }


def _build_details(result: Result, limits: Limits | None, pinned: Result | None) -> Record:
    maker = ModelMaker(result.provenance)
    overlay = Overlay(pinned.section.sides, "pinned") if pinned else None
    curve_svg = None
    if result.force_curve:
        pinned_curve = pinned.force_curve if pinned else None
        curve_svg = render_svg(
            build_curve_scene(result.force_curve, maker.origin, result.force_band or (), pinned_curve)
        )
    return {
        "section_svg": render_svg(build_section_scene(*maker.build_measured_section(result), overlay)),
        "curve_svg": curve_svg,
        "measures": build_measure_rows(result, limits, pinned),
        "strength_note": " ".join(_describe_strength(result, pinned)),
        "reached_settings": {
            HEAD: _format_number(result.geometry.head_height_mm, 2),
            FORCE_CONTROL: _format_number(result.peak_force_kn, 1),
        },
    }


def _describe_strength(result: Result, pinned: Result | None) -> list[str]:
    """Return sentences on the failure modes, and on the basis of the strength if either joint has one."""
    joints = {"Predicted failure in tension": result} | (
        {"Pinned joint's failure in tension": pinned} if pinned else {}
    )
    modes = [
        f"{title}: {replace_identifiers(each.failure_mode)}." for title, each in joints.items() if each.failure_mode
    ]
    return [*modes, *formatting.describe_strengths(joints.values())]


def _format_number(value: float | None, decimals: int) -> str | None:
    return None if value is None else f"{value:z.{decimals}f}"
