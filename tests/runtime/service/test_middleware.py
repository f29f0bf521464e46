"""Authentication, and the checks of host, origin, content type and size. All requests go to loopback."""

import json
from contextlib import closing

import pytest
from runtime.service.helpers import JOINT, JSON_HEADERS, TOKEN

from spr_runtime.service.routes import MAX_BODY_BYTES, ROUTES


@pytest.mark.parametrize(
    ("headers", "status", "code"),
    [
        ({"Host": "other.example"}, 400, "host_not_allowed"),
        ({"Origin": "http://other.example"}, 403, "origin_not_allowed"),
        ({"Origin": "http://127.0.0.1:1"}, 403, "origin_not_allowed"),
        ({"Origin": "null"}, 403, "origin_not_allowed"),
        ({"Content-Type": "text/plain"}, 415, "unsupported_media_type"),
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200, None),
    ],
)
def test_middleware_rejects_cross_site_requests(client, headers, status, code):
    response = client.post("/predict", json=JOINT, headers=headers)
    assert (response.status_code, response.json().get("code")) == (status, code)
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize(
    "authorization", ["", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer \xfc".encode("latin-1")]
)
def test_middleware_authenticates_all_but_static_files(plant_service, authorization):
    client = plant_service.client
    headers = {"Authorization": authorization}
    responses = [client.post(route.path, json=JOINT, headers=headers) for route in ROUTES]
    responses.append(client.post("/monitor", json=JOINT, headers=headers))
    paths = ("/health", "/metrics", "/openapi.json", "/page/form", "/judgements", "/judgements/a", "/report")
    responses += [client.get(path, headers=headers) for path in paths]
    assert {(response.status_code, response.json()["code"]) for response in responses} == {(401, "not_authenticated")}
    assert client.get("/", headers=headers).status_code == 200


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.path)
def test_middleware_rejects_large_content_length_before_body(service, route):
    with closing(service.open_connection()) as connection:
        connection.request("POST", route.path, headers=JSON_HEADERS | {"Content-Length": str(route.max_body_bytes + 1)})
        response = connection.getresponse()
        error = json.load(response)
    assert (response.status, error["values"]) == (413, {"max_bytes": route.max_body_bytes})
    assert f"{route.max_body_bytes:,} bytes" in error["cause"]


@pytest.mark.parametrize(("size", "status"), [(MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)])
def test_middleware_limits_chunked_body(client, size, status):
    body = json.dumps(JOINT).encode().ljust(size)
    assert client.post("/predict", content=iter([body[:100], body[100:]]), headers=JSON_HEADERS).status_code == status
