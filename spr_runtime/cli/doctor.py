"""`spr doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from spr_runtime.cli import common
from spr_runtime.cli.printing import print_line
from spr_runtime.doctor import check_installation
from spr_runtime.model.loader import SHIPPED_MODELS

Models = Annotated[
    list[str] | None, typer.Option(help="scalar, image or a model's directory; may be repeated. Default: both models.")
]
Devices = Annotated[
    common.DeviceName, typer.Option(case_sensitive=False, help="auto: the CPU, and CUDA if its wheel is installed.")
]


def doctor(model: Models = None, device: Devices = common.DeviceName.auto, as_json: common.AsJson = False) -> None:
    """Check the installation, and replay the models' stored cases on each device."""
    findings = list(check_installation(model or SHIPPED_MODELS, device.value))
    is_healthy = all(finding.status != "failed" for finding in findings)
    if as_json:
        print_line(json.dumps({"ok": is_healthy, "findings": [asdict(finding) for finding in findings]}))
    else:
        width = max(len(finding.subject) for finding in findings)
        for finding in findings:
            print_line(f"{finding.status:8} {finding.subject:{width}}  {finding.detail}")
    if not is_healthy:
        raise typer.Exit(common.EXIT_FAILURE)
