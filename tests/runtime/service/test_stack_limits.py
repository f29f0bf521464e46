"""The limits of single stacks in a request for a selection."""

import pytest
from runtime.service.helpers import JOINT, LIMITS, PAIRS, run_service


def test_select_applies_limits_of_each_listed_stack(client):
    stacks = [{"id": "A"} | JOINT, {"id": "B", "limits": {"min_interlock_mm": 2}} | JOINT]
    body = {"stacks": stacks, "tooling": PAIRS}
    assert client.post("/select", json=body | {"limits": LIMITS}).json()["uncovered"] == ["B"]
    assert client.post("/select", json=body).json()["code"] == "no_limits"
    stacks[1]["limits"] = {"min_interlock_mm": 900}
    assert client.post("/select", json=body | {"limits": LIMITS}).json()["field"] == "stacks.1.limits.min_interlock_mm"


def test_select_applies_limit_columns_of_table(client):
    text = "id,top_material,top_mm,bottom_material,bottom_mm,min_interlock_mm\n"
    text += "A,DP600,1.2,Al5754,2,0.3\nB,DP600,1.2,Al5754,2,2\nC,DP600,1.2,Al5754,2,\n"
    reply = client.post("/select", json={"table": {"text": text}, "tooling": PAIRS}).json()
    assert (reply["uncovered"], reply["bad_rows"]) == (["B", "C"], ["C"])


@pytest.mark.slow
def test_request_keeps_standard_of_service(tmp_path):
    (tmp_path / "standard.csv").write_text("bottom_metal,min_interlock_mm,max_head_height_mm\nany,0.9,0.3\n")
    with run_service("--standard", tmp_path / "standard.csv") as service:

        def predict(**limits):
            return service.client.post("/predict", json=JOINT | {"limits": limits})

        assert service.client.get("/health").json()["standard"] == "standard.csv"
        assert predict(max_force_kn=90, min_interlock_mm=None).json()["verdict"] == "NOT_OK"
        assert predict(min_interlock_mm=0.3).json()["verdict"] == "OK"
        for path in ("/predict", "/window"):
            response = service.client.post(path, json=JOINT | {"limits": {"min_head_height_mm": 0.5}})
            assert (response.status_code, response.json()["field"]) == (422, "limits")
        recipe = service.client.get("/page/form").json()["initial_state"]
        view = service.client.post(
            "/page/joint", json={"recipe": recipe, "limits": {"min_head_height_mm": "0.5"}}
        ).json()
        assert view["ranges"] and "cannot exceed" in str(view["error"])
