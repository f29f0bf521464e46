"""A fit that no plausible friction or tool explains is refused, unless the user accepts it."""

import pytest
from runtime.lab.plant import DATA_DIRECTORY, JOINTS, LENGTHS, UNCALIBRATED, simulate_lab_rows, write_rows

import spr_runtime as spr

pytestmark = pytest.mark.slow


def write_scaled_rows(directory, factors, site):
    rows = simulate_lab_rows(site=site)
    scaled = [row | {name: round(factor * row[name], 3) for name, factor in factors.items()} for row in rows]
    return write_rows(directory / "lab.csv", scaled)


@pytest.mark.parametrize(
    ("factors", "site", "cause"),
    [
        ({"interlock_mm": 2}, {"rivet_friction": 6.0}, "summed_sides"),
        ({"interlock_mm": 2}, {"rivet_friction": -3.0}, "summed_sides"),
        ({"interlock_mm": 0.4}, {}, "other_measure"),
        (dict.fromkeys(LENGTHS, 1.6), {}, "scale"),
    ],
)
def test_implausible_fit_is_refused_with_cause(tmp_path, factors, site, cause):
    with pytest.raises(spr.InputError, match="no plausible friction or tool") as raised:
        spr.calibrate(write_scaled_rows(tmp_path, factors, site), UNCALIBRATED)
    assert raised.value.reason.values["cause"] == cause


@pytest.mark.parametrize("deviations", [-9.0, 9.0])
def test_extreme_friction_is_plausible(tmp_path, deviations):
    site = {"rivet_friction": deviations, "sheet_friction": deviations}
    calibration = spr.calibrate(write_scaled_rows(tmp_path, {}, site), UNCALIBRATED)
    assert calibration.errors_after["interlock_mm"] < calibration.errors_before["interlock_mm"]


def test_accepted_fit_is_noted_and_loads_with_another_model(tmp_path):
    table = DATA_DIRECTORY / "doubled_interlock.csv"
    with pytest.raises(spr.InputError, match=r"left and the right side summed.*accept_implausible=True"):
        spr.calibrate(table, UNCALIBRATED)
    calibration = spr.calibrate(table, UNCALIBRATED, accept_implausible=True)
    assert "Accepted on request" in calibration.summary()
    calibration.model_copy(update={"model_sha256": "0" * 64}).save(tmp_path / "site.json")
    refitted = spr.Predictor(device="cpu", calibration=tmp_path / "site.json")
    ratio = refitted.predict(JOINTS[-2]).value("interlock_mm") / UNCALIBRATED.predict(JOINTS[-2]).value("interlock_mm")
    assert ratio == pytest.approx(2, abs=0.3)
