"""The worker processes that simulate joints and prepare a corpus."""

import multiprocessing
import os
import sys
import time

import pytest

from spr_runtime import InputError, Joint
from spr_runtime.errors import SprError
from spr_runtime.recipe.joint import Sheet
from spr_train.simulating import simulate_joints
from spr_train.workers import WorkerPool, map_unordered, resolve_worker_count

JOINT = Joint(Sheet("DC04", 1.0), Sheet("Al5754", 2.0))


@pytest.mark.slow
def test_default_worker_count_follows_cpu_affinity(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0}, raising=False)
    before = set(multiprocessing.active_children())
    for _ in map_unordered(time.sleep, [0.01] * 4):
        assert len(set(multiprocessing.active_children()) - before) == 1


@pytest.mark.parametrize(
    ("arguments", "expected_text"), [({"workers": -1}, "workers must be"), ({"accuracy": "best"}, "one of test, draft")]
)
def test_invalid_arguments_are_rejected_before_any_work(arguments, expected_text):
    with pytest.raises(InputError, match=expected_text):
        simulate_joints([JOINT], **arguments)


@pytest.mark.parametrize(("platform", "expected"), [("win32", 61), ("linux", 128)])
def test_worker_count_is_capped_on_windows(monkeypatch, platform, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(128), raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    assert resolve_worker_count(None) == resolve_worker_count(128) == expected


@pytest.mark.slow
def test_pool_limits_threads_of_workers_only_and_reports_killed_worker(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    with WorkerPool(2) as pool:
        assert list(pool.map(os.getenv, ["OMP_NUM_THREADS", "PATH"])) == ["1", os.environ["PATH"]]
        assert os.environ["OMP_NUM_THREADS"] == "7"
        with pytest.raises(SprError, match="a worker was killed"):
            list(pool.map(os._exit, [1]))
