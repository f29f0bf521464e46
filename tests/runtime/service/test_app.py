"""The set of routes, and the OpenAPI document."""

import pytest


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/page/..%2Fform.py", "/page/form.py", "/page/"])
def test_unknown_path_returns_404(client, path):
    response = client.get(path)
    assert response.status_code == 404
    assert "openapi.json" in response.json()["cause"]


def test_openapi_lists_public_routes(client):
    paths = client.get("/openapi.json").json()["paths"]
    operation_ids = {path: operation["operationId"] for path in paths for operation in paths[path].values()}
    names = ("predict", "monitor", "window", "select", "capability", "optimize", "health", "judgements", "report")
    assert operation_ids == {f"/{name}": name for name in names} | {"/judgements/{id}": "judgement"}


def test_openapi_example_is_valid(client):
    (example,) = client.get("/openapi.json").json()["components"]["schemas"]["PredictBody"]["examples"]
    assert client.post("/predict", json=example).json()["verdict"] == "OK"


def test_openapi_declares_security_only_with_token(client, plant_service):
    assert "security" not in client.get("/openapi.json").json()
    assert plant_service.client.get("/openapi.json").json()["security"] == [{"token": []}]
