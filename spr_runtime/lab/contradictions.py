"""Comparing the head diameter and the sheet thicknesses of a section with those in its row."""

from spr_runtime.errors import Reason
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.sizes import Sizes

# All are relative.
HEAD_TOLERANCE = 0.03  # a cut 1 mm off the axis shortens the head of a 5.3 mm rivet by this much
SHEET_TOLERANCE = 0.10
STACK_TOLERANCE = 0.06  # the deviations of several sheets partly cancel
COMMON_CAUSE_TOLERANCE = 0.06  # size ratios that differ by less have one cause


def find_contradictions(joint: Joint, sizes: Sizes, roughness_mm: float, scaled_by_head: bool) -> list[Reason]:
    """Return a reason for each size that is out of tolerance, followed by one for the most likely cause."""
    if len(sizes.sheets_mm) != len(joint.sheets):
        counts = {"actual": len(sizes.sheets_mm), "expected": len(joint.sheets)}
        text = "the section has {actual} sheets, and the row {expected}".format_map(counts)
        return [Reason("sheet_count_mismatch", text, counts)]

    def compare_size(code: str, template: str, actual_mm: float, expected_mm: float, tolerance: float) -> list[Reason]:
        if abs(actual_mm - expected_mm) <= max(tolerance * expected_mm, 2 * roughness_mm):
            return []
        values = {"actual_mm": float(actual_mm), "expected_mm": float(expected_mm)}
        return [Reason(code, template.format_map(values), values)]

    sheets = [
        (layer, actual_mm, sheet.thickness_mm)
        for (layer, sheet), actual_mm in zip(joint.sheets_by_position.items(), sizes.sheets_mm, strict=True)
        if actual_mm is not None
    ]
    sheet_reasons = []
    for layer, actual_mm, expected_mm in sheets:
        template = f"the {layer} sheet is {{actual_mm:.2f}} mm thick, not {{expected_mm:g}}"
        sheet_reasons += compare_size(f"{layer}_thickness_mismatch", template, actual_mm, expected_mm, SHEET_TOLERANCE)
    if not sheet_reasons and len(sheets) > 1:
        template = "the sheets are {actual_mm:.2f} mm thick together, not {expected_mm:g}"
        actual_mm, expected_mm = sum(sheet[1] for sheet in sheets), sum(sheet[2] for sheet in sheets)
        sheet_reasons = compare_size("stack_thickness_mismatch", template, actual_mm, expected_mm, STACK_TOLERANCE)

    head_mm = get_head_diameter_mm(joint)
    template = "the head is {actual_mm:.2f} mm across, not {expected_mm:.2f}"
    head_reasons = compare_size("head_diameter_mismatch", template, sizes.head_diameter_mm, head_mm, HEAD_TOLERANCE)
    if not head_reasons and not sheet_reasons:
        return []
    sheet_ratios = [actual_mm / expected_mm for _, actual_mm, expected_mm in sheets]
    cause = _suggest_cause(sizes.head_diameter_mm / head_mm, bool(head_reasons), sheet_ratios, scaled_by_head)
    return [*head_reasons, *sheet_reasons, cause]


def get_head_diameter_mm(joint: Joint) -> float:
    outline = joint.rivet.outline
    return joint.rivet.shape.head_diameter_mm if outline is None else 2 * max(radius for radius, _ in outline)


def _suggest_cause(head_ratio: float, is_head_wrong: bool, sheet_ratios: list[float], scaled_by_head: bool) -> Reason:
    """Return the most likely cause. Each ratio is a measured size over the size in the row."""
    sheet_ratio = sum(sheet_ratios) / len(sheet_ratios) if sheet_ratios else 1.0
    values = {"head_ratio": float(head_ratio), "sheet_ratio": float(sheet_ratio)}
    if sheet_ratios and max(sheet_ratios) / min(sheet_ratios) > 1 + COMMON_CAUSE_TOLERANCE:
        return Reason("suspected_wrong_row", "is this the section of another row, or a sheet of another gauge?", values)
    if is_head_wrong and abs(sheet_ratio / head_ratio - 1) < abs(sheet_ratio - 1) / 2:
        text = f"is the scale wrong? All sizes are {head_ratio:.2f} times the expected ones"
        return Reason("suspected_wrong_scale", text, values)
    if is_head_wrong and abs(sheet_ratio - 1) < STACK_TOLERANCE:
        first_cause = "was it cut off the axis" if head_ratio < 1 else "was the head flattened"
        text = f"{first_cause}, is the picture stretched, or does your rivet have another head_diameter_mm?"
        return Reason("suspected_wrong_head", text, values)
    if scaled_by_head and sheet_ratio > 1:
        text = "was it cut off the axis, which invalidates a scale from the head, or is the picture stretched?"
        return Reason("suspected_off_axis_cut", text, values)
    text = f"is the picture stretched? Its height is {sheet_ratio / head_ratio:.2f} times what its width implies"
    return Reason("suspected_stretched_image", text, values)
