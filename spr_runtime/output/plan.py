"""A selection as a table of joints, which is valid input for prediction and simulation."""

from collections.abc import Iterator

from spr_runtime.limits import describe_unchecked_limits
from spr_runtime.output.formatting import describe_strength, list_limit_phrases
from spr_runtime.quantities import PROCESS_QUANTITIES
from spr_runtime.selection.result import Selection
from spr_runtime.storage import StrPath
from spr_runtime.tables.cells import Cell, round_for_table
from spr_runtime.tables.recipes import build_recipe_cells, build_row_cells, list_extra_columns, list_recipe_columns
from spr_runtime.tables.writer import write_table

# These columns are copied into tables derived from the plan, so their names state that the values are predicted.
RESULT_COLUMNS = (
    *("pair", "predicted_margin_mm", *(f"predicted_{name}" for name in PROCESS_QUANTITIES)),
    *("plan_limits", "plan_caveats"),
)


def build_plan_table(selection: Selection) -> Iterator[list[Cell]]:
    """Yield the header, then a row for each stack that has a pair. The user's remaining columns are copied."""
    header = next((row.header for row in selection.rows.values()), None)
    joints = (choice.result.joint for choice in selection.choices.values())
    input_columns = ["id", *list_recipe_columns(joints, header=header)]
    passthrough = list_extra_columns(header, [*input_columns, *RESULT_COLUMNS]) if header else {}
    pair_numbers = {pair: number for number, pair in enumerate(selection.tooling, 1)}
    common_caveats = describe_unchecked_limits(selection.unchecked)
    yield [*input_columns, *passthrough.values(), *RESULT_COLUMNS]
    for stack, choice in selection.choices.items():
        row = selection.rows.get(stack)
        joint = choice.result.joint
        input_cells = build_row_cells(row, joint) if row else {"id": stack} | build_recipe_cells(joint)
        passthrough_cells = [row.cells[index] for index in passthrough] if row else []
        yield [
            *map(input_cells.get, input_columns),
            *passthrough_cells,
            pair_numbers[choice.pair],
            round_for_table(choice.margin_mm),
            *(round_for_table(choice.result.value(name)) for name in PROCESS_QUANTITIES),
            "; ".join(list_limit_phrases(choice.limits.explicit_values)),
            " ".join(filter(None, [*common_caveats, choice.caveat, *describe_strength(choice.result)])),
        ]


def save_plan(selection: Selection, path: StrPath) -> None:
    """Write the plan of `selection` as CSV or XLSX, according to the suffix of `path`."""
    write_table(path, build_plan_table(selection))
