"""Atomic writing of files."""

import os
import stat
from contextlib import nullcontext

import pytest

from spr_runtime.errors import InputError
from spr_runtime.storage import write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires symbolic links, file modes and named pipes")


@posix_only
def test_write_atomically_follows_symlink_and_keeps_mode(tmp_path):
    target = tmp_path / "target.csv"
    link = tmp_path / "link.csv"
    link.symlink_to(target.name)
    write_atomically(link, "first")
    target.chmod(0o640)
    write_atomically(link, "second")
    assert link.is_symlink() and target.read_text() == "second"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert sorted(tmp_path.iterdir()) == [link, target]


@posix_only
def test_write_atomically_writes_to_pipe_without_replacing_it(tmp_path):
    pipe = tmp_path / "pipe.csv"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, "text")
        assert reader.read() == b"text"
    assert pipe.is_fifo()


def test_write_atomically_keeps_old_file_on_failure(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("failure_count", "expected_name"), [(1, "a.csv"), (99, "a (3).csv")])
def test_write_atomically_keeps_result_if_target_is_locked(tmp_path, monkeypatch, failure_count, expected_name):
    failures = iter(range(failure_count))
    replace = os.replace

    def replace_unless_locked(source, target):
        if next(failures, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    for name in ("a.csv", "a (2).csv"):
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "replace", replace_unless_locked)
    with nullcontext() if expected_name == "a.csv" else pytest.raises(InputError, match=r"saved as a \(3\)\.csv"):
        write_atomically(tmp_path / "a.csv", "new")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"a.csv": "old", "a (2).csv": "old", expected_name: "new"}
