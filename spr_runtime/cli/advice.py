"""Advice for command-line users, by reason code. The library's own texts name no option."""

from typing import TYPE_CHECKING

from spr_runtime.errors import Reason

if TYPE_CHECKING:
    from spr_runtime.tables.table import Row

_MAP_COLUMN = 'if a column has another heading, map it with --column "HEADING=NAME"'
_GIVE_SCALE = "give the pixel size with --pixel-mm, or the head diameter with --head-diameter"
_SIMULATE = "`spr-train simulate` can simulate this joint"

ADVICE = {
    # Tables
    "unknown_column": 'use --keep "{heading}" to pass it through, or --column "{heading}=NAME" to map it',
    "missing_columns": _MAP_COLUMN,
    "header_not_found": _MAP_COLUMN,
    "duplicate_columns": 'or select one with --column "HEADING={column}"',
    "decoding_failed": "give another --encoding",
    "guessed_encoding": "if letters are wrong, give --encoding, such as cp1250 or cp932",
    # A lab's tables
    "invalid_result": 'use --result "{value}=OK" or --result "{value}=NOK", or --keep "{heading}" to ignore the column',
    "invalid_defect": 'or use --keep "{heading}" to ignore the column',
    "remark_without_result": 'or use --keep "{heading}" to ignore the column',
    "wrong_measure_unit": 'or use --keep "{heading}" to ignore the column',
    "unread_strength_tests": 'or use --keep "{heading}" to ignore the column',
    "implausible_fit": "if the table is correct, use --accept-implausible",
    "calibration_model_mismatch": "run `spr calibrate`, or give --model the directory of that model",
    # Limits
    "no_limits": "use options such as --min-interlock 0.2 --min-thickness 0.2, or --standard, or columns of the table",
    # Design
    "no_shared_rivet": "`spr select` divides stacks among several guns",
    "design_stack_count": "`spr select` divides stacks among several guns",
    # Materials
    "unknown_material": "`spr materials` lists the built-in grades; define any other in a table given with --materials",
    # Tools
    "ambiguous_outline_scale": "if it is at 1:1, you may instead write diameter_mm in its row",
    "ambiguous_die_outline": "you may instead write diameter_mm in its row",
    # Sections
    "missing_scale": _GIVE_SCALE,
    "untrusted_file_scale": _GIVE_SCALE,
    "implausible_file_scale": _GIVE_SCALE,
    # Monitoring and the service
    "peak_force_implausible": 'use --keep "{heading}"',
    "journal_not_opened": "give the path of a journal in a directory that you can write",
    "token_required": "or give --token-file",
    "corpus_not_found": "create one with `spr-train corpus` or `spr-train import`",
    # Models
    "out_of_range": _SIMULATE,
    "force_out_of_range": _SIMULATE,
    "window_out_of_range": "`spr-train simulate` can simulate these joints",
    # Training
    "torch_cuda_unavailable": "use --device cpu or auto",
    "base_model_required": "use --preset sections, or tune a model with --from",
    "run_not_validated": "run `spr-train train` again with the same options",
}
"""A template for each reason code. Its fields are the keys of `Reason.values`."""


def format_reason(reason: Reason) -> str:
    """Return the reason's text, followed by the advice for its code if there is any."""
    if reason.code not in ADVICE:
        return reason.text
    return f"{reason.text}; {ADVICE[reason.code].format_map(reason.values)}"


def format_row_error(row: "Row", error: Reason | str) -> str:
    """Return `error` with the row's file name and line number, and with advice if it is a `Reason`."""
    return f"{row.location}: {format_reason(error) if isinstance(error, Reason) else error}"
