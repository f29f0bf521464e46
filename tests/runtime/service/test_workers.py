"""A selection runs in a worker process, which stops when no client waits for it."""

import asyncio
import json
import select
from contextlib import closing

import psutil
import pytest
from runtime.service.helpers import JOINT, JSON_HEADERS, LIMITS, PAIRS, ROOT, run_service, wait_until

import spr_runtime as spr
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.handlers import handle_select
from spr_runtime.service.workers import MAX_QUEUE_LENGTH, Worker

STACKS = [JOINT | {"id": str(index), "top": f"DP600:{1 + index / 10_000}"} for index in range(5_000)]
SLOW_SELECTION = json.dumps({"stacks": STACKS, "limits": LIMITS})
FAST_SELECTION = {"stacks": STACKS[:1], "limits": LIMITS, "tooling": PAIRS}


@pytest.fixture
def disposable_service():
    with run_service() as service:
        yield service


def start_slow_selection(service):
    connection = service.open_connection()
    connection.request("POST", "/select", SLOW_SELECTION, JSON_HEADERS)
    return closing(connection)


def wait_for_worker(service):
    def find_worker():
        children = psutil.Process(service.process.pid).children()
        return next((child for child in children if "--multiprocessing-fork" in child.cmdline()), None)

    return wait_until(find_worker)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_selection_does_not_block_predictions(disposable_service):
    with start_slow_selection(disposable_service) as connection:
        wait_for_worker(disposable_service)
        assert {disposable_service.client.post("/predict", json=JOINT).status_code for _ in range(20)} == {200}
        assert select.select([connection.sock], [], [], 0)[0] == []


@pytest.mark.slow
def test_worker_exits_when_client_disconnects(disposable_service):
    with start_slow_selection(disposable_service):
        worker = wait_for_worker(disposable_service)
    assert wait_until(lambda: has_exited(worker))
    assert disposable_service.client.post("/select", json=FAST_SELECTION).status_code == 200


@pytest.mark.slow
def test_worker_restarts_after_crash(disposable_service):
    with start_slow_selection(disposable_service) as connection:
        wait_for_worker(disposable_service).kill()
        assert connection.getresponse().status == 500
    assert disposable_service.client.post("/select", json=FAST_SELECTION).status_code == 200


@pytest.mark.slow
def test_worker_exits_when_server_is_killed(disposable_service):
    assert disposable_service.client.post("/select", json=FAST_SELECTION).status_code == 200
    worker = wait_for_worker(disposable_service)
    with start_slow_selection(disposable_service):
        disposable_service.client.get("/health")
        disposable_service.process.kill()
        assert wait_until(lambda: has_exited(worker))


@pytest.mark.slow
def test_shutdown_returns_503_to_waiting_client(disposable_service):
    with start_slow_selection(disposable_service) as connection:
        worker = wait_for_worker(disposable_service)
        disposable_service.process.terminate()
        assert connection.getresponse().status == 503
        assert wait_until(lambda: has_exited(worker))


@pytest.mark.slow
def test_worker_uses_model_and_calibration_of_service(command_json):
    stored = ROOT / "tests" / "stored"
    options = ("--model", stored / "scalar-1", "--calibration", stored / "calibration-of-scalar-1.json")
    x, y = "rivet_length=5:5.5:0.5", "die_depth=1.6:1.8:0.2"
    with run_service(*options, "--min-interlock", 0.3) as service:
        record = service.client.post("/window", json=JOINT | {"x": x, "y": y}).json()
    command_line = f"window --top DP600:1.2 --bottom Al5754:2.0 --min-interlock 0.3 --x {x} --y {y}"
    assert record["calibration"]
    assert record == command_json(command_line, *options)


def test_worker_rejects_request_when_queue_is_full():
    async def overfill_queue():
        worker = Worker(ServiceContext(spr.Predictor(device="cpu")))
        tasks = [asyncio.create_task(worker.submit_request(handle_select, None)) for _ in range(MAX_QUEUE_LENGTH + 1)]
        await asyncio.sleep(0)
        reply = await worker.submit_request(handle_select, None)
        all_pending = not any(task.done() for task in tasks)
        for task in tasks:
            task.cancel()
        return reply.status, all_pending

    assert asyncio.run(overfill_queue()) == (503, True)
