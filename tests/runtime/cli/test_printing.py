"""Printing to the terminal: control characters are escaped, and incomplete output is an error."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from spr_runtime.cli.batch import print_table
from spr_runtime.cli.printing import print_line

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX pipes and file size limits")
REPOSITORY = Path(__file__).parents[3]
PRINT_SCRIPT = f"""
import sys
from {print_line.__module__} import {print_line.__name__} as print_text
from spr_runtime.errors import SprError
{{setup}}
try:
    print_text("x" * {{length}})
except SprError as error:
    sys.exit(str(error))
"""


def test_printing_escapes_control_characters(capsys):
    print_line("a\x1b[2J\rb\udcfc")
    print_line("\x9bc", err=True)
    print_table([["id"], ["\x1b]0;x\x07ü"]])
    out, err = capsys.readouterr()
    assert out.splitlines() == [r"a\x1b[2J\rb\udcfc", "id", r"\x1b]0;x\x07ü"]
    assert err.splitlines() == [r"\x9bc"]


@posix_only
@pytest.mark.parametrize("flags", [[], ["-u"]])
def test_print_line_reports_truncated_output(tmp_path, flags):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    command = [sys.executable, *flags, "-c", PRINT_SCRIPT.format(setup=limit, length=200)]
    with (tmp_path / "out").open("wb") as out:
        process = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True, cwd=REPOSITORY)
    assert (process.returncode, process.stderr) == (1, "the output is incomplete: File too large\n")


@posix_only
def test_print_line_reports_closed_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-c", PRINT_SCRIPT.format(setup="", length=10)]
    process = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, text=True, cwd=REPOSITORY)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (1, "the output is incomplete: Broken pipe\n")
