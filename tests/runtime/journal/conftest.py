import pytest

import spr_runtime as spr


@pytest.fixture
def journal(tmp_path):
    with spr.Journal(tmp_path / "line.sqlite") as journal:
        yield journal
