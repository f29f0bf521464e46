"""The outputs of `spr predict` and `spr-train simulate`, for one joint or for a table."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.advice import format_row_error
from spr_runtime.cli.groups import OptionGroup
from spr_runtime.cli.options import check_joint_source
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.limits import Limits
from spr_runtime.outcome import Outcome
from spr_runtime.output import pictures
from spr_runtime.output.joint_text import format_joint_outcome
from spr_runtime.output.makers import MASK_PIXEL_MM, Maker
from spr_runtime.output.report import check_report_size, joints_report
from spr_runtime.recipe.joint import Joint
from spr_runtime.rows import RowOutcome, reject_contradictory_rows
from spr_runtime.section.section import Section
from spr_runtime.storage import write_atomically
from spr_runtime.tables.table import Row
from spr_runtime.tables.writer import write_table

if TYPE_CHECKING:
    from spr_runtime.output.drawing.figures import Stages

JointsTable = Annotated[Path | None, typer.Argument(help="A CSV or XLSX table of joints, in place of --top.")]


@dataclass(frozen=True)
class Outputs:
    picture: common.PictureFile = None
    mask: common.MaskFile = None
    out: common.TableFile = None
    report: common.ReportFile = None
    as_json: common.AsJson = False

    def check(
        self, table: Path | None, fields: Mapping[str, Any], inputs: Iterable[Path | None], model: str | None = None
    ) -> None:
        """Reject incompatible options, and files that cannot be written."""
        joint_outputs = {"--picture": self.picture, "--mask": self.mask}
        table_outputs = {"--out": self.out, "--report": self.report}
        batch.check_outputs(joint_outputs | table_outputs, [table, *inputs], model=model)
        if not table and any(table_outputs.values()):
            raise InputError(
                "--out and --report need a table of joints; for one joint use --json and --picture",
                "option_needs_table",
            )
        check_joint_source(table, fields, [flag for flag, path in joint_outputs.items() if path])

    def check_rows(self, rows: Sequence[Row]) -> None:
        """Reject an output that would overwrite a file that the table names, and a report on too many rows."""
        batch.check_outputs({"--out": self.out, "--report": self.report}, (), rows=rows)
        if self.report:
            check_report_size(len(rows))

    def show_joint[OutcomeT: Outcome](
        self, joint: Joint, outcome: OutcomeT, maker: Maker[OutcomeT], limits: Limits | None, stages: "Stages" = ()
    ) -> None:
        if self.picture:
            from spr_runtime.output.drawing.figures import append_sentences, build_picture_scene
            from spr_runtime.output.drawing.scene import ALARM_COLOUR, MUTED_COLOUR

            scene = build_picture_scene(
                *maker.build_measured_section(outcome),
                str(joint),
                stages=stages,
                band=maker.get_force_band(outcome),
                outcome=outcome,
                bounds=limits.get_bounds_for(outcome) if limits else None,
            )
            maker.extend_picture(scene, outcome)
            append_sentences(scene, maker.list_picture_caveats(outcome, limits), ALARM_COLOUR)
            if maker.origin == "predicted":
                append_sentences(scene, [maker.describe_basis()], MUTED_COLOUR)
            pictures.save_scene(scene, self.picture)
        if self.mask:
            section, _ = maker.build_measured_section(outcome)
            resampled = Section.from_sides(section.sides, MASK_PIXEL_MM, maker.origin)
            pictures.save_mask(replace(resampled, model_basis=section.model_basis), self.mask)
        print_line(
            json.dumps(maker.build_record(outcome, limits))
            if self.as_json
            else format_joint_outcome(joint, outcome, maker, limits)
        )

    def show_rows[OutcomeT: Outcome](
        self, outcomes: Sequence[RowOutcome[OutcomeT]], maker: Maker[OutcomeT], limits: Limits | None
    ) -> None:
        from spr_runtime.output.joint_table import build_joint_records, joint_table

        outcomes = reject_contradictory_rows(outcomes, limits)
        if self.out:
            write_table(self.out, joint_table(outcomes, maker, limits))
        if self.report:
            write_atomically(self.report, joints_report(outcomes, maker, limits))
        if self.as_json:
            print_line(json.dumps(build_joint_records(outcomes, maker, limits)))
        elif not self.out:
            batch.print_table(joint_table(outcomes, maker, limits))
        batch.exit_on_errors([format_row_error(item.row, item.reason or item.error) for item in outcomes if item.error])


OutputOptions = Annotated[Outputs, OptionGroup.from_signature(Outputs)]
