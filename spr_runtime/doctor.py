"""Verification of an installation: the wheels, and each model's stored cases on each device."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from spr_runtime.errors import DeviceError, SprError
from spr_runtime.model.loader import MEASURES_FILE, SHIPPED_MODELS, read_model, read_network, resolve_model_directory
from spr_runtime.model.session import GPU_WHEEL, Device, get_installed_wheels, import_onnxruntime
from spr_runtime.predictor import Predictor
from spr_runtime.storage import StrPath
from spr_runtime.version import __version__


@dataclass(frozen=True, slots=True)
class CheckResult:
    """One check. The `detail` of a failed one gives the cause and how to repair it."""

    subject: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


def check_installation(models: Sequence[StrPath] = SHIPPED_MODELS, device: Device = "auto") -> Iterator[CheckResult]:
    """Check `models` on `device`. "auto" means the CPU, and CUDA too if the GPU wheel is installed."""
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    yield CheckResult("spr", "ok", f"{__version__}, {system}")
    wheels = get_installed_wheels()
    wheel_names = ", ".join(f"{wheel} {version}" for wheel, version in wheels.items()) or "no wheel"
    devices: list[Device] = [device]
    try:
        yield CheckResult("onnxruntime", "ok", f"{wheel_names}; version {import_onnxruntime().__version__} is loaded")
    except DeviceError as error:
        yield CheckResult("onnxruntime", "failed", f"{wheel_names}; {error}")
        devices = []
    if devices == ["auto"]:
        devices = ["cpu", "cuda"] if GPU_WHEEL in wheels else ["cpu"]
        if GPU_WHEEL not in wheels:
            yield CheckResult("cuda", "skipped", f"{GPU_WHEEL} is not installed")
    for model in models:
        yield from _check_model(model, devices)


def _check_model(model: StrPath, devices: Sequence[Device]) -> Iterator[CheckResult]:
    try:
        directory = resolve_model_directory(model)
        card, _ = read_model(directory)
        if card.measures:
            read_network(directory / MEASURES_FILE, card.measures_sha256)
    except SprError as error:
        advice = (
            "Install the package again" if model in SHIPPED_MODELS else "Copy or export the model's directory again"
        )
        yield CheckResult(str(model), "failed", f"{error}. {advice}")
        return
    yield CheckResult(str(model), "ok", f"SHA-256 {card.sha256}; basis: {card.basis}")
    for device in devices:
        yield _replay_cases(model, device)


def _replay_cases(model: StrPath, device: Device) -> CheckResult:
    subject = f"{model} on {device}"
    try:
        predictor = Predictor(model, device)
        cases = predictor.card.cases
        deviations = [predictor.check_case(case) for case in cases]
        direct_deviations = [
            predictor.model.network.check_measures_case(case) for case in cases if predictor.card.measures
        ]
    except SprError as error:
        return CheckResult(subject, "failed", str(error))
    direct_clause = f", in {MEASURES_FILE} too" if direct_deviations else ""
    return CheckResult(
        subject, "ok", f"{len(cases)} stored cases agree{direct_clause}, to {max(deviations + direct_deviations):.1e}"
    )
