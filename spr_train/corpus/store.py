"""A corpus on disk: a directory of parts."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from spr_runtime.errors import InputError
from spr_runtime.storage import create_directory
from spr_train.corpus.examples import IMPORTED, Run
from spr_train.corpus.parts import SUFFIX, read_part, write_part

LOCK_FILE = ".lock"
IMPORTED_PART = f"{IMPORTED}{SUFFIX}"


def list_parts(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"*{SUFFIX}"))


def has_imported_sections(directory: Path) -> bool:
    return (directory / IMPORTED_PART).exists()


def read_runs(directory: Path, splits: Container[str] | None = None) -> list[Run]:
    """Return the runs of `splits` (by default all) in `directory`, without duplicates and sorted by name."""
    runs = {run.name: run for path in list_parts(directory) for run in read_part(path, splits)}
    return [runs[name] for name in sorted(runs)]


def read_corpus(directory: Path, splits: Container[str] | None = None) -> list[Run]:
    """As `read_runs`, but raise `InputError` if `directory` holds no corpus."""
    if not list_parts(directory):
        raise InputError(
            f"{directory} holds no corpus: it has no *{SUFFIX} file", "corpus_not_found", directory=str(directory)
        )
    return read_runs(directory, splits)


@contextmanager
def lock_for_writing(directory: Path) -> Iterator[None]:
    """Hold the exclusive write lock of `directory`. The operating system releases it if the process dies."""
    create_directory(directory)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"another campaign is writing to {directory}; wait for it, or choose another directory",
            "corpus_locked",
            directory=str(directory),
        ) from error
    with lock:
        yield


def add_run(directory: Path, run: Run) -> None:
    write_part(directory / f"run-{run.name}{SUFFIX}", [run])


def compact_runs(directory: Path) -> None:
    """Merge the single-run files into one part. An interruption leaves duplicates, which readers ignore."""
    if run_paths := sorted(directory.glob(f"run-*{SUFFIX}")):
        part_count = len(list(directory.glob(f"part-*{SUFFIX}")))
        runs = [run for path in run_paths for run in read_part(path)]
        write_part(directory / f"part-{part_count:03d}-{runs[0].name}{SUFFIX}", runs)
        for path in run_paths:
            path.unlink()
