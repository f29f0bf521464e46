import re
from pathlib import Path

import spr_runtime as spr
from spr_runtime.cli import COMMANDS
from spr_runtime.cli.advice import ADVICE, format_reason
from spr_runtime.errors import Reason
from spr_train.cli import main as train_main


def test_format_reason_appends_advice_with_values():
    reason = Reason("duplicate_columns", "two columns match", {"column": "top_mm"})
    assert format_reason(reason) == 'two columns match; or select one with --column "HEADING=top_mm"'


def test_format_reason_returns_text_of_code_without_advice():
    assert format_reason(Reason("empty_cell", "top_mm is empty")) == "top_mm is empty"


def test_advice_names_only_existing_options(command):
    help_text = "".join(command(f"{name} --help").out for name in COMMANDS)
    help_text += command("train --help", main=train_main).out
    option_pattern = re.compile(r"--[a-z-]+")
    assert set(option_pattern.findall(" ".join(ADVICE.values()))) <= set(option_pattern.findall(help_text))


def test_advice_has_only_codes_that_are_in_use():
    root = Path(spr.__file__).parents[1]
    paths = [path for path in root.glob("spr_*/**/*.py") if path.parts[-2:] != ("cli", "advice.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    assert [code for code in ADVICE if f'"{code}"' not in source] == []
