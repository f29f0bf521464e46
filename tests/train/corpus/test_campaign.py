import subprocess
import sys
import time

import psutil
import pytest

from spr_runtime import InputError
from spr_train.corpus.campaign import run_campaign
from spr_train.corpus.design import build_plain_rounds, sample_unsteered_points
from spr_train.corpus.examples import Run
from spr_train.corpus.parts import read_part
from spr_train.corpus.store import add_run, read_runs
from spr_train.forming.riveting import format_solver_name


@pytest.mark.slow
def test_run_campaign_resumes_after_kill_without_loss_or_duplicates(tmp_path):
    arguments = ["corpus", "--out", tmp_path, "--runs", "30", "--accuracy", "test", "--no-checks", "--workers", "1"]
    process = subprocess.Popen([sys.executable, "-c", "from spr_train.cli import main; main()", *arguments])
    rounds = build_plain_rounds(30, "test")
    try:
        while len(list(tmp_path.glob("run-*train*"))) < 2 and process.poll() is None:
            time.sleep(0.01)
        with pytest.raises(InputError, match="another campaign"):
            run_campaign(rounds, tmp_path)
    finally:
        process.kill()
        process.wait()
    stored_count, counts = len(read_runs(tmp_path)), []
    assert 8 <= stored_count < 30

    run_campaign(rounds, tmp_path, workers=2, on_progress=counts.append)
    assert counts == list(range(stored_count, 31))
    names = [run.name for path in tmp_path.glob("*.xz") for run in read_part(path)]
    assert len(names) == len(set(names)) == 30
    assert {point.name for point in sample_unsteered_points(24, seed=0)} < set(names)


def test_run_campaign_rejects_directory_of_other_solver(tmp_path):
    add_run(tmp_path, Run("a", "a", "train", "simulation", format_solver_name("test"), ()))
    with pytest.raises(InputError, match="solver 2, test"):
        run_campaign(build_plain_rounds(30, "draft"), tmp_path)


@pytest.mark.slow
def test_run_campaign_on_cluster_survives_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        worker_process = cluster.workers[0].process.process

        def kill_worker(run_count):
            if run_count == 2:
                psutil.Process(worker_process.pid).kill()

        runs = run_campaign(
            build_plain_rounds(9, "test"), tmp_path, scheduler=cluster.scheduler_address, on_progress=kill_worker
        )
        assert not worker_process.is_alive()
    assert sorted(run.name for run in runs) == [point.name for point in sample_unsteered_points(9, seed=0)]
    assert len(read_runs(tmp_path)) == 9
