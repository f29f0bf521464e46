"""Invalid input returns status 422 with its cause, its code and its field."""

import json
import math
from dataclasses import replace

import pytest
from runtime.helpers import FORMAT_1
from runtime.service.helpers import JOINT, JSON_HEADERS, LIMITS, PAIRS, ROOT

import spr_runtime as spr
from spr_runtime.service.bodies import PredictBody, SelectBody
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError
from spr_runtime.service.handlers import handle_predict
from spr_runtime.service.replies import ErrorReply
from spr_runtime.service.responses import run_handler

STACK = JOINT | {"id": "a"}
WINDOW = JOINT | {"limits": LIMITS}
SELECT = {"stacks": [STACK], "limits": LIMITS, "tooling": PAIRS}
CONTRADICTORY_LIMITS = {"min_head_height_mm": 0.2, "max_head_height_mm": 0.1}
FILE_PATH = str(ROOT / "examples" / "stacks.csv")


@pytest.mark.parametrize(
    ("path", "body", "field", "cause"),
    [
        ("/predict", {"top": "DP600:1.2"}, "bottom", "required"),
        ("/predict", {"top": "DP600:1.2", "botom": "Al5754:2"}, "botom", "no such field; the fields are top, middle"),
        ("/predict", JOINT | {"model": "/etc"}, "model", "no such field"),
        ("/predict", JOINT | {"top": "DP60:1.2"}, "top", "did you mean DP600"),
        ("/predict", JOINT | {"middle": 3}, "middle", "valid"),
        ("/predict", JOINT | {"rivet": FILE_PATH}, "rivet", "cannot read the rivet"),
        ("/predict", JOINT | {"head_height_mm": "0.1"}, "head_height_mm", "valid number"),
        ("/predict", JOINT | {"head_height_mm": 0, "force_kn": 50}, "force_kn", "not both"),
        ("/predict", JOINT | {"limits": {"interlock": 1}}, "limits.interlock", "the fields are min_interlock_mm"),
        ("/predict", JOINT | {"limits": {"min_interlock_mm": -1}}, "limits.min_interlock_mm", "from 0 to"),
        ("/predict", JOINT | {"limits": CONTRADICTORY_LIMITS}, "limits.min_head_height_mm", "cannot exceed"),
        ("/predict", JOINT | {"limits": 3}, "limits", "JSON object"),
        ("/predict", [JOINT], None, "JSON object"),
        ("/window", JOINT, "limits", "at least one limit"),
        ("/window", WINDOW | {"x": "colour"}, "x", "the inputs are"),
        ("/window", WINDOW | {"y": "rivet_length"}, "y", "free of each other"),
        ("/window", WINDOW | {"tolerance": ["5"]}, "tolerance", "with its unit"),
        ("/select", {"limits": LIMITS}, "stacks", "either stacks or a table"),
        ("/select", SELECT | {"stacks": FILE_PATH}, "stacks", "valid list"),
        ("/select", SELECT | {"tooling": FILE_PATH}, "tooling", "valid list"),
        ("/select", SELECT | {"stacks": [STACK, STACK]}, "stacks.1.id", "earlier stack"),
        ("/select", SELECT | {"stacks": [STACK | {"bottom": "Al5754"}]}, "stacks.0.bottom", "MATERIAL:MM"),
        ("/select", SELECT | {"stacks": [STACK | {"zone": "A"}]}, "stacks.0.zone", "no such field"),
        ("/select", SELECT | {"have": [{"rivet": "C5.3x5H4", "die": "?"}]}, "have.0.die", "cannot read the die"),
        ("/select", SELECT | {"search_seconds": 61}, "search_seconds", "60"),
        ("/select", {"limits": LIMITS, "table": FILE_PATH}, "table", "JSON object"),
        ("/select", {"limits": LIMITS, "table": {"name": FILE_PATH}}, "table", "either text or base64"),
        ("/select", {"limits": LIMITS, "table": {"base64": "ü"}}, "table.base64", "not base64"),
        ("/select", {"limits": LIMITS, "table": {"text": FILE_PATH}}, "table", "top_material"),
    ],
)
def test_invalid_input_names_field(client, path, body, field, cause):
    response = client.post(path, json=body)
    error = response.json()
    assert (response.status_code, error["field"], error["out_of_range"]) == (422, field, False)
    assert cause in error["cause"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{top",
        b'{"top": "\xff"}',
        b"[" * 60_000,
        b'{"top": "\\ud800:1", "bottom": "Al5754:2"}',
        b'{"\\ud800": 1}',
        b'{"top": "DP600:1.2", "bottom": "Al5754:2", "head_height_mm": NaN}',
        b'{"top": "DP600:1.2", "bottom": "Al5754:2", "clamp_kn": 1%s}' % (b"0" * 400),
    ],
    ids=lambda content: repr(content[-12:]),
)
def test_malformed_json_returns_422(client, content):
    response = client.post("/predict", content=content, headers=JSON_HEADERS)
    assert response.status_code == 422
    assert response.json()["cause"]


def test_body_in_other_charset_names_charset(client):
    content = json.dumps(JOINT | {"top": "Tür:1"}, ensure_ascii=False).encode("latin-1")
    response = client.post(
        "/monitor", content=content, headers={"Content-Type": "application/json; charset=ISO-8859-1"}
    )
    assert response.status_code == 422
    assert "the charset iso-8859-1" in response.json()["cause"]


def test_null_in_optional_field_means_absent(client):
    nulls = {name: None for name, field in PredictBody.model_fields.items() if not field.is_required()}
    assert client.post("/predict", json=JOINT | nulls).json() == client.post("/predict", json=JOINT).json()
    body = SelectBody(
        stacks=[STACK | {"rivet": None}], table={"name": None, "columns": {"a": None}}, have=None, plan=None
    )
    assert body == SelectBody(stacks=[STACK], table={"columns": {"a": None}})
    assert client.post("/predict", json=JOINT | {"top": None}).json()["field"] == "top"
    assert client.post("/predict", json=JOINT | {"rivt": None}).json()["code"] == "unknown_field"


def test_out_of_range_joint_is_flagged(client):
    response = client.post("/predict", json=JOINT | {"rivet": "C5.3x12H4"})
    assert (response.status_code, response.json()["field"], response.json()["out_of_range"]) == (422, "rivet", True)
    assert response.json()["subject"] == "rivet_length_mm"
    assert response.json()["code"] == "out_of_range"
    assert "for a stack of 3.2 mm, which is" in response.json()["cause"]


@pytest.fixture(scope="module")
def narrow_context():
    """A model with few inputs and narrow ranges, which raises every kind of out-of-range error."""
    brittle = replace(spr.MATERIALS["Al5754"], name="die cast", fracture_strain=0.2)
    outline_die = spr.Die(outline=((0, -1.5), (4, -1.5), (4.5, 0), (7, 0)), name="top_die")
    catalogue = spr.Catalogue({"die cast": brittle}, dies={"top_die": outline_die})
    return ServiceContext(spr.Predictor(FORMAT_1, "cpu"), catalogue)


@pytest.mark.parametrize(
    "change",
    [
        {"top": "DP600:3"},
        {"top": "Al5754:1.2"},
        {"middle": "DC04:1"},
        {"bottom": "DP600:2"},
        {"bottom": "die cast:2"},
        {"rivet": "HD5.5x5H6"},
        {"rivet": "C3.35x3.5H2"},
        {"die": "15x1.8"},
        {"die": "9x1.8 wall_deg=30"},
        {"die": "top_die"},
        {"head_height_mm": 1.5},
        {"force_kn": 50},
        {"clamp_kn": 8},
        {"adhesive": True},
    ],
    ids=str,
)
def test_out_of_range_error_names_changed_field(narrow_context, change):
    with pytest.raises(RequestError) as error_info:
        handle_predict(narrow_context, PredictBody(**JOINT | change))
    assert ([error_info.value.field], error_info.value.out_of_range) == (list(change), True)


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (spr.ModelError("no section", "no_section_decoded", directory="/opt/models/x"), 422, "no section"),
        (spr.ModelError("cannot read /opt/models/x", "unreadable_file"), 422, "see the service's log"),
        (spr.DeviceError("CUDA is lost", "device_failed", advice='pass device="cpu"'), 500, "CUDA is lost"),
    ],
)
def test_model_failure_omits_server_path_and_python_advice(narrow_context, monkeypatch, error, status, cause):
    def raise_error(joint):
        raise error

    monkeypatch.setattr(narrow_context.predictor, "predict", raise_error)
    reply = run_handler(narrow_context, handle_predict, PredictBody(**JOINT))
    record = json.loads(reply.content)
    assert (reply.status, record["code"]) == (status, error.reason.code)
    assert record["cause"].endswith(cause)
    assert b"/opt" not in reply.content


def test_error_has_code_and_values_of_library_error(client):
    error = client.post("/predict", json=JOINT | {"clamp_kn": 99}).json()
    assert ErrorReply.model_validate(error, extra="forbid").code == "number_out_of_bounds"
    assert error["values"].items() >= {"name": "clamp_kn", "low": 0.5, "high": 30}.items()


def test_non_finite_value_becomes_null():
    assert RequestError("text", "code", depth_mm=math.nan).to_record()["values"] == {"depth_mm": None}


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("top_material,top_mm,bottom_material,Unterteil", "missing_columns"),
        ("top_material,top_mm,bottom_material,bottom_mm,head_heigth", "unknown_column"),
    ],
)
def test_table_error_advises_request_field(client, header, code):
    row = ",".join(["DP600", "1.2", "Al5754", "2", "0.1"][: header.count(",") + 1])
    error = client.post("/select", json={"limits": LIMITS, "table": {"text": f"{header}\n{row}\n"}}).json()
    assert error["code"] == code
    assert "table.columns" in error["cause"]
    assert "--" not in error["cause"] and "columns=" not in error["cause"]
