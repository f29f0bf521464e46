import pytest
from runtime.helpers import run_python

from spr_runtime.threads import map_on_threads


def test_map_on_threads_keeps_the_order():
    assert map_on_threads(str, range(100), 4) == list(map(str, range(100)))


@pytest.mark.parametrize("error_type", [IndexError, KeyboardInterrupt])
def test_map_on_threads_raises_the_first_error(error_type):
    def fail_from_three(number):
        if number >= 3:
            raise error_type(number)

    with pytest.raises(error_type, match=r"^3$"):
        map_on_threads(fail_from_three, range(100), 4)


def test_map_on_threads_works_after_the_main_thread_has_ended():
    script = """
import threading
from spr_runtime.threads import map_on_threads
def run():
    threading.main_thread().join()
    print(map_on_threads(abs, [-1, -2, -3], 2))
threading.Thread(target=run).start()
"""
    assert run_python("-c", script) == "[1, 2, 3]\n"
