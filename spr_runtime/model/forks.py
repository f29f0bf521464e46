"""Fork safety while other threads run onnxruntime."""

import os
import threading


class ForkGate:
    """A context manager that delays a fork until no thread is in it, so that the child inherits no held lock.

    Any number of threads may be in it at once, but it is not reentrant.
    """

    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._count_lock = threading.Lock()
        self._became_idle = threading.Condition(self._count_lock)
        self._active_count = 0
        if hasattr(os, "register_at_fork"):
            release = self._entry_lock.release
            os.register_at_fork(before=self._wait_until_idle, after_in_parent=release, after_in_child=release)

    def _wait_until_idle(self) -> None:
        self._entry_lock.acquire()
        with self._became_idle:
            self._became_idle.wait_for(lambda: not self._active_count)

    def __enter__(self) -> None:
        with self._entry_lock, self._count_lock:
            self._active_count += 1

    def __exit__(self, *_: object) -> None:
        with self._count_lock:
            self._active_count -= 1
            if self._entry_lock.locked():  # a fork may be waiting
                self._became_idle.notify_all()
