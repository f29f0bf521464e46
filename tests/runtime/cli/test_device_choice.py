"""The device that a command uses."""

import pytest
from runtime.model.fake_cuda import install_fake_cuda

from spr_runtime.cli.common import DeviceName
from spr_runtime.cli.options import MIN_JOINTS_FOR_CUDA, ModelChoice
from spr_runtime.model import network
from spr_runtime.model.worker_pool import WorkerPool


@pytest.mark.parametrize(
    ("device", "joint_count", "fault", "expected"),
    [
        ("auto", MIN_JOINTS_FOR_CUDA - 1, None, "cpu"),
        ("auto", MIN_JOINTS_FOR_CUDA, None, "cuda"),
        ("auto", MIN_JOINTS_FOR_CUDA, "no driver", "cpu"),
        ("cuda", 1, None, "cuda"),
        ("cpu", MIN_JOINTS_FOR_CUDA, None, "cpu"),
    ],
)
def test_command_starts_cuda_only_on_request_or_for_a_large_job(monkeypatch, device, joint_count, fault, expected):
    monkeypatch.setitem(network.GENERATOR_BATCH_SIZES, "cuda", (1,))
    monkeypatch.setattr(WorkerPool, "start", lambda _: [])
    cuda = install_fake_cuda(monkeypatch)
    cuda.fault = fault
    assert ModelChoice(device=DeviceName(device)).create_predictor(joint_count).device == expected
    assert cuda.is_preloaded == (expected == "cuda" or fault is not None)
