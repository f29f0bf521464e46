"""Validation of the commands' output paths."""

import os
from pathlib import Path

import pytest

from spr_runtime.cli.batch import check_outputs
from spr_runtime.errors import InputError


@pytest.mark.skipif(os.name != "posix", reason="requires symbolic and hard links")
def test_check_outputs_rejects_input_file_and_links_to_it(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("x")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(InputError, match="would overwrite an input"):
            check_outputs({"--out": tmp_path / name}, [None, source])


def test_check_outputs_rejects_two_outputs_with_same_path(tmp_path):
    with pytest.raises(InputError, match="both name"):
        check_outputs({"--picture": tmp_path / "a.png", "--mask": tmp_path / "x" / ".." / "a.png"}, [])


def test_check_outputs_rejects_card_of_model(tmp_path):
    for name in ("card.json", "model.onnx"):
        (tmp_path / name).write_text("x")
    for model in (tmp_path, "scalar"):
        with pytest.raises(InputError, match="would overwrite"):
            check_outputs({"--out": tmp_path / "card.json"}, [], model=model, suffixes={"--out": [".json"]})
    check_outputs({"--out": tmp_path / "site.json"}, [], model=tmp_path, suffixes={"--out": [".json"]})


def test_check_outputs_rejects_file_that_is_open_in_another_program(tmp_path, monkeypatch):
    def raise_sharing_violation(*_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "a.xlsx").write_text("old")
    check_outputs({"--out": tmp_path / "a.xlsx"}, [])
    assert (tmp_path / "a.xlsx").read_text() == "old"
    monkeypatch.setattr(Path, "open", raise_sharing_violation)
    with pytest.raises(InputError, match="is open in another program"):
        check_outputs({"--out": tmp_path / "a.xlsx"}, [])


def test_command_writes_all_outputs_if_one_is_locked_during_run(command, tmp_path, monkeypatch):
    replace = os.replace

    def replace_unless_locked(source, target):
        if Path(target).name == "out.csv":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    (tmp_path / "in.csv").write_text("top_material,top_mm,bottom_material,bottom_mm\nDP600,1.2,Al5754,2\n")
    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(os, "replace", replace_unless_locked)
    result = command("predict in.csv --out out.csv --report out.html")
    assert result.status == 2 and "saved as out (2).csv" in result.err
    assert (tmp_path / "out.csv").read_text() == "old"
    assert "DP600" in (tmp_path / "out (2).csv").read_text(encoding="utf-8")
    assert (tmp_path / "out.html").exists()
