"""Checks of `spr serve`, which they start on loopback. Requires the extras `serve` and `dev`.

python benchmarks/service.py predict   a request against the library call, and 16 clients beside a selection
python benchmarks/service.py load      the latency of 16 stations with the journal, and the memory over many joints
python benchmarks/service.py lookup    fetching and listing judgements in a large journal
python benchmarks/service.py kill      answered judgements that are missing after kills under load

The stations send the simulated shift of examples/line. The journal is temporary: --directory selects its disk.
"""

import argparse
import itertools
import json
import math
import os
import random
import re
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

import spr_runtime as spr
from spr_runtime.cli.groups import format_option_name
from spr_runtime.output.makers import prediction_record
from spr_runtime.written import WrittenJoint

SPR_COMMAND = [sys.executable, "-c", "from spr_runtime.cli import main; main()"]
STACKS_PATH = Path(__file__).parents[1] / "examples" / "stacks.csv"
LINE_PATH = STACKS_PATH.with_name("line")
LIMITS = {"min_interlock_mm": 0.3, "min_thickness_mm": 0.2}
CLIENT_COUNT = 16
JOINTS_PER_BODY = 300
ROUND_COUNT = 30
CALLS_PER_ROUND = 50
MEMORY_SAMPLE_COUNT = 6


class Client:
    """A minimal HTTP client on one keep-alive connection, so that the measured time is the service's."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._reader = self._socket.makefile("rb")

    def post(self, path: str, body: object) -> int:
        return self.send_request("POST", path, json.dumps(body).encode())[0]

    def send_request(self, method: str, path: str, content: bytes = b"") -> tuple[int, bytes]:
        """Return the status and the body of the reply. Raise `ConnectionError` if the reply is incomplete."""
        request_head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self._socket.sendall(f"{request_head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        head = b""
        while (line := self._reader.readline()) not in (b"\r\n", b""):
            head += line
        length = int(re.findall(rb"content-length: (\d+)", head)[0]) if line else -1
        if len(reply := self._reader.read(length)) != length:
            raise ConnectionError("the reply is incomplete")
        return int(head.split()[1]), reply


@contextmanager
def run_service(model: str, *options: str) -> Iterator[tuple[psutil.Process, int]]:
    command = [*SPR_COMMAND, "serve", "--port", "0", "--device", "cpu", "--model", model, *options]
    environment = os.environ | {"SPR_TOKEN": ""}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):
        try:
            assert process.stdout
            if not (ports := re.findall(r":(\d+)/", process.stdout.readline())):
                log.seek(0)
                sys.exit(log.read().decode())
            yield psutil.Process(process.pid), int(ports[0])
        finally:
            process.terminate()


def generate_joint() -> dict[str, object]:
    """Return a random joint of two or three sheets, one in four set to a force. No two are equal, to defeat caches."""
    joint = {"top": f"DP600:{random.uniform(1.0, 1.4):.6f}", "bottom": f"Al5754:{random.uniform(1.8, 2.4):.6f}"}
    middle = {"middle": f"DC04:{random.uniform(0.7, 0.9):.6f}", "rivet": "C5.3x5.5H4", "adhesive": True}
    return joint | random.choice([{}, middle]) | random.choice([{}, {}, {}, {"force_kn": 55}])


def time_request(client: Client) -> tuple[float, int]:
    body = generate_joint() | {"limits": LIMITS}
    start = time.perf_counter()
    status = client.post("/predict", body)
    return time.perf_counter() - start, status


def time_calls(predictor: spr.Predictor) -> tuple[float, float]:
    """Return the seconds for `predict` alone, and for parsing, predicting and serializing as the command does."""
    fields = generate_joint()
    start = time.perf_counter()
    joint = WrittenJoint.read(fields).joint()
    parse_end = time.perf_counter()
    result = predictor.predict(joint)
    predict_end = time.perf_counter()
    json.dumps(prediction_record(result, spr.Limits(**LIMITS)))
    return predict_end - parse_end, time.perf_counter() - start


def measure_overhead(port: int, model: str) -> float:
    predictor = spr.Predictor(model, "cpu")
    client = Client(port)
    call_times = []
    request_times = []
    for _ in range(ROUND_COUNT):
        call_times += [time_calls(predictor) for _ in range(CALLS_PER_ROUND)]
        request_times += [time_request(client)[0] for _ in range(CALLS_PER_ROUND)]
    predict_time, end_to_end_time = map(statistics.median, zip(*call_times, strict=True))
    request_time = statistics.median(request_times)
    print(f"a request: {1000 * request_time:.2f} ms")
    print(f"  {request_time / predict_time:.2f} times `predict` alone ({1000 * predict_time:.2f} ms)")
    print(f"  {request_time / end_to_end_time:.2f} times the end-to-end call ({1000 * end_to_end_time:.2f} ms)")
    return request_time


def send_predictions(port: int, deadline: float) -> list[tuple[float, int]]:
    client = Client(port)
    timings = []
    while time.monotonic() < deadline:
        timings.append(time_request(client))
    return timings


def send_selections(port: int, deadline: float) -> list[int]:
    client = Client(port)
    body = {"table": {"text": STACKS_PATH.read_text(encoding="utf-8")}, "limits": LIMITS, "report": True}
    statuses = []
    while time.monotonic() < deadline:
        statuses.append(client.post("/select", body))
    return statuses


def measure_load(server: psutil.Process, port: int, seconds: float, idle_latency: float) -> None:
    deadline = time.monotonic() + seconds
    memory_mb = []
    with ThreadPoolExecutor(CLIENT_COUNT + 1) as pool:
        selections = pool.submit(send_selections, port, deadline)
        clients = [pool.submit(send_predictions, port, deadline) for _ in range(CLIENT_COUNT)]
        for _ in range(MEMORY_SAMPLE_COUNT):
            time.sleep(seconds / MEMORY_SAMPLE_COUNT)
            children = sum(child.memory_info().rss for child in server.children())
            memory_mb.append(f"{server.memory_info().rss / 1e6:.0f}+{children / 1e6:.0f}")
    times, statuses = zip(*(timing for client in clients for timing in client.result()), strict=True)
    median = statistics.median(times)
    p99 = statistics.quantiles(times, n=100)[-1]
    print(f"{CLIENT_COUNT} clients for {seconds:g} s, with a selection running:")
    print(f"  joints by status: {dict(Counter(statuses))}; selections: {dict(Counter(selections.result()))}")
    print(f"  median {1000 * median:.0f} ms, 99% within {1000 * p99:.0f} ms, slowest {1000 * max(times):.0f} ms")
    print(f"  the median is {median / (CLIENT_COUNT * idle_latency):.2f} times {CLIENT_COUNT} sequential requests")
    print(f"  memory of the server + its children, MB: {', '.join(memory_mb)}")


def check_predictions(options: argparse.Namespace) -> None:
    with run_service(options.model) as (server, port):
        idle_latency = measure_overhead(port, options.model)
        if options.seconds:
            measure_load(server, port, options.seconds, idle_latency)


class Line:
    """A taught line in `directory`, and an endless supply of its joints."""

    def __init__(self, directory: Path, model: str) -> None:
        self.model = model
        self.reference_path = directory / "line.json"
        self.journal_path = directory / "line.sqlite"
        predictor = spr.Predictor(model, "cpu")
        spr.teach(LINE_PATH / "simulated_good.csv", LINE_PATH / "joints.csv", predictor).save(self.reference_path)
        self.monitor = spr.Monitor(self.reference_path, spr.Limits(**LIMITS), predictor)
        joints = [row.joint for row in spr.read_set_joints(LINE_PATH / "simulated_shift.csv")]
        self.joints = [replace(joint, force_curve=list(map(float, joint.force_curve.split()))) for joint in joints]
        self._templates = [self._serialize_template(joint) for joint in self.joints]
        self._serial_numbers = itertools.count()

    @staticmethod
    def _serialize_template(joint: spr.SetJoint) -> str:
        """Return the JSON of `joint`, with format fields for its id, its metadata and further digits of one force."""
        fields = joint.as_dict()
        forces = ",".join(f"{force:.1f}" for force in fields.pop("force_curve"))
        return json.dumps(fields | {"id": "%s"})[:-1] + f', "metadata": %s, "force_curve": [{forces}%09d]}}'

    def run_station(self) -> AbstractContextManager[tuple[psutil.Process, int]]:
        limit_options = [f"{format_option_name(name)}={value}" for name, value in LIMITS.items()]
        return run_service(self.model, "--reference", str(self.reference_path), *limit_options)

    def create_request(self) -> tuple[str, bytes]:
        """Return a new id and its body. Each has its own curve, because a repeated curve is held."""
        number = next(self._serial_numbers)
        joint_id = f"joint-{number}"
        template = self._templates[number % len(self._templates)]
        return joint_id, (template % (joint_id, json.dumps(create_metadata(number)), number)).encode()


def create_metadata(number: int) -> dict[str, object]:
    return {"body": number // JOINTS_PER_BODY, "gun": f"G{number % CLIENT_COUNT}", "time": time.time()}


def time_median(action: Callable[[], object], count: int) -> float:
    return statistics.median(timeit.repeat(action, repeat=count, number=1))


def time_durable_write(path: Path, content: bytes) -> float:
    with path.open("wb", buffering=0) as file:
        return time_median(lambda: (file.write(content), os.fsync(file.fileno())), 200)


def check_load(options: argparse.Namespace, line: Line) -> None:
    joints = itertools.cycle(line.joints)
    judge_time = time_median(lambda: line.monitor.judge(next(joints)), 1000)
    record = line.monitor.judge(next(joints)).to_json().encode()
    write_time = time_durable_write(line.journal_path.with_suffix(".bin"), record)
    times: list[float] = []
    verdicts: Counter[str] = Counter()
    memory_mb = []

    def send_joints(port: int, count: int) -> None:
        client = Client(port)
        for _ in range(count):
            content = line.create_request()[1]
            start = time.perf_counter()
            status, reply = client.send_request("POST", "/monitor", content)
            times.append(time.perf_counter() - start)
            assert status == 200, reply
            verdicts[re.search(rb'"verdict":"(\w+)"', reply)[1].decode()] += 1

    with line.run_station() as (server, port), ThreadPoolExecutor(CLIENT_COUNT) as pool:
        count = math.ceil(options.joints / CLIENT_COUNT / MEMORY_SAMPLE_COUNT)
        Client(port).send_request("GET", "/health")
        start_cpu_time = sum(server.cpu_times()[:2])
        for _ in range(MEMORY_SAMPLE_COUNT):
            list(pool.map(send_joints, [port] * CLIENT_COUNT, [count] * CLIENT_COUNT))
            memory_mb.append(f"{server.memory_info().rss / 1e6:.1f}")
        cpu_time = (sum(server.cpu_times()[:2]) - start_cpu_time) / len(times)
    p99 = statistics.quantiles(times, n=100)[-1]
    print(f"one `judge` call: {1000 * judge_time:.2f} ms; one durable write: {1000 * write_time:.2f} ms")
    print(f"{CLIENT_COUNT} stations without pauses, {len(times):,} joints: {dict(verdicts)}")
    print(f"  median {1000 * statistics.median(times):.1f} ms, 99% within {1000 * p99:.1f} ms")
    print(f"  that is {p99 / (judge_time + write_time):.1f} times the sum of one call and one write")
    print(f"  that is {(p99 - write_time) / judge_time:.1f} calls, plus one write")
    print(f"  CPU time of the server: {1000 * cpu_time:.2f} ms for each joint")
    print(f"  memory of the server, MB: {', '.join(memory_mb)}")
    print(f"  journal: {line.journal_path.stat().st_size / len(times):,.0f} bytes for each joint")


def fill_journal(line: Line, record_count: int) -> None:
    """Store the shift's records repeatedly, with new ids and metadata."""
    records = [line.monitor.judge(joint).record() for joint in line.joints]
    with spr.Journal(line.journal_path) as journal:
        for numbers in itertools.batched(range(record_count), 5000):
            with journal.begin_transaction() as transaction:
                for number in numbers:
                    record = records[number % len(records)] | {"metadata": create_metadata(number)}
                    transaction.add_record(f"joint-{number}", record["set_joint"]["joint"], record)


def check_lookup(options: argparse.Namespace, line: Line) -> None:
    fill_journal(line, options.records)
    print(f"{options.records:,} records in {line.journal_path.stat().st_size / 1e9:.2f} GB; median and slowest of 20:")
    with line.run_station() as (_, port):
        client = Client(port)

        def fetch_json(path: str) -> dict:
            status, reply = client.send_request("GET", path)
            assert status == 200, reply
            return json.loads(reply)

        paths = {
            "by id": "/judgements/{id}",
            "by body": "/judgements?metadata.body={metadata[body]}",
            "by body, gun and verdict": "/judgements?metadata.body={metadata[body]}&metadata.gun=G3&verdict=OK",
            "newest held of a recipe": "/judgements?recipe={set_joint[joint]}&verdict=NOT_OK&order=newest",
            "since a time": "/judgements?since={judged_at}",
            "before a time, newest": "/judgements?before={judged_at}&order=newest",
            "no match": "/judgements?verdict=OK&metadata.gun=none",
        }
        for name, path in paths.items():
            records = [fetch_json(f"/judgements/joint-{random.randrange(options.records)}") for _ in range(20)]
            times = [time_median(partial(fetch_json, path.format_map(record)), 1) for record in records]
            print(f"  {name}: {1000 * statistics.median(times):.1f} ms, {1000 * max(times):.1f} ms")


def check_kills(options: argparse.Namespace, line: Line) -> None:
    reply_digests: dict[str, int] = {}
    unanswered: list[tuple[str, bytes]] = []

    def send_until_killed(client: Client, request: tuple[str, bytes] | None) -> None:
        """Start by retrying `request`, as a station does."""
        while True:
            request = request or line.create_request()
            try:
                status, reply = client.send_request("POST", "/monitor", request[1])
            except ConnectionError:
                unanswered.append(request)
                return
            assert status == 200, reply
            reply_digests[request[0]] = zlib.crc32(reply)
            request = None

    for _ in range(options.kills):
        with line.run_station() as (server, port), ThreadPoolExecutor(CLIENT_COUNT) as pool:
            clients = [Client(port) for _ in range(CLIENT_COUNT)]
            retries = unanswered.copy() or [None] * CLIENT_COUNT
            unanswered.clear()
            clients[0].send_request("GET", "/health")
            results = pool.map(send_until_killed, clients, retries)
            time.sleep(random.uniform(0.2, 1.5))
            server.kill()
            list(results)
    with spr.Journal(line.journal_path) as journal:
        stored_digests = {entry.id: zlib.crc32(entry.content) for entry in journal.find_entries()}
    with closing(sqlite3.connect(line.journal_path)) as connection:
        integrity = connection.execute("PRAGMA integrity_check").fetchone()[0]
    missing_count = len(reply_digests.items() - stored_digests.items())
    print(f"{options.kills} kills: {len(reply_digests):,} answered, {len(stored_digests):,} stored")
    print(f"missing or changed: {missing_count}; SQLite's integrity check: {integrity}")
    if missing_count or integrity != "ok" or not reply_digests:
        sys.exit(1)


def main() -> None:
    station_checks = {"load": check_load, "lookup": check_lookup, "kill": check_kills}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", nargs="?", default="predict", choices=["predict", *station_checks])
    parser.add_argument("--model", default="scalar")
    parser.add_argument("--directory", type=Path, help="Where the temporary journal is created.")
    parser.add_argument("--seconds", type=float, default=60, help="For predict: the duration under load. 0 skips it.")
    parser.add_argument("--joints", type=int, default=100_000, help="For load.")
    parser.add_argument("--records", type=int, default=1_000_000, help="For lookup.")
    parser.add_argument("--kills", type=int, default=30, help="For kill.")
    options = parser.parse_args()
    if options.check == "predict":
        return check_predictions(options)
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        return station_checks[options.check](options, Line(Path(directory), options.model))


if __name__ == "__main__":
    main()
