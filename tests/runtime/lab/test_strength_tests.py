"""Reading strength tests from a lab's table."""

import pytest
from runtime.lab.plant import read_lab_rows

import spr_runtime as spr
from spr_runtime.quantities import LAP_SHEAR_STRENGTH, TENSION_STRENGTH


@pytest.mark.parametrize(
    ("cells", "name", "deviation_kn"),
    [
        ({"tension_strength_kn": 4.35}, TENSION_STRENGTH, None),
        ({"Cross-tension strength (N)": "4,350"}, TENSION_STRENGTH, None),
        ({"KS2 tension max load [kN]": "4.35 ± 0.2 kN"}, TENSION_STRENGTH, 0.2),
        ({"Kopfzugkraft Mittelwert [N]": "4350 N", "Kopfzugkraft std": 200}, TENSION_STRENGTH, 0.2),
        ({"Lap shear (kN)": "4,35", "Lap shear SD (N)": 200}, LAP_SHEAR_STRENGTH, 0.2),
        ({"TSS": 4.35, "Failure mode": "rivet pull-out"}, LAP_SHEAR_STRENGTH, None),
        ({"Cross tension test (kN)": 4.35, "Failure location": "top sheet"}, TENSION_STRENGTH, None),
        ({"Lap shear failure load (kN)": 4.35, "Failure mode": "crack"}, LAP_SHEAR_STRENGTH, None),
    ],
)
def test_strength_is_read_in_kn(tmp_path, cells, name, deviation_kn):
    (row,), _ = read_lab_rows(tmp_path, cells)
    assert (row.measured, row.deviations.get(name), row.failures) == ({name: 4.35}, deviation_kn, [])


def test_stress_is_not_read_as_strength(tmp_path):
    (row,), table = read_lab_rows(tmp_path, {"interlock_mm": 0.4, "Lap shear strength (MPa)": 25})
    assert (row.measured, table.unused) == ({"interlock_mm": 0.4}, ["Lap shear strength (MPa)"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"interlock_mm": 0.4, "Tensile strength (MPa)": 590}], "Tensile strength"),
        ([{"interlock_mm": 0.4, "Tensile strength (kN)": 4.3}], "Tensile strength"),
        ([{"interlock_mm": 0.4, "Cross tension (lbf)": 950}], "Convert it to kN"),
        ([{"interlock_mm": 0.4, "Cross tension (daN)": 430}], "may have tests of tension_strength_kn"),
        ([{"interlock_mm": 0.4, "Shear strength (kN)": 4.3}], "may have tests of lap_shear_strength_kn"),
        ([{"Cross tension 1": 4.3, "Cross tension 2": 4.4}], "its own row"),
        ([{"Cross tension (N)": "4.3 kN"}], "must be a force in N"),
        ([{"CTS": 4.3, "grip_radius_mm": radius_mm} for radius_mm in (11, 25)], "one specimen"),
        ([{"CTS": "", "interlock_mm": 0.4, "Failure mode": "cracked button"}], "no result"),
    ],
)
def test_ambiguous_strength_is_rejected(tmp_path, rows, message):
    with pytest.raises(spr.InputError, match=message):
        read_lab_rows(tmp_path, *rows)


def test_grip_radius_is_stored(tmp_path):
    assert read_lab_rows(tmp_path, {"CTS": 4.3, "grip_radius_mm": 25})[1].grip_radius_mm == 25


def test_grip_radius_of_prediction_is_not_that_of_tests(tmp_path):
    cells = {"CTS": 4.3, "grip_radius_mm": 11, "strength_basis": "simulated"}
    (row,), table = read_lab_rows(tmp_path, cells)
    assert (row.measured, table.grip_radius_mm) == ({TENSION_STRENGTH: 4.3}, None)


def test_setting_defect_as_failure_mode_is_failure(tmp_path):
    (row,), _ = read_lab_rows(tmp_path, {"CTS": 4.3, "Failure mode": "Breakthrough"})
    assert row.failures == ["breakthrough"]


@pytest.mark.parametrize("cells", [{"tension_strength_kn_low": 4.0}, {"strength_basis": "simulated"}])
def test_computed_strength_is_not_read_as_test(tmp_path, cells):
    (row,), table = read_lab_rows(tmp_path, {"interlock_mm": 0.4, TENSION_STRENGTH: 4.3, **cells})
    assert row.measured == {"interlock_mm": 0.4}
    assert "not of tests" in table.notes[0]
