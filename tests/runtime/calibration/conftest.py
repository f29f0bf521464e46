import pytest
from runtime.lab.plant import UNCALIBRATED, simulate_lab_rows, write_rows

import spr_runtime as spr


@pytest.fixture(scope="session")
def calibration_path(tmp_path_factory):
    """The calibration of a plant with more friction, whose lab also reads the interlock 0.08 mm larger."""
    directory = tmp_path_factory.mktemp("site")
    table = write_rows(directory / "measured.csv", simulate_lab_rows(offsets=(0.08, 0, 0, 0)))
    spr.calibrate(table, UNCALIBRATED).save(directory / "site.json")
    return directory / "site.json"
