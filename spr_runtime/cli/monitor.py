"""`spr monitor`."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Annotated

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.line import FalseAlarmRateOption, ForceScale, StrokeStep, stream_set_joints
from spr_runtime.cli.options import ModelOptions, OptionalLimits, list_limit_files
from spr_runtime.cli.printing import print_line
from spr_runtime.cli.tables import Encoding, IgnoredColumns, MappedColumns, parse_column_map
from spr_runtime.errors import InputError
from spr_runtime.line_tables.rows import SetJointRow, judge_rows
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.monitor import DEFAULT_FALSE_ALARM_RATE, Monitor
from spr_runtime.monitoring.summary import ShiftSummary
from spr_runtime.output.judgement_table import build_judgement_table, format_shift_summary
from spr_runtime.output.pictures import save_picture
from spr_runtime.storage import write_atomically
from spr_runtime.tables.writer import CellRows, write_table

RecordsFile = Annotated[Path | None, typer.Option(metavar="F.jsonl", help="Write a JSON record of each joint.")]


@expand_option_groups
def monitor(
    table: Annotated[Path, typer.Argument(help="A table of set joints, with their gauges and force curves.")],
    *,
    reference: Annotated[Path, typer.Option(metavar="F.json", help="The reference file from spr teach.")],
    limits: OptionalLimits,
    false_alarms: FalseAlarmRateOption = DEFAULT_FALSE_ALARM_RATE,
    force_scale: ForceScale = None,
    stroke_step: StrokeStep = None,
    column: MappedColumns = None,
    keep: IgnoredColumns = None,
    encoding: Encoding = None,
    model_options: ModelOptions,
    out: common.TableFile = None,
    report: common.ReportFile = None,
    records: RecordsFile = None,
    section: Annotated[str | None, typer.Option(metavar="ID", help="The joint that --picture draws.")] = None,
    picture: common.PictureFile = None,
) -> None:
    """Judge each rivet that a line has set, from its gauges and its force curve."""
    outputs = {"--out": out, "--report": report, "--records": records, "--picture": picture}
    inputs = [table, reference, model_options.calibration, *list_limit_files(limits)]
    batch.check_outputs(outputs, inputs, model=model_options.model, suffixes={"--records": (".jsonl",)})
    if (section is None) != (picture is None):
        text = "--section ID and --picture must be used together: --section selects the joint that --picture draws"
        raise InputError(text, "section_picture_unpaired")
    shift = ShiftSummary(Monitor(reference, limits, model_options.create_predictor(), false_alarms))
    gauges = shift.monitor.reference.list_common_gauges()
    with tempfile.TemporaryFile() as spool:
        collector = _ResultCollector(shift, spool if records else None, section)
        rows = stream_set_joints(table, force_scale, stroke_step, parse_column_map(column, keep), encoding, gauges)
        results = build_judgement_table(collector.judge_and_collect(rows))
        if out:
            write_table(out, _show_progress(results))
        else:
            batch.print_table(results)
        if records:
            spool.seek(0)
            write_atomically(records, spool)
    if report:
        from spr_runtime.output.shift_report import render_shift_report

        write_atomically(report, render_shift_report(shift, table.name))
    print_line(format_shift_summary(shift), err=True)
    if picture:
        collector.save_section_picture(picture)
    batch.exit_on_errors(collector.errors, collector.error_count)


def _show_progress(results: CellRows) -> CellRows:
    with batch.show_progress("Judging", None) as advance:
        for count, cells in enumerate(results):
            advance(count, f"{count:,}")
            yield cells


@dataclass
class _ResultCollector:
    """Collects the data for the other outputs while the rows stream to the result table."""

    shift: ShiftSummary
    record_file: IO[bytes] | None
    section_id: str | None
    section_matches: list[tuple[SetJointRow, Judgement]] = field(default_factory=list)
    """The first two rows whose id is `section_id`."""
    errors: list[str] = field(default_factory=list)
    error_count: int = 0

    def judge_and_collect(self, rows: Iterable[SetJointRow]) -> Iterator[tuple[SetJointRow, Judgement]]:
        for row, judgement in judge_rows(rows, self.shift.monitor):
            self.shift.add_judgement(judgement)
            if self.record_file:
                self.record_file.write(f"{judgement.to_json()}\n".encode())
            if row.joint.id == self.section_id and len(self.section_matches) < 2:
                self.section_matches.append((row, judgement))
            self.error_count += bool(row.error)
            if row.error and len(self.errors) < batch.MAX_ERRORS_SHOWN:
                self.errors.append(f"{row.row.location}: {row.error}")
            yield row, judgement

    def save_section_picture(self, picture: Path) -> None:
        if not self.section_matches:
            text = f"--section: the table has no joint with the id {self.section_id!r}"
            raise InputError(text, "joint_id_not_found", id=self.section_id)
        if len(self.section_matches) > 1:
            lines = [row.row.line for row, _ in self.section_matches]
            text = f"--section: the joints on lines {lines[0]} and {lines[1]} both have the id {self.section_id!r}"
            raise InputError(text, "duplicate_joint_id", id=self.section_id, lines=lines)
        _, judgement = self.section_matches[0]
        title = f"Joint {self.section_id} of {judgement.set_joint.joint}: {judgement.verdict.replace('_', ' ')}"
        save_picture(*judgement.drawn(), picture, title)
