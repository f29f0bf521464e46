"""The runtime's effects on the process that embeds it."""

import json
import os
import re
import sys
import tomllib

import pytest
from runtime.helpers import PRELUDE, ROOT, run_python

AUDIT_HOOK = """
import os, sys, threading
events = []
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "socket.connect", "socket.getaddrinfo", "socket.sendto"):
        events.append((event, arguments[0]))
    if event == "import" and arguments[0] == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        events.append("telemetry")
sys.addaudithook(watch)
"""
FORK_SCRIPT = """
import os, signal, sys, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)
predictor, stop = spr.Predictor(device="cpu", threads=2), threading.Event()
expected = predictor.predict_many([joint] * 10)
def keep_busy():
    while not stop.is_set():
        predictor.predict(joint)
busy = [threading.Thread(target=keep_busy) for _ in range(2)]
for thread in busy:
    thread.start()
for _ in range(5):
    if not (child := os.fork()):
        signal.alarm(30)
        fresh = spr.Predictor(device="cpu").predict(joint)
        sys.exit(predictor.predict_many([joint] * 10) != expected or fresh != expected[0])
    print(os.waitpid(child, 0)[1], flush=True)
stop.set()
"""


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0o555, 0o755])  # root ignores the first, and only the second would show a write
def test_runtime_is_silent_and_writes_no_file(tmp_path, mode):
    tmp_path.chmod(mode)
    env = {name: str(tmp_path) for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "TMPDIR", "TEMP")}
    env |= {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    script = AUDIT_HOOK + PRELUDE + "spr.Predictor(threads=2).sample(joint, 10)[0].section.mask\nprint(events)"
    assert run_python("-B", "-c", script, env=env, cwd=tmp_path) == "[]\n"
    assert list(tmp_path.iterdir()) == []


def test_predict_imports_no_optional_library():
    script = """
import sys
print("onnxruntime" in sys.modules)
spr.Predictor().predict(joint)
print([name for name in ("torch", "onnx", "scipy", "PIL", "typer", "rich", "jinja2") if name in sys.modules])
"""
    assert run_python("-c", PRELUDE + script) == "False\n[]\n"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_cpu_predictor_starts_no_thread():
    script = """
import os
from spr_runtime.model.session import import_onnxruntime
import_onnxruntime()
before = len(os.listdir("/proc/self/task"))
predictor = spr.Predictor(device="cpu")
predictor.predict(joint)
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert run_python("-c", PRELUDE + script) == "0\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requirements fork")
@pytest.mark.slow
def test_forked_child_predicts_while_parent_threads_are_busy():
    assert run_python("-c", PRELUDE + FORK_SCRIPT).split() == ["0"] * 5


def test_one_module_imports_onnxruntime():
    sources = [path for package in ("spr_runtime", "spr_train") for path in (ROOT / package).rglob("*.py")]
    importers = [path for path in sources if re.search(rb"^\s*(import|from) onnxruntime", path.read_bytes(), re.M)]
    assert importers == [ROOT / "spr_runtime/model/session.py"]


def test_only_cpu_and_gpu_extras_require_onnxruntime():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = project["optional-dependencies"] | {"base": project["dependencies"]}
    assert {
        name
        for name, requirements in groups.items()
        if any("onnxruntime" in requirement for requirement in requirements)
    } == {"cpu", "gpu"}


@pytest.mark.slow
def test_latency_benchmark_runs():
    options = "--model scalar --device cpu --calls 10 --kept 10 --flat 10 --paper-passes 0 --json"
    figures = json.loads(run_python(ROOT / "benchmarks/latency.py", *options.split()))["scalar on cpu"]
    assert {"single, 99% (ms)", "threads=2 against 1 (times)", "after 10 calls, peak (MB)"} < figures.keys()
    assert min(figures.values()) > 0 and figures["not the network (%)"] < 100
