"""Each reply equals the output of its command, and matches its OpenAPI schema."""

import base64
import io

import openpyxl
import pytest
from runtime.service.helpers import JOINT, LIMITS, PAIRS

import spr_runtime as spr
from spr_runtime.service import replies
from spr_runtime.service.capability_route import CapabilityReply
from spr_runtime.service.optimization_route import DesignReply

JOINT_OPTIONS = "--top DP600:1.2 --bottom Al5754:2.0"
TABLE = "id;top_material;top_mm;bottom_material;bottom_mm\nTür;DP600;1,2;Al5754;2\ntypo;DP60;1;Al5754;2\n"


def post_and_validate(client, path, body, schema):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    assert schema.model_validate(response.json()).model_dump(exclude_unset=True) == response.json()
    return response.json()


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({}, ""),
        ({"limits": LIMITS, "head_height_mm": 0.1}, "--min-interlock 0.3 --head-height 0.1"),
        ({"limits": {"min_interlock_mm": 2}, "die": "10x1.6", "middle": None}, "--min-interlock 2 --die 10x1.6"),
    ],
)
def test_predict_matches_command(client, command_json, fields, options):
    assert post_and_validate(client, "/predict", JOINT | fields, replies.Prediction) == command_json(
        f"predict {JOINT_OPTIONS} {options}"
    )


def test_window_matches_command(client, command_json):
    x, y = "rivet_length=4.5:5.5:0.5", "die_depth_mm=1.6:1.8:0.2"
    record = post_and_validate(
        client, "/window", JOINT | {"limits": LIMITS, "x": x, "y": y, "tolerance": "3%"}, replies.Window
    )
    assert record == command_json(f"window {JOINT_OPTIONS} --min-interlock 0.3 --x {x} --y {y} --tolerance 3%")
    assert record["centre"]


def test_capability_matches_command(client, command_json):
    body = JOINT | {"limits": LIMITS, "scatter": ["friction=12%"], "tolerance": "3%"}
    assert post_and_validate(client, "/capability", body, CapabilityReply) == command_json(
        f"capability {JOINT_OPTIONS} --min-interlock 0.3 --scatter friction=12% --tolerance 3%"
    )
    for scatter in ("friction", "thickness=50%"):
        assert (
            client.post("/capability", json=body | {"scatter": scatter, "tolerance": []}).json()["field"] == "scatter"
        )


@pytest.mark.slow
def test_optimize_matches_command(client, command_json):
    body = {"stacks": [JOINT | {"id": "stack"}], "limits": LIMITS, "rivets": ["C5.3x5.0H4"], "tolerance": "0"}
    record = post_and_validate(client, "/optimize", body | {"dxf": True}, DesignReply)
    assert "LWPOLYLINE" in record.pop("die_dxf")
    assert record == command_json(f"optimize {JOINT_OPTIONS} --min-interlock 0.3 --rivet C5.3x5.0H4 --tolerance 0")
    assert client.post("/optimize", json=body | {"rivets": ["R-1"]}).json()["field"] == "rivets"


def test_select_matches_command_and_its_files(client, command_json, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "body.csv").write_text(TABLE, encoding="utf-8")
    (tmp_path / "pairs.csv").write_text("rivet,die\n" + "".join(f"{pair['rivet']},{pair['die']}\n" for pair in PAIRS))
    expected = command_json("select body.csv --min-interlock 0.3 --tooling pairs.csv --out plan.csv --report plan.html")
    table = {"name": "body.csv", "text": TABLE}
    body = {"table": table, "limits": LIMITS, "tooling": PAIRS, "plan": True, "report": True}
    record = post_and_validate(client, "/select", body, replies.Selection)
    assert record.pop("plan_csv") == (tmp_path / "plan.csv").read_bytes().decode("utf-8-sig")
    assert record.pop("report_html") == (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert record == expected
    assert record["bad_rows"] == ["typo"]


def test_select_accepts_list_or_workbook(client):
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "top_material", "top_mm", "bottom_material", "Unten"])
    workbook.active.append(["door", "DP600", 1.2, "Al5754", 2.0])
    workbook.save(content := io.BytesIO())
    table = {"base64": base64.encodebytes(content.getvalue()).decode(), "columns": {"Unten": "bottom_mm"}}
    options = {"limits": LIMITS, "tooling": PAIRS[:1], "have": PAIRS[1:]}
    stack = JOINT | {"id": "door", "rivet": "C50644A", "die": "DG09-160"}  # its tools are ignored
    from_list = post_and_validate(client, "/select", options | {"stacks": [stack]}, replies.Selection)
    assert from_list == post_and_validate(client, "/select", options | {"table": table}, replies.Selection)
    assert from_list["tooling"] == [PAIRS[1] | {"stacks": ["door"]}]


def test_health_identifies_model(plant_service):
    health = replies.Health.model_validate(plant_service.client.get("/health").json(), extra="forbid")
    assert (health.model.sha256, health.basis) == (spr.Predictor(device="cpu").card.sha256, "simulation")
    assert health.limits == {"min_interlock_mm": 0.25}


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "OK"),
        ({"limits": {"min_interlock_mm": 2}}, "NOT_OK"),
        ({"limits": {"min_thickness_mm": 2}}, "NOT_OK"),
        ({"limits": {"min_interlock_mm": None}}, "OK"),
    ],
)
def test_request_limits_override_service_limits(plant_service, fields, verdict):
    assert plant_service.client.post("/predict", json=JOINT | fields).json().get("verdict") == verdict


def test_cleared_control_of_page_removes_service_limit(plant_service):
    recipe = plant_service.client.get("/page/form").json()["initial_state"]
    view = plant_service.client.post("/page/joint", json={"recipe": recipe, "limits": {"min_interlock_mm": ""}}).json()
    assert view["verdict"] is None


@pytest.mark.slow
def test_handlers_use_service_catalogue(plant_service):
    joint = {"top": "<img src=x>:1.2", "bottom": "Al5754:2.0", "rivet": "R-50", "die": "D-9"}
    assert plant_service.client.post("/predict", json=joint).json()["joint"]["top"]["material"]["uts_mpa"] == 648
    selection = plant_service.client.post("/select", json={"stacks": [joint | {"id": "a"}]}).json()
    assert (selection["pairs_offered"], selection["limits"]["min_interlock_mm"]) == (4, 0.25)
