"""onnxruntime's wheels and CUDA: with a stand-in provider, with the real GPU wheel, and on a real card."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from runtime.helpers import FORMAT_1, JOINT, PRELUDE, build_varied_joints, run_python
from runtime.model.fake_cuda import install_fake_cuda

import spr_runtime as spr
from spr_runtime.doctor import check_installation
from spr_runtime.model import network, pipeline, session
from spr_runtime.model.session import GPU_WHEEL, get_installed_wheels
from spr_runtime.model.worker_pool import WorkerPool

HAS_GPU_WHEEL = GPU_WHEEL in get_installed_wheels()
HAS_CARD = (
    bool(shutil.which("nvidia-smi")) and b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
)
needs_card = pytest.mark.skipif(not (HAS_GPU_WHEEL and HAS_CARD), reason="needs onnxruntime-gpu and an NVIDIA card")


@pytest.fixture
def cuda(monkeypatch):
    """The stand-in provider, with small batches."""
    monkeypatch.setitem(network.GENERATOR_BATCH_SIZES, "cuda", (1, 4, 8))
    monkeypatch.setitem(network.DIRECT_BATCH_SIZES, "cuda", (16, 64))
    return install_fake_cuda(monkeypatch)


def assert_agrees_with_cpu(predictor, joints, results=None):
    on_cpu = spr.Predictor(predictor.directory, "cpu").predict_many(joints)
    for actual, expected in zip(results or predictor.predict_many(joints), on_cpu, strict=True):
        assert (actual.provenance.device, actual.defects) == ("cuda", expected.defects)
        for name in ("interlock_mm", "min_thickness_mm", "head_height_mm"):
            assert getattr(actual.geometry, name) == pytest.approx(getattr(expected.geometry, name), abs=1e-3)


def test_cuda_pads_each_batch_to_a_captured_size(cuda):
    predictor = spr.Predictor(threads=1)
    assert (predictor.device, predictor.why_not_cuda, set(cuda.replayed_sizes)) == ("cuda", None, {1, 4, 8})
    cuda.replayed_sizes.clear()
    assert_agrees_with_cpu(predictor, build_varied_joints(11))
    predictor.predict(JOINT)
    assert cuda.replayed_sizes == [8, 4, 1]


def test_cuda_runs_the_force_search_in_batches_and_copies_only_its_measures(cuda):
    predictor = spr.Predictor(threads=1)
    joints = [replace(JOINT, force_kn=force_kn) for force_kn in np.linspace(45, 52, 8).tolist()]
    assert_agrees_with_cpu(predictor, joints)
    cuda.copied_shapes.clear()
    predictor.model.encode_joints(joints, [predictor.model.nominal_noise] * len(joints))
    measure_count = len(predictor.card.measures)
    assert cuda.copied_shapes == [(64, measure_count), (16, measure_count)]


def test_cuda_never_copies_the_probabilities(cuda):
    predictor = spr.Predictor()
    cuda.copied_shapes.clear()
    predictor.predict(JOINT)
    assert cuda.copied_shapes == [(1, *shape) for shape in predictor.card.output_shapes.values()]


def test_cuda_screens_like_the_cpu(cuda, predictor):
    stacks = build_varied_joints(10)
    pairs = [(joint.rivet, joint.die) for joint in stacks]
    on_cuda = spr.Predictor()
    cuda.replayed_sizes.clear()
    actual, expected = on_cuda.screen(stacks, pairs), predictor.screen(stacks, pairs)
    assert 64 in cuda.replayed_sizes
    np.testing.assert_allclose(actual.values["interlock_mm"], expected.values["interlock_mm"], atol=1e-4)


def test_cuda_serves_many_threads_from_one(cuda):
    predictor, joints = spr.Predictor(), build_varied_joints(12)
    with ThreadPoolExecutor(6) as pool:
        assert_agrees_with_cpu(predictor, joints, list(pool.map(predictor.predict, joints)))
    assert len(cuda.threads) == 1


def test_cuda_decodes_large_batches_in_worker_processes(cuda, monkeypatch):
    joints = build_varied_joints(16)
    expected = spr.Predictor(threads=1).predict_many(joints)
    monkeypatch.setattr(pipeline, "MIN_JOINTS_FOR_WORKERS", len(joints))
    start = WorkerPool.start
    monkeypatch.setattr(WorkerPool, "start", lambda pool: [thread.join() for thread in start(pool)])
    monkeypatch.setattr("spr_runtime.model.decoding.trace_side", None)  # the workers have their own
    existing_children = set(psutil.Process().children())
    predictor = spr.Predictor(threads=2)
    results = predictor.predict_many(joints)
    workers = set(psutil.Process().children()) - existing_children
    assert (results, len(workers)) == (expected, 2)
    del predictor
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("CPU wheel", "no CUDA.*gpu"),
        ("no driver", "driver version is insufficient"),
        ("selects the CPU", "did not start.*EP Error"),
        ("no cuDNN", "libcudnn"),
        ("stale replay", "stored case.*on cuda"),
    ],
)
def test_cuda_fault_raises_and_auto_falls_back_with_the_cause(cuda, predictor, capfd, fault, cause):
    cuda.fault = fault
    with pytest.raises(spr.DeviceError, match=cause) as caught:
        spr.Predictor(device="cuda")
    auto = spr.Predictor()
    assert (auto.device, auto.why_not_cuda, auto.threads) == ("cpu", str(caught.value), 1)
    assert auto.predict(JOINT) == predictor.predict(JOINT)
    assert capfd.readouterr() == ("", "")


def test_cuda_checks_each_captured_graph_of_the_direct_measures(cuda):
    predictor = spr.Predictor()
    cuda.fault = "stale replay"
    with pytest.raises(spr.DeviceError, match=r"stored case.*on cuda"):
        predictor.screen([JOINT], [(JOINT.rivet, JOINT.die)])


def test_cuda_failure_after_start_raises_and_keeps_the_device(cuda):
    predictor = spr.Predictor()
    cuda.fault = "no cuDNN"
    with pytest.raises(spr.DeviceError, match="failed on CUDA"):
        predictor.predict(JOINT)
    cuda.fault = None
    assert predictor.predict(JOINT).provenance.device == "cuda"


def test_cuda_raises_after_a_fork(cuda, monkeypatch):
    predictor, child_id = spr.Predictor(device="cuda"), os.getpid() + 1
    monkeypatch.setattr(os, "getpid", lambda: child_id)
    with pytest.raises(spr.DeviceError, match="fork"):
        predictor.predict(JOINT)


def test_cuda_start_does_not_capture_the_programs_output(cuda, monkeypatch, capsys):
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: print("the program's line"))
    cuda.is_preloaded = True
    spr.Predictor(device="cuda")
    assert capsys.readouterr().out == "the program's line\n"


@pytest.mark.parametrize(("fault", "status"), [(None, "ok"), ("no cuDNN", "failed")])
def test_doctor_tries_cuda_when_its_wheel_is_installed(cuda, monkeypatch, fault, status):
    cuda.fault = fault
    monkeypatch.setattr("spr_runtime.doctor.get_installed_wheels", lambda: {GPU_WHEEL: "1.30.0"})
    statuses = {finding.subject: finding.status for finding in check_installation(["scalar"])}
    assert (statuses["scalar on cpu"], statuses["scalar on cuda"]) == ("ok", status)


@pytest.mark.parametrize(
    ("wheels", "module", "platform", "advice"),
    [
        ((), None, "linux", r'cannot be imported.*pip install "\.\[cpu\]"'),
        (session.WHEELS[:1], None, "win32", r"cannot be imported.*Visual C\+\+ Redistributable"),
        (session.WHEELS, None, "linux", "overwrite each other: pip uninstall -y onnxruntime onnxruntime-gpu"),
        (session.WHEELS[:1], SimpleNamespace(), "linux", "partly uninstalled: pip uninstall"),
    ],
)
def test_broken_installation_error_says_how_to_repair_it(monkeypatch, wheels, module, platform, advice):
    monkeypatch.setattr(session, "get_installed_wheels", lambda: dict.fromkeys(wheels, "1.30.0"))
    monkeypatch.setattr(session, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    with pytest.raises(spr.DeviceError, match=advice) as caught:
        spr.Predictor()
    [failed] = [finding for finding in check_installation(["scalar"]) if finding.status == "failed"]
    assert str(caught.value) in failed.detail


@pytest.mark.skipif(not HAS_GPU_WHEEL, reason="needs onnxruntime-gpu")
def test_real_gpu_wheel_without_a_card_falls_back_silently():
    script = """
auto = spr.Predictor()
try:
    spr.Predictor(device="cuda")
except spr.DeviceError as error:
    print(auto.predict(joint).provenance.device, "CUDA" in auto.why_not_cuda, "nvidia-smi" in str(error))
"""
    assert run_python("-c", PRELUDE + script, env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}) == "cpu True True\n"


@needs_card
@pytest.mark.parametrize("model", ["scalar", "image"])
def test_real_card_agrees_with_the_cpu(model):
    predictor = spr.Predictor(model, device="cuda")
    for count in (1, 5, 70, pipeline.MIN_JOINTS_FOR_WORKERS):
        assert_agrees_with_cpu(predictor, build_varied_joints(count))
    assert_agrees_with_cpu(predictor, [replace(JOINT, force_kn=force_kn) for force_kn in (45, 50)])
    assert {finding.status for finding in check_installation([model])} == {"ok"}


@needs_card
@pytest.mark.parametrize("model", [FORMAT_1, FORMAT_1.with_name("image-1")])
def test_real_card_runs_models_of_format_1(model):
    assert_agrees_with_cpu(spr.Predictor(model, device="cuda"), [JOINT] * 3)
