import csv
import io
import json
import sys
from dataclasses import dataclass

import pytest

from spr_runtime.cli import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """A function that runs `spr`, or another `main`, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, *arguments, main=main):
        monkeypatch.setattr(sys, "argv", ["spr", *line.split(), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture
def stacks(tmp_path):
    """Two valid rows with formula and markup text, an invalid row, a row out of range, and a tooling table."""
    (tmp_path / "stacks.csv").write_text(
        "ID;Top material;Top mm;Bottom material;Bottom mm;Head height;interlock_mm;Note\n"
        "=1+1;DP600;1,2;Al5754;2;-0,1;9,87;Tür\n"
        "<img src=x onerror=alert(1)>;DC04;1;Al5754;2,2;;;</p><script>alert(1)</script>\n"
        "typo;DP60;1;Al5754;2;;;\n"
        "heavy;DP600;3;Al5754;2;;;kept\n",
        encoding="utf-8",
    )
    (tmp_path / "tooling.csv").write_text("rivet,die\nC5.3x5H4,9x1.8p1\nC5.3x5.5H4,10x1.6\n")
    return tmp_path / "stacks.csv"
