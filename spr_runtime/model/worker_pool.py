"""Worker processes that decode sections while a GPU produces them. Decoding holds the GIL, so threads do not scale.

They are plain subprocesses: `multiprocessing` would import the caller's main script again, and a fork is unsafe once
CUDA has started.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

PIPE_BYTES = 1 << 20
SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Worker:
    """One process. It receives a function, and then calls it on each tuple of arguments that it receives."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve_calls; serve_calls()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | SINGLE_THREADED | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # so that Ctrl+C reaches only the parent
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            pipesize=PIPE_BYTES,
        )
        self.stop = weakref.finalize(self, _stop_process, self._process, os.getpid())

    def send_request(self, request: object) -> Any:
        """Send `request`, and wait for the reply."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        pickle.dump(request, requests, protocol=5)  # which writes arrays without a copy
        requests.flush()
        return pickle.load(replies)


class WorkerPool[**Arguments, Output]:
    """Calls one picklable function in an idle worker process or, one call at a time, in the calling thread.

    A call whose worker fails is repeated in the calling thread, so the result never depends on the workers. One
    that has ended is replaced. All end when the pool is garbage-collected or the program ends.
    """

    def __init__(self, function: Callable[Arguments, Output], worker_count: int) -> None:
        self._function = function
        self._worker_count = worker_count
        # None stands for this process, and has the lowest priority. Several calls here would only share the GIL, and
        # would then not be free for the workers that become ready.
        self._idle_workers: queue.PriorityQueue[tuple[int, _Worker | None]] = queue.PriorityQueue()
        self._release(None)
        self._start_once = threading.Lock()

    def start(self) -> list[threading.Thread]:
        """Start the workers in the background, and return the threads that end when they are ready.

        A program that is frozen or embeds Python has no interpreter to start, and gets no workers.
        """
        has_interpreter = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
        if not has_interpreter or not self._start_once.acquire(blocking=False):
            return []
        return [self._start_worker() for _ in range(self._worker_count)]

    def _start_worker(self) -> threading.Thread:
        thread = threading.Thread(target=self._add_worker, daemon=True)
        thread.start()
        return thread

    def _add_worker(self) -> None:
        with suppress(OSError, EOFError, pickle.PickleError):
            worker = _Worker()
            worker.send_request(self._function)
            self._release(worker)

    def _release(self, worker: _Worker | None) -> None:
        self._idle_workers.put((0 if worker is None else -id(worker), worker))

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Output:
        _, worker = self._idle_workers.get()
        if worker is None:
            try:
                return self._function(*arguments, **keywords)
            finally:
                self._release(None)
        output: Output
        try:
            succeeded, output = worker.send_request((arguments, keywords))
        except (OSError, EOFError, pickle.PickleError):  # the process has ended
            worker.stop()
            self._start_worker()
            return self._function(*arguments, **keywords)
        self._release(worker)
        return output if succeeded else self._function(*arguments, **keywords)  # which raises with a traceback


def _stop_process(process: "subprocess.Popen[bytes]", parent_id: int) -> None:
    if os.getpid() == parent_id:  # a forked child must not stop its parent's workers
        with suppress(OSError), process:
            process.kill()


def serve_calls() -> None:
    """Run a worker until its parent closes the pipe."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    with suppress(EOFError):
        function = pickle.load(requests)
        reply: object = None
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            arguments, keywords = pickle.load(requests)
            reply = (False, None)
            with suppress(Exception):
                reply = (True, function(*arguments, **keywords))
