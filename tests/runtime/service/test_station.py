"""Group commit, and what a station keeps when it stops or is killed."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import httpx
import pytest
from runtime.monitoring.simulated import SHIFT_ROWS, WIDE_LIMITS
from runtime.service.helpers import JSON_HEADERS, TIMEOUT_SECONDS, run_service, wait_until
from runtime.service.station_helpers import GOOD_JOINT, LIMIT_OPTIONS, create_joint_body

import spr_runtime as spr
from spr_runtime.monitoring.monitor import Submission
from spr_runtime.service.station import FULL_BATCH_SIZE, Station
from spr_runtime.service.telemetry import Telemetry

CLIENT_COUNT = 4


@pytest.fixture
def station(tmp_path, reference, predictor):
    with spr.Journal(tmp_path / "line.sqlite") as journal:
        yield Station(spr.Monitor(reference, WIDE_LIMITS, predictor, journal=journal), Telemetry(reference.recipes))


@pytest.fixture
def options(tmp_path, reference):
    reference.save(tmp_path / "line.json")
    return "--reference", tmp_path / "line.json", *LIMIT_OPTIONS


def judge_together(station, bodies):
    async def gather_results():
        calls = [station.judge_joint(spr.SetJoint(**body), metadata={"gun": 1}, source="test") for body in bodies]
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather_results())


def test_simultaneous_joints_share_one_commit(station):
    statements = []
    station.journal._connection.set_trace_callback(statements.append)
    bodies = [create_joint_body() for _ in range(5)]
    assert [entry.id for entry in judge_together(station, bodies)] == [body["id"] for body in bodies]
    assert statements.count("COMMIT") == 1
    assert asyncio.run(station.find_latest_entry({"gun": 1})).id == bodies[-1]["id"]


def test_joints_of_consecutive_loop_iterations_share_commits_of_limited_size(station):
    async def submit_joints():
        futures = []
        for _ in range(FULL_BATCH_SIZE):
            futures += [station.submit_joint(Submission(spr.SetJoint(**create_joint_body())), "test") for _ in range(2)]
            await asyncio.sleep(0)
        await asyncio.gather(*futures)

    statements = []
    station.journal._connection.set_trace_callback(statements.append)
    asyncio.run(submit_joints())
    assert statements.count("COMMIT") == 2


def test_retry_and_conflict_do_not_affect_other_joints(station):
    first, second = create_joint_body(id=""), create_joint_body()
    entry, last, retry, conflict = judge_together(station, [first, second, second, second | {"stack_mm": 3}])
    assert (entry.verdict, last.verdict, retry) == ("OK", "OK", last)
    assert isinstance(conflict, spr.ConflictError)
    assert len(station.monitor.get_state()["recipes"]["rail"]["recent_curves"]) == 2


def test_batch_equals_single_judgements(station, reference, predictor):
    joints = [row.joint for row in SHIFT_ROWS]
    joints.append(replace(joints[-1], id="frozen"))
    entries = judge_together(station, [joint.as_dict() for joint in joints])
    monitor = spr.Monitor(reference, WIDE_LIMITS, predictor)
    for entry, joint in zip(entries, joints, strict=True):
        expected = monitor.judge(joint, metadata={"gun": 1}).record()
        assert entry.record["risks"] == pytest.approx(expected.pop("risks"), abs=1e-5)
        assert all(entry.record[name] == expected[name] for name in ("verdict", "reasons", "intervals", "drifts"))
    assert station.monitor.get_state() == monitor.get_state()


def test_failed_write_fails_all_joints_and_keeps_state(station):
    state = station.monitor.get_state()
    station.journal._connection.execute("PRAGMA max_page_count = 1")
    results = judge_together(station, [create_joint_body() for _ in range(5)])
    assert ({type(result) for result in results}, station.has_journal_failed) == ({spr.JournalError}, True)
    assert (station.monitor.get_state(), list(station.journal.find_entries())) == (state, [])


@pytest.mark.slow
def test_kill_under_load_loses_no_reply_and_no_drift(options):
    replies = []
    drifted_stack_mm = GOOD_JOINT["stack_mm"] + 0.1

    def post_until_killed(url):
        with (
            httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client,
            suppress(httpx.TransportError),
        ):
            while True:
                replies.append(client.post("/monitor", json=create_joint_body(stack_mm=drifted_stack_mm)).json())

    with ThreadPoolExecutor(CLIENT_COUNT) as pool, run_service(*options) as service:
        for _ in range(CLIENT_COUNT):
            pool.submit(post_until_killed, service.url)
        wait_until(lambda: sum(bool(reply["drift"]) for reply in replies) >= 20)
        service.process.kill()
    with run_service(*options) as service:
        assert [service.client.get(f"/judgements/{reply['id']}").json() for reply in replies] == replies
        assert not replies[0]["drift"]
        assert service.client.post("/monitor", json=create_joint_body()).json()["drift"]


@pytest.mark.slow
def test_shutdown_during_upload_returns_503_and_closes_journal(options, tmp_path):
    with run_service(*options, stderr=subprocess.PIPE) as service, closing(service.open_connection()) as connection:
        connection.request("POST", "/monitor", b"{", JSON_HEADERS | {"Content-Length": "100"})
        service.client.post("/monitor", json=create_joint_body())
        service.process.terminate()
        response = connection.getresponse()
        assert (response.status, json.load(response)["code"]) == (503, "service_stopping")
        log = service.process.stderr.read()
        assert service.process.wait() == 0
    assert "traceback" not in log.lower()
    assert [json.loads(line)["event"] for line in log.splitlines()][-2:] == ["refusal", "stopped"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["line.json", "line.sqlite"]


def test_serve_refuses_unusable_journal(command_runner, options, tmp_path):
    status, output = command_runner("serve --port 0", *options, "--journal", tmp_path / "missing" / "line.sqlite")
    assert status == 2
    assert "cannot open the journal" in output.err
