"""`spr predict`."""

from spr_runtime.cli import batch
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.options import (
    JointFields,
    ModelOptions,
    OptionalLimits,
    UserTablesOptions,
    build_joint,
    list_limit_files,
)
from spr_runtime.cli.outputs import JointsTable, OutputOptions
from spr_runtime.output.makers import ModelMaker
from spr_runtime.rows import predict_rows


@expand_option_groups
def predict(
    table: JointsTable = None,
    *,
    fields: JointFields,
    user_tables: UserTablesOptions,
    limits: OptionalLimits,
    model_choice: ModelOptions,
    outputs: OutputOptions,
) -> None:
    """Predict the section and the measures of a joint, or of a table of joints."""
    outputs.check(
        table, fields, [*user_tables.files, *list_limit_files(limits), model_choice.calibration], model_choice.model
    )
    if table is None:
        joint = build_joint(fields, user_tables.catalogue)
        result = model_choice.create_predictor().predict(joint)
        outputs.show_joint(joint, result, ModelMaker(result.provenance), limits)
        return
    rows = user_tables.read_joints(table)
    outputs.check_rows(rows)
    predictor = model_choice.create_predictor(len(rows))
    with batch.show_progress("Predicting", len(rows)) as advance:
        outcomes = predict_rows(rows, predictor, advance, keep_outlines=bool(outputs.report))
    outputs.show_rows(outcomes, ModelMaker(predictor.provenance), limits)
