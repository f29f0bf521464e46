"""`spr calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.calibration.fit import NoImprovementError
from spr_runtime.calibration.schema import Calibration
from spr_runtime.cli import batch, common
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.lab_results import LabResults
from spr_runtime.cli.options import ModelChoice, UserTablesOptions
from spr_runtime.cli.printing import print_line
from spr_runtime.lab.calibrating import calibrate_rows
from spr_runtime.lab.columns import CALIBRATION_COLUMNS
from spr_runtime.predictor import Predictor
from spr_runtime.storage import write_atomically


@expand_option_groups
def calibrate(
    table: Annotated[Path, typer.Argument(help="A table of joints with their measured lengths or strengths.")],
    *,
    out: Annotated[Path, typer.Option(metavar="F.json", help="The calibration to write.")],
    report: common.ReportFile = None,
    accept_implausible: Annotated[
        bool, typer.Option("--accept-implausible", help="Keep a fit that no plausible friction or tool explains.")
    ] = False,
    user_tables: UserTablesOptions,
    results: LabResults,
    model: common.ModelName = "scalar",
    device: common.DeviceOption = common.DeviceName.auto,
) -> None:
    """Fit the model to your own measured joints."""
    rows = user_tables.read_joints(table, understood=CALIBRATION_COLUMNS, measured=True)
    outputs = {"--out": out, "--report": report}
    batch.check_outputs(outputs, [table, *user_tables.files], rows=rows, model=model, suffixes={"--out": (".json",)})
    predictor = ModelChoice(model, device).create_predictor()
    try:
        calibration = calibrate_rows(rows, predictor, results, accept_implausible=accept_implausible)
    except NoImprovementError as error:
        _write_report(report, error.calibration, predictor, written=False)
        raise
    calibration.save(out)
    _write_report(report, calibration, predictor, written=True)
    print_line(f"{calibration.summary()}\nWrote {out}. Use it with --calibration.")


def _write_report(path: Path | None, calibration: Calibration, predictor: Predictor, written: bool) -> None:
    if path:
        from spr_runtime.lab.reports import render_calibration_report

        write_atomically(path, render_calibration_report(calibration, predictor.provenance, written=written))
