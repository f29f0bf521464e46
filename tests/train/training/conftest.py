import shutil
import sys
from pathlib import Path

import pytest

from spr_train import cli


@pytest.fixture(scope="session")
def small_corpus():
    """The directory of a corpus with forty runs of steel on aluminium."""
    return Path(__file__).parents[2] / "stored" / "corpus-1"


@pytest.fixture(scope="session")
def corpus(small_corpus):
    from spr_train.training.corpus_loading import load_corpus
    from spr_train.workers import WorkerPool

    return load_corpus(small_corpus, WorkerPool())


@pytest.fixture(scope="session")
def sound_examples(corpus):
    return [example for example in corpus.train if example.is_sound][:12]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.device(request.param)


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """A function that runs `spr-train`, and returns its exit status, standard output and standard error."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["spr-train", *map(str, arguments)])
        try:
            cli.main()
            status = 0
        except SystemExit as stop:
            status = stop.code or 0
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def scratch_directory(tmp_path):
    """A directory for large files, which is deleted after the test."""
    yield tmp_path
    shutil.rmtree(tmp_path)
