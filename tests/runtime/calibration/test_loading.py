"""Loading a calibration file, for its own model and for another."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runtime.helpers import FORMAT_1, run_python
from runtime.lab.plant import JOINTS, predict_lengths, simulate_lab_rows, write_rows

import spr_runtime as spr
from spr_runtime.calibration.schema import Calibration

IMPORT_BLOCKER = """
import sys
for name in ("typer", "rich", "PIL", "jinja2", "openpyxl", "charset_normalizer", "ezdxf", "scipy"):
    sys.modules[name] = None
"""


@pytest.mark.slow
def test_load_refits_for_another_model(calibration_path):
    scalar, image = (
        spr.Predictor(model, calibration=calibration_path).predict(JOINTS[0]) for model in ("scalar", "image")
    )
    assert image.geometry.interlock_mm == pytest.approx(scalar.geometry.interlock_mm, abs=0.03)
    assert image.provenance.calibration.endswith("fitted anew to this model")


@pytest.mark.slow
def test_load_raises_if_refit_fails_and_accepts_original_model(tmp_path):
    old = spr.Predictor(FORMAT_1, "cpu")
    table = write_rows(tmp_path / "lab.csv", simulate_lab_rows(site={}, scatter=0.02))
    spr.calibrate(table, old, accept_implausible=True).save(tmp_path / "old.json")
    with pytest.raises(
        spr.InputError, match=rf"another model.*Calibrate on your table.*original model.*{old.card.sha256[:12]}"
    ):
        spr.Predictor(calibration=tmp_path / "old.json")
    original = spr.Predictor(FORMAT_1, "cpu", calibration=tmp_path / "old.json")
    assert original.provenance.calibration.startswith("6 joints")
    assert original.predict(JOINTS[0]).geometry != old.predict(JOINTS[0]).geometry


@pytest.mark.slow
def test_refit_ignores_gauges_stored_as_measures(calibration_path, tmp_path):
    stored = Calibration.load(calibration_path)
    joints = []
    for row in stored.joints:
        gauge = {"bottom_thickness_mm": row.joint["bottom"]["thickness_mm"]}
        joints.append(row.model_copy(update={"measured": row.measured | gauge}))
    stored.model_copy(update={"joints": joints, "model_sha256": "another"}).save(tmp_path / "old.json")
    result = spr.Predictor(calibration=tmp_path / "old.json").predict(JOINTS[0])
    assert result.geometry.bottom_thickness_mm == pytest.approx(predict_lengths(JOINTS[0])[2], abs=0.05)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(position=st.floats(0, 1), inserted=st.binary(max_size=3), removed=st.integers(0, 3))
@pytest.mark.slow
def test_load_rejects_corrupted_file(calibration_path, tmp_path, position, inserted, removed):
    content = calibration_path.read_bytes()
    at = int(position * len(content))
    (tmp_path / "site.json").write_bytes(content[:at] + inserted + content[at + removed :])
    try:
        loaded = Calibration.load(tmp_path / "site.json")
    except spr.InputError as error:
        assert "site.json" in str(error)
    else:
        assert loaded == Calibration.load(calibration_path)


def test_calibration_applies_with_core_dependencies_only(calibration_path):
    script = f"""
import spr_runtime as spr
predictor = spr.Predictor(device="cpu", calibration={str(calibration_path)!r})
print(predictor.predict(spr.Joint(spr.Sheet("DC04", 0.9), spr.Sheet("Al5754", 2.0))).provenance.calibration)
"""
    assert run_python("-c", IMPORT_BLOCKER + script).startswith("6 joints")
