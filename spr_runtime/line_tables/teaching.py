"""`teach`, for objects and for tables. The table modules are imported only if an argument needs them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from spr_runtime.errors import InputError
from spr_runtime.monitoring.reference import Reference
from spr_runtime.monitoring.reference_builder import MAX_LISTED_ERRORS, ReferenceBuilder
from spr_runtime.monitoring.sensitivity import require_force_curve_output
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.predictor import Predictor
from spr_runtime.recipe.joint import Joint

if TYPE_CHECKING:
    from spr_runtime.line_tables.rows import SetJointRow
    from spr_runtime.tables.joints import JointRow
    from spr_runtime.tables.source import Source


def teach(
    good: Source | Iterable[SetJoint | SetJointRow],
    joints: Source | Mapping[str, Joint] | Sequence[JointRow] | None = None,
    predictor: Predictor | None = None,
) -> Reference:
    """Return the reference of a line, from at least 10 good joints of each recipe. Store it with its `save`.

    `good` is a table of set joints, or a list of `SetJoint`. `joints` is the table of their recipes, its rows, or a
    dict by id. Without it, the joints are taught from their curves alone, and no measures are inferred. Outliers are
    left out, and so is a recipe with too few joints: see `summary()` and `errors`. Joints that contradict their recipe
    or each other raise `InputError`.
    """
    predictor = predictor or Predictor(device="cpu")
    require_force_curve_output(predictor)
    builder = ReferenceBuilder(None) if joints is None else ReferenceBuilder(*_load_recipes(joints))
    source = ""
    errors: list[str] = []
    invalid_row_count = 0
    for item in _open_joints(good):
        if isinstance(item, SetJoint):
            builder.add_joint(item)
            continue
        row = _require_row(item)
        source = row.row.header.source
        if not row.error:
            builder.add_joint(row.joint)
            continue
        invalid_row_count += 1
        if invalid_row_count <= MAX_LISTED_ERRORS:
            errors.append(f"{row.row.location}: {row.error}")
    if invalid_row_count > MAX_LISTED_ERRORS:
        errors.insert(0, f"{source}: {invalid_row_count:,} rows cannot be read")
    return builder.build_reference(predictor, source, errors)


def _load_recipes(joints: object) -> tuple[dict[str, Joint | str], dict[str, Mapping[str, float]]]:
    """Return by id each recipe or the reason why that id has none, and each recipe's own limits."""
    if isinstance(joints, Mapping) and all(isinstance(joint, Joint) for joint in joints.values()):
        return {str(recipe_id): joint for recipe_id, joint in joints.items()}, {}

    from spr_runtime.tables.joints import JointRow, read_joints
    from spr_runtime.tables.source import Upload

    rows = read_joints(joints) if isinstance(joints, str | os.PathLike | Upload) else joints
    if not isinstance(rows, Sequence) or not all(isinstance(row, JointRow) for row in rows):
        text = "joints must be a table of joints, its rows, or a dict from ids to Joints"
        raise InputError(text, "invalid_recipes_argument", value=f"{joints!r:.60}")
    recipes: dict[str, Joint | str] = {}
    limits: dict[str, Mapping[str, float]] = {}
    for row in rows:
        recipe = row.joint or f"{row.location}: {row.error}"
        if recipes.setdefault(row.id, recipe) != recipe or limits.setdefault(row.id, row.limits) != row.limits:
            recipes[row.id] = f"{row.location}: an earlier row has the same id and another recipe or other limits"
    return recipes, limits


def _open_joints(good: object) -> Iterable[object]:
    """Return the rows of `good` if it is a table, and else its items."""
    may_be_upload = isinstance(good, tuple) and not all(isinstance(item, SetJoint) for item in good)
    if may_be_upload or isinstance(good, str | os.PathLike):
        from spr_runtime.line_tables.rows import read_set_joints
        from spr_runtime.tables.source import Upload

        if isinstance(good, str | os.PathLike | Upload):
            return read_set_joints(good)
    return good if isinstance(good, Iterable) else [good]


def _require_row(item: object) -> SetJointRow:
    from spr_runtime.line_tables.rows import SetJointRow

    if not isinstance(item, SetJointRow):
        text = f"expected a table of set joints or a list of SetJoint, not {item!r:.60}"
        raise InputError(text, "invalid_set_joints_argument", value=f"{item!r:.60}")
    return item
