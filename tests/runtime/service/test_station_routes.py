"""A running station: judging, retries, the plant's limits, reading the journal, the log and the metrics."""

import json
import sqlite3
from contextlib import closing
from dataclasses import fields
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families
from runtime.monitoring.simulated import GOOD_TABLE, WIDE_LIMITS, list_taught_joints
from runtime.service.helpers import JOINT, JSON_HEADERS, TOKEN, run_service, wait_until
from runtime.service.station_helpers import LIMIT_OPTIONS, create_joint_body

import spr_runtime as spr
from spr_runtime.service import replies
from spr_runtime.service.bodies import MonitorBody

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def directory(tmp_path_factory, reference):
    directory = tmp_path_factory.mktemp("line")
    reference.save(directory / "line.json")
    return directory


@pytest.fixture(scope="module")
def client(directory):
    options = ("--reference", directory / "line.json", *LIMIT_OPTIONS)
    with (directory / "log").open("w") as log, run_service(*options, env={"SPR_TOKEN": TOKEN}, stderr=log) as service:
        service.client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield service.client


def list_ids(client, query):
    return [record["id"] for record in client.get(f"/judgements?{query}").json()["judgements"]]


def read_metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "OK"),
        ({"stack_mm": 3}, "NOT_OK"),
        ({"force_curve": [1, None]}, "NOT_DECIDABLE"),
        ({"force_curve": None}, "NOT_DECIDABLE"),
        ({"joint": str(GOOD_TABLE)}, "NOT_DECIDABLE"),
    ],
)
def test_monitor_returns_library_record(client, reference, predictor, change, verdict):
    body, metadata = create_joint_body(**change), {"body": 4711, "gun": "Zange Süd", "axes": [1.5, None]}
    record = client.post("/monitor", json=body | {"metadata": metadata}).json()
    assert replies.Judgement.model_validate(record, extra="forbid").verdict == verdict
    expected = spr.Monitor(reference, WIDE_LIMITS, predictor).judge(spr.SetJoint(**body), metadata=metadata).record()
    assert record == expected | {"id": body["id"], "judged_at": record["judged_at"]}
    assert client.get("/health").json()["reference"] == record["reference"]


def test_monitor_applies_tighter_limits_and_returns_section(client):
    record = client.post("/monitor", json=create_joint_body(limits={"min_interlock_mm": 2}, section=True)).json()
    assert record["verdict"] == "NOT_OK" and record["section_svg"].startswith("<svg")
    assert client.post("/monitor", json=create_joint_body(stack_mm=3, section=True)).json()["section_svg"] is None


@pytest.mark.parametrize("limits", [{"min_interlock_mm": 0.09}, {"max_head_gap_mm": 1.1}, {"max_force_kn": 81}])
def test_monitor_refuses_looser_limit(client, limits):
    body = create_joint_body(limits=limits)
    response = client.post("/monitor", json=body)
    assert (response.status_code, response.json()["field"]) == (403, f"limits.{next(iter(limits))}")
    assert client.get(f"/judgements/{body['id']}").status_code == 404


def test_monitor_reads_null_as_absent(client):
    nulls = dict.fromkeys(["id", "section", "metadata", "force_scale_kn"]) | {"limits": {"min_interlock_mm": None}}
    record = client.post("/monitor", json=create_joint_body(**nulls)).json()
    assert (record["verdict"], record["limits"]["min_interlock_mm"]) == ("OK", 0.1)
    assert client.get(f"/judgements/{record['id']}").json() == record


@pytest.mark.parametrize(
    "change", [{"reference": "line.json"}, {"stack_mm": "4.5"}, {"force_scale_kn": 0}, {"metadata": "G1"}]
)
def test_monitor_rejects_invalid_field(client, change):
    response = client.post("/monitor", json=create_joint_body(**change))
    assert (response.status_code, response.json()["field"]) == (422, *change)


@pytest.mark.parametrize("change", [{"id": "\ud800"}, {"metadata": {"a": "\ud800"}}, {"metadata": {"a": float("nan")}}])
def test_monitor_rejects_unstorable_value(client, change):
    content = json.dumps(create_joint_body(**change))
    assert client.post("/monitor", content=content, headers=JSON_HEADERS).status_code == 422


@pytest.mark.parametrize("joint_id", ["Tür 1/2?%", 17])
def test_retry_returns_stored_reply(client, joint_id):
    body = create_joint_body(id=joint_id)
    content = client.post("/monitor", json=body).content
    conflict = client.post("/monitor", json=body | {"stack_mm": 3})
    assert (conflict.status_code, conflict.json()["values"]["fields"]) == (409, ["stack_mm"])
    assert client.post("/monitor", json=body).content == content
    assert client.get(f"/judgements/{quote(str(joint_id))}").content == content


def test_judgements_are_filtered_and_paged(client):
    bodies = [create_joint_body(metadata={"shift": 7, "gun": gun}) for gun in "ABA"]
    bodies[1]["stack_mm"] = 3
    times = [client.post("/monitor", json=body).json()["judged_at"] for body in bodies]
    ids = [body["id"] for body in bodies]
    assert list_ids(client, "metadata.shift=7&metadata.gun=A&recipe=rail") == ids[::2]
    assert list_ids(client, "metadata.shift=7&verdict=NOT_OK") == [ids[1]]
    assert list_ids(client, f"since={times[0]}&before={times[2]}&order=newest") == ids[1::-1]
    page = replies.JudgementList.model_validate(client.get("/judgements?metadata.shift=7&limit=2").json())
    last_page = client.get(f"/judgements?metadata.shift=7&limit=2&cursor={page.next_cursor}").json()
    assert ([record["id"] for record in last_page["judgements"]], last_page["next_cursor"]) == ([ids[2]], None)


@pytest.mark.parametrize("query", ["gun=A", "verdict=NOK", "since=yesterday", "limit=0", "recipe=a&recipe=b"])
def test_judgements_rejects_invalid_parameter(client, query):
    response = client.get(f"/judgements?{query}")
    assert (response.status_code, response.json()["field"]) == (422, query.partition("=")[0])


def test_report_shows_held_joints_of_journal(client):
    client.post("/monitor", json=create_joint_body(id="<b>held</b>", stack_mm=3, metadata={"cell": "<i>"}))
    client.post("/monitor", json=create_joint_body(id="other cell", stack_mm=3))
    response = client.get("/report", params={"metadata.cell": "<i>"})
    assert response.headers["content-type"].startswith("text/html")
    assert "&lt;b&gt;held&lt;/b&gt;" in response.text
    assert "<b>held" not in response.text and "cell <i>" not in response.text and "other cell" not in response.text
    assert "judged with other limits" not in response.text
    client.post("/monitor", json=create_joint_body(limits={"min_interlock_mm": 0.2}))
    report = client.get("/report").text
    assert "other cell" in report and "judged with other limits" in report
    assert "other cell" not in client.get("/report?before=2001-01-01").text


def test_unwritable_journal_gives_no_verdict(client, directory):
    body = create_joint_body()
    with closing(sqlite3.connect(directory / "line.sqlite", autocommit=True)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        response = client.post("/monitor", json=body)
    assert (response.status_code, response.json()["code"]) == (503, "journal_failed")
    assert str(directory) not in response.text
    assert (client.get("/health").json()["status"], read_metric(client, "spr_journal_failed")) == ("journal_failed", 1)
    assert client.post("/monitor", json=body).json()["verdict"] == "OK"
    assert client.get("/health").json()["status"] == "ok"


def test_log_and_metrics_report_verdicts_and_refusals(client, directory):
    def read_counts():
        return [
            read_metric(client, "spr_judgements_total", recipe="rail", verdict="OK"),
            read_metric(client, "spr_retries_total"),
            read_metric(client, "spr_refusals_total", code="id_conflict"),
            read_metric(client, "spr_request_duration_seconds_count", route="/monitor", status="200") / 2,
        ]

    initial_counts = read_counts()
    body = create_joint_body(metadata={"gun": "G1"})
    for change in ({}, {}, {"stack_mm": 3}):
        client.post("/monitor", json=body | change)
    client.get(f"/last/{TOKEN}")
    assert read_counts() == [count + 1 for count in initial_counts]

    wait_until(lambda: "/last/" in (directory / "log").read_text())
    text = (directory / "log").read_text()
    verdict, retry, refusal = [event for event in map(json.loads, text.splitlines()) if event.get("id") == body["id"]]
    assert verdict.items() >= {"event": "verdict", "verdict": "OK", "metadata": {"gun": "G1"}}.items()
    assert (retry["event"], refusal["event"], refusal["status"]) == ("retry", "refusal", 409)
    assert TOKEN not in text


def test_worker_starts_in_service_with_monitor(client):
    axes = {"x": "die_diameter_mm=9:10:1", "y": "die_depth_mm=1.6:1.8:0.2"}
    assert client.post("/window", json=JOINT | axes).status_code == 200


def test_station_routes_require_reference(service):
    responses = [service.client.post("/monitor", json=create_joint_body())]
    responses += map(service.client.get, ["/judgements", "/judgements/a", "/report"])
    assert {(response.status_code, response.json()["code"]) for response in responses} == {(422, "no_reference")}
    assert "--reference" in responses[0].json()["cause"]


def test_monitor_body_has_all_fields_of_set_joint():
    assert set(MonitorBody.model_fields) - {"limits", "metadata", "section"} == {f.name for f in fields(spr.SetJoint)}


def test_station_judges_curves_alone_without_limits(tmp_path, predictor):
    joints = [spr.SetJoint(joint=7, force_curve=joint.force_curve) for joint in list_taught_joints("rail")]
    spr.teach(joints, None, predictor).save(tmp_path / "line.json")
    with run_service("--reference", tmp_path / "line.json") as service:

        def get_verdict(**changes):
            body = {"joint": 7, "force_curve": create_joint_body()["force_curve"]} | changes
            return service.client.post("/monitor", json=body).json()["verdict"]

        assert get_verdict() == "OK"
        assert [get_verdict(limits={"max_force_kn": force_kn}) for force_kn in (90, 20)] == ["OK", "NOT_OK"]
        assert get_verdict(limits={"min_interlock_mm": 0.3}) == "NOT_DECIDABLE"
        assert "2 of 4" in service.client.get("/report").text
