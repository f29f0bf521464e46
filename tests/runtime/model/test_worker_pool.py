import gc
import os
import sys

import numpy as np
import psutil
import pytest

from spr_runtime.model.worker_pool import WorkerPool


def start_and_wait(pool):
    for thread in pool.start():
        thread.join()


def test_pool_runs_in_the_caller_until_it_is_started():
    pool = WorkerPool(os.getpid, 1)
    assert pool() == os.getpid()
    start_and_wait(pool)
    assert pool() != os.getpid()


def test_pool_passes_arrays_larger_than_its_pipe():
    pool = WorkerPool(np.cumsum, 1)
    start_and_wait(pool)
    values = np.arange(1_000_000).reshape(2, -1)
    np.testing.assert_array_equal(pool(values, axis=1), np.cumsum(values, axis=1))


def test_pool_repeats_the_call_of_a_killed_worker():
    pool = WorkerPool(os.getpid, 1)
    start_and_wait(pool)
    psutil.Process(pool()).kill()
    assert pool() == os.getpid()


def test_pool_raises_the_functions_own_error():
    pool = WorkerPool(int, 1)
    start_and_wait(pool)
    with pytest.raises(ValueError, match="invalid literal"):
        pool("x")
    assert pool._idle_workers.qsize() == 2  # the worker, and this process


def test_workers_end_with_their_pool():
    pool = WorkerPool(os.getpid, 1)
    start_and_wait(pool)
    worker_id = pool()
    del pool
    gc.collect()
    assert not psutil.pid_exists(worker_id)


@pytest.mark.parametrize(("name", "value"), [("frozen", True), ("executable", "/opt/line/station")])
def test_program_without_an_interpreter_starts_no_worker(monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.setattr("subprocess.Popen", None)
    pool = WorkerPool(os.getpid, 1)
    start_and_wait(pool)
    assert pool() == os.getpid()
