"""The lab's result values in an import of sections."""

import sys

import pytest
from runtime.lab.plant import COLUMNS, JOINTS, STACKS, UNCALIBRATED, write_rows

import spr_runtime as spr
from spr_train import cli
from spr_train.corpus import importing
from spr_train.corpus.store import read_corpus

RESULTS = ("OK", "OK", "OK", "OK", "conforme", "KO")


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """A table of six sound sections. The last two results are not built-in values."""
    directory = tmp_path_factory.mktemp("sections")
    rows = []
    for index, (stack, joint, result) in enumerate(zip(STACKS, JOINTS, RESULTS, strict=True)):
        section = spr.Section.from_sides(UNCALIBRATED.predict(joint).section.sides, 0.025)
        spr.save_mask(section, directory / f"{index}.png")
        rows.append(dict(zip(COLUMNS, stack, strict=True)) | {"file": f"{index}.png", "result": result})
    return write_rows(directory / "sections.csv", rows)


@pytest.fixture
def run_import(table_path, tmp_path, monkeypatch, capsys):
    """A function that runs `spr-train import` into `tmp_path`, and returns the exit status and stderr."""

    def run_command(*options):
        monkeypatch.setattr(sys, "argv", ["spr-train", "import", str(table_path), "--out", str(tmp_path), *options])
        with pytest.raises(SystemExit) as raised:
            cli.main()
        return raised.value.code or 0, capsys.readouterr().err

    return run_command


def test_import_sections_reads_mapped_results(table_path, tmp_path):
    rows = spr.read_joints(table_path, understood=importing.COLUMNS)
    runs, row_errors = importing.import_sections(rows, tmp_path, UNCALIBRATED, results={"conforme": "OK", "KO": "NOK"})
    assert [run.name for run in runs] == [f"{index}.png" for index in range(5)]
    assert [(error.code, error.values["line"]) for error in row_errors] == [("failure_not_visible", 7)]


def test_import_command_applies_result_option_and_suggests_it_for_unknown_value(run_import, tmp_path):
    status, stderr = run_import("--result", "conforme=OK")
    assert (status, len(read_corpus(tmp_path))) == (2, 5)
    assert '--result "KO=NOK"' in stderr


def test_import_command_rejects_malformed_result_option(run_import, tmp_path):
    status, stderr = run_import("--result", "conforme")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "--result needs VALUE=OK or VALUE=NOK" in stderr
