"""Parallel maps on local processes or on a dask cluster."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, as_completed, wait
from contextlib import contextmanager
from typing import Self

from spr_runtime.checks import require_integer
from spr_runtime.errors import InputError, SprError
from spr_runtime.threads import count_cores

CONNECT_TIMEOUT_S = 10
MAX_WORKERS = 4096
MAX_WINDOWS_WORKERS = 61  # the limit of ProcessPoolExecutor there
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def resolve_worker_count(workers: int | None) -> int:
    """Return `workers`, or by default the number of cores that this process may use, within the platform's limit."""
    count = count_cores() if workers is None else require_integer("workers", workers, 1, MAX_WORKERS)
    return min(count, MAX_WINDOWS_WORKERS) if sys.platform == "win32" else count


class WorkerPool:
    """Single-threaded worker processes that start on first use. A pool of one worker runs in the calling process."""

    def __init__(self, workers: int | None = 1) -> None:
        self.worker_count = resolve_worker_count(workers)
        self._executor = _create_executor(self.worker_count) if self.worker_count > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def map[Item, Output](self, function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
        """Return the outputs in the order of `items`. Workers start at once, before the first output is requested."""
        if self._executor is None:
            return map(function, items)
        with _limit_child_threads(), _report_killed_worker():
            outputs = self._executor.map(function, items)

        def iterate_outputs() -> Iterator[Output]:
            with _report_killed_worker():
                yield from outputs

        return iterate_outputs()


def map_unordered[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], workers: int | None = None, scheduler: str | None = None
) -> Iterator[Output]:
    """Yield `function(item)` for each item, in order of completion. By default each core has one worker."""
    return _map_on_cluster(function, items, scheduler) if scheduler else _map_locally(function, items, workers)


def map_isolated[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], workers: int | None = None
) -> Iterator[tuple[Item, Output | None]]:
    """Yield each item with `function(item)`, or with None if its process died, in order of completion.

    Each worker has its own executor, because an executor loses all its tasks when one of its processes dies.
    """
    pending = list(reversed(items))
    executors = [_create_executor(1) for _ in range(min(resolve_worker_count(workers), len(items)))]
    idle = list(range(len(executors)))
    running: dict[Future[Output], tuple[Item, int]] = {}
    try:
        while pending or running:
            while pending and idle:
                item = pending.pop()
                worker = idle.pop()
                running[executors[worker].submit(function, item)] = (item, worker)
            for future in wait(running, return_when="FIRST_COMPLETED").done:
                item, worker = running.pop(future)
                try:
                    output = future.result()
                except BrokenExecutor:
                    output = None
                    executors[worker].shutdown()
                    executors[worker] = _create_executor(1)
                idle.append(worker)
                yield item, output
    finally:
        for executor in executors:
            executor.shutdown(cancel_futures=True)


def _create_executor(worker_count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), _exit_with_parent)


def _exit_with_parent() -> None:
    """Start a watchdog thread. Without it, a worker would wait forever after its parent is killed."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


@contextmanager
def _limit_child_threads() -> Iterator[None]:
    """Give processes that start in this context one thread each. Libraries read these variables when they load."""
    previous = {name: os.environ[name] for name in THREAD_COUNT_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    try:
        yield
    finally:
        for name in THREAD_COUNT_VARIABLES:
            del os.environ[name]
        os.environ.update(previous)


@contextmanager
def _report_killed_worker() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise SprError("a worker was killed; run the same command again", "worker_killed") from error


def _map_locally[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], workers: int | None
) -> Iterator[Output]:
    executor = _create_executor(resolve_worker_count(workers))
    try:
        with _report_killed_worker():
            for future in as_completed(executor.submit(function, item) for item in items):
                yield future.result()
    finally:
        executor.shutdown(cancel_futures=True)


def _map_on_cluster[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], address: str
) -> Iterator[Output]:
    try:
        import distributed
    except ImportError as error:
        raise InputError('a cluster needs dask: pip install ".[cluster]"', "missing_extra", extra="cluster") from error
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        text = f"no dask scheduler answers at {address}: {error}"
        raise InputError(text, "scheduler_unreachable", address=address) from error
    with client:
        for future in distributed.as_completed(client.map(function, items, pure=False)):
            yield future.result()
