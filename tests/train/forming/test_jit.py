"""The kernel cache, tested on a minimal copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spr_train

pytestmark = pytest.mark.slow

KERNEL_SOURCE = """
from spr_train.jit import kernel
from spr_train.forming.constants import STRENGTH

@kernel
def strength():
    return STRENGTH
"""
REPORT_SCRIPT = "from spr_train.forming.flow import strength; print(strength(), len(strength.stats.cache_hits))"


@pytest.fixture
def forming_directory(tmp_path):
    directory = tmp_path / "spr_train" / "forming"
    directory.mkdir(parents=True)
    shutil.copy(Path(spr_train.__file__).with_name("jit.py"), directory.parent)
    (directory.parent / "__init__.py").touch()
    (directory / "constants.py").write_text("STRENGTH = 82")
    (directory / "flow.py").write_text(KERNEL_SOURCE)
    return directory


def run_kernel_in_subprocess(forming_directory, **variables):
    """Return the kernel's value and its number of cache hits."""
    root = forming_directory.parents[1]
    environment = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": ""} | variables
    run = subprocess.run([sys.executable, "-B", "-c", REPORT_SCRIPT], cwd=root, env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    return tuple(map(int, run.stdout.split()))


def test_cache_is_invalidated_by_constant_in_other_file(forming_directory):
    assert run_kernel_in_subprocess(forming_directory) == (82, 0)
    assert run_kernel_in_subprocess(forming_directory) == (82, 1)
    (forming_directory / "constants.py").write_text("STRENGTH = 59")
    assert run_kernel_in_subprocess(forming_directory) == (59, 0)


def test_kernel_runs_without_writable_cache(forming_directory):
    blocking_file = forming_directory / "__pycache__"  # a file prevents even root from creating the directory
    blocking_file.touch()
    unwritable_paths = {name: str(blocking_file) for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    assert run_kernel_in_subprocess(forming_directory, **unwritable_paths) == (82, 0)
