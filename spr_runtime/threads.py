"""A parallel map whose threads end with the call, so that a later fork inherits none."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

MAX_CPU_THREADS = 4  # decoding holds the GIL for a quarter of a prediction, so more threads gain nothing


def map_on_threads[Task, Output](
    function: Callable[[Task], Output], tasks: Sequence[Task], thread_count: int
) -> list[Output]:
    """Return `function` of each task, computed on `thread_count` threads. Raise the error of the first failed task."""
    if thread_count == 1 or len(tasks) < 2:
        return list(map(function, tasks))
    # An executor would reject its tasks once the main thread has ended, though other threads may still predict.
    outputs: dict[int, Output] = {}
    errors: dict[int, BaseException] = {}
    pending = deque(enumerate(tasks))

    def run_tasks() -> None:
        with suppress(IndexError):
            while True:
                index, task = pending.popleft()
                try:
                    outputs[index] = function(task)
                except BaseException as error:
                    errors[index] = error
                    pending.clear()

    threads = [threading.Thread(target=run_tasks) for _ in range(min(thread_count, len(tasks)) - 1)]
    try:
        for thread in threads:
            with suppress(RuntimeError):  # without this thread, the others run its tasks
                thread.start()
        run_tasks()
    finally:
        pending.clear()
        for thread in threads:
            if thread.ident is not None:
                thread.join()
    if errors:
        raise errors[min(errors)]
    return [outputs[index] for index in range(len(tasks))]


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_cpu_threads() -> int:
    """Return the number of threads for a batch of predictions on the CPU."""
    return min(count_cores(), MAX_CPU_THREADS)
