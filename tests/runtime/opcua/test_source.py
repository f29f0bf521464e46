"""The source against a server on loopback."""

from itertools import pairwise

import pytest
from asyncua import ua
from runtime.opcua.controller import PLANT_URI, Network
from runtime.opcua.helpers import (
    NOT_DECIDABLE,
    NOT_OK,
    OK,
    OUTPUTS,
    UNDEFINED,
    FakeStation,
    create_joint,
    run_source,
    wait_for_outputs,
    wait_until,
)

from spr_runtime.opcua import subscription

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def publish_joint(controller, number, verdict="OK", **metadata):
    await controller.publish_result(controller.convert_joint(create_joint(verdict), number, **metadata))


async def release_joint(controller, number):
    await publish_joint(controller, number)
    await wait_for_outputs(controller, f"R{number}", OK)


async def test_source_judges_burst_in_order_and_never_pairs_ok_with_other_id(controller):
    verdicts = {number: "OK" if number % 2 else "NOT_OK" for number in range(1, 51)}
    async with run_source(controller.url) as station:
        controller.history.clear()
        for number, verdict in verdicts.items():
            await publish_joint(controller, number, verdict, PartId="body 7")
        await wait_for_outputs(controller, "R50", NOT_OK)
        await wait_until(lambda: controller.outputs["Heartbeat"] >= 2)
    assert [joint.id for joint, _ in station.joints] == [f"R{number}" for number in verdicts]
    assert station.joints[0][1] == {"part_id": "body 7", "sequence_number": 1, "endpoint": controller.url}
    assert {id for id, verdict in controller.history if verdict == OK} == {f"R{number}" for number in range(1, 51, 2)}
    assert all(after[1] == UNDEFINED for before, after in pairwise(controller.history) if before[0] != after[0])
    assert [event for event, _ in station.events] == ["opcua_connected"]


async def test_source_removes_ok_for_every_result_that_it_cannot_judge(controller):
    ok_joint = create_joint("OK")
    undecodable = ua.ExtensionObject(ua.typeid_by_extension_objects[controller.get_class("ResultDataType")], b"\x01")
    cases = [
        (controller.create_result([], [], ResultId="no trace", ExternalRecipeId="OK"), ("no trace", NOT_DECIDABLE)),
        (controller.convert_joint(ok_joint, 1, ResultId="aborted", ResultState=3), ("aborted", NOT_DECIDABLE)),
        (controller.convert_joint(ok_joint, 1, ResultId="partial", IsPartial=True), ("partial", UNDEFINED)),
        (controller.convert_joint(ok_joint, 1, ResultId="sync", Classification=2), ("sync", UNDEFINED)),
        (controller.convert_joint(create_joint("journal_error"), 1, ResultId="lost"), ("lost", NOT_DECIDABLE)),
        (controller.convert_joint(create_joint("invalid verdict"), 1, ResultId="bug"), ("bug", NOT_DECIDABLE)),
        (ua.ExtensionObject(ua.NodeId(999, 1), b"unknown type"), ("", NOT_DECIDABLE)),
        (undecodable, ("", NOT_DECIDABLE)),
    ]
    async with run_source(controller.url) as station:
        for result, expected in cases:
            await release_joint(controller, 1)
            await controller.publish_result(result)
            await wait_for_outputs(controller, *expected)
        await release_joint(controller, 2)
    assert controller.history[-1] == ("", UNDEFINED)
    errors = {joint.id: metadata["error"] for joint, metadata in station.joints if "error" in metadata}
    assert errors == {"no trace": "the result has no trace", "aborted": "the ResultState is aborted"}
    assert len(station.list_events("opcua_message_lost")) == 1


async def test_source_ignores_requested_and_batch_results(controller):
    async with run_source(controller.url) as station:
        await controller.publish_result(controller.convert_joint(create_joint("OK"), 9), "RequestedResult")
        await publish_joint(controller, 10, Classification=3)
        await release_joint(controller, 11)
    assert [joint.id for joint, _ in station.joints] == ["R11"]


@pytest.mark.parametrize("is_connection_closed", [True, False])
async def test_source_reconnects_clears_ok_and_reports_gap(controller, monkeypatch, is_connection_closed):
    if not is_connection_closed:
        monkeypatch.setattr(subscription, "SILENCE_TIMEOUT_SECONDS", 3)
    async with Network(controller.port) as network, run_source(network.url) as station:
        await release_joint(controller, 1)
        network.is_up = False
        if is_connection_closed:
            network.cut_connections()
        await station.wait_for_event("opcua_disconnected")
        for number in (2, 3):
            await publish_joint(controller, number, "NOT_OK")
        network.cut_connections()
        network.is_up = True
        await station.wait_for_event("opcua_connected", count=2)
        assert controller.history[-1] == ("", UNDEFINED)
        await release_joint(controller, 4)
    assert [gap["missing_count"] for gap in station.list_events("sequence_gap")] == [2]


async def test_source_reports_gap_across_restart(controller):
    async with run_source(controller.url, station=FakeStation({"sequence_number": 5})) as station:
        await release_joint(controller, 9)
    assert [gap["missing_count"] for gap in station.list_events("sequence_gap")] == [3]


async def test_source_writes_no_verdict_beside_id_that_it_cannot_write(controller):
    async with run_source(controller.url) as station:
        await publish_joint(controller, 1, "NOT_OK")
        await wait_for_outputs(controller, "R1", NOT_OK)
        await controller.variables["Id"].set_writable(False)
        try:
            await publish_joint(controller, 2)
            await wait_until(lambda: len(station.joints) == 2)
            assert station.list_events("opcua_write_failed")[0]["output"] == "id"
            controller.history.clear()
        finally:
            await controller.variables["Id"].set_writable()
        await wait_until(lambda: ("", UNDEFINED) in controller.history)
        assert all(verdict == UNDEFINED for _, verdict in controller.history)
        await release_joint(controller, 3)


@pytest.mark.parametrize(("name", "expected"), [("Release", [True, False]), ("VerdictText", ["OK", "NotOK"])])
async def test_source_writes_verdict_in_type_of_node(controller, name, expected):
    async with run_source(controller.url, outputs=OUTPUTS | {"verdict": f"nsu={PLANT_URI};s={name}"}) as station:
        for number, (verdict, value) in enumerate(zip(["OK", "NOT_OK"], expected, strict=True), 1):
            await publish_joint(controller, number, verdict)
            await wait_until(lambda: len(station.joints) == number and controller.outputs[name] == value)  # noqa: B023


@pytest.mark.parametrize(("name", "cause"), [("Force", "its type is Double"), ("Missing", "BadNodeIdUnknown")])
async def test_source_reports_invalid_output_node_and_still_judges(controller, name, cause):
    async with run_source(controller.url, outputs=OUTPUTS | {"verdict": f"nsu={PLANT_URI};s={name}"}) as station:
        await publish_joint(controller, 1)
        await wait_until(lambda: station.joints)
    assert cause in station.list_events("opcua_write_failed")[0]["cause"]
