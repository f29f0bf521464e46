"""`spr serve` with an OPC UA source, the example configuration and the simulated line."""

import asyncio
import signal
from pathlib import Path

import pytest
from asyncua import ua
from runtime.monitoring.simulated import WIDE_LIMITS, get_example_monitor, get_wrong_die_joint, list_shift_joints
from runtime.opcua.helpers import NOT_DECIDABLE, NOT_OK, OK, UNDEFINED, wait_for_outputs, wait_until
from runtime.service.helpers import run_service
from runtime.service.station_helpers import LIMIT_OPTIONS

import spr_runtime as spr

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
EXAMPLE_CONFIG = Path(__file__).parents[3] / "examples" / "deployment" / "opcua.toml"
VENDOR_NAMES = ("Stack thickness", "Rivet length", "End position")


async def publish_joint(controller, joint, number, **metadata):
    result = controller.convert_joint(joint, number, **metadata)
    for value, name in zip(result.ResultContent[0].Value.OverallResultValues, VENDOR_NAMES, strict=True):
        value.Name = name
    await controller.publish_result(result)


async def test_serve_judges_stores_and_answers_opcua_results(controller, predictor, tmp_path):
    reference = get_example_monitor(predictor).reference
    reference.save(tmp_path / "line.json")
    first, second, third = list_shift_joints("rail")[:3]
    options = [
        "--reference",
        tmp_path / "line.json",
        "--opcua-source",
        controller.url,
        "--opcua-config",
        EXAMPLE_CONFIG,
    ]

    async def wait_for_heartbeat():
        await controller.variables["Heartbeat"].write_value(0, ua.VariantType.Byte)
        controller.outputs.clear()
        await wait_until(lambda: controller.outputs.get("Heartbeat"))

    with run_service(*options, *LIMIT_OPTIONS) as service:
        await wait_for_heartbeat()
        await publish_joint(controller, first, 1, PartId="4711")
        await wait_for_outputs(controller, "R1", OK)
        await publish_joint(controller, second, 1)  # a known id with other readings
        await wait_for_outputs(controller, "R1", NOT_DECIDABLE)
        await publish_joint(controller, get_wrong_die_joint(), 2)
        await wait_for_outputs(controller, "R2", NOT_OK)
        await controller.publish_result(controller.create_result([], [], ResultId="R3", SequenceNumber=3))
        await wait_for_outputs(controller, "R3", NOT_DECIDABLE)
        await publish_joint(controller, second, 4)
        await wait_for_outputs(controller, "R4", OK)
        service.process.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(service.process.wait) == 0
        assert controller.history[-1] == ("", UNDEFINED)

    with run_service(*options, *LIMIT_OPTIONS) as service:
        await wait_for_heartbeat()
        await publish_joint(controller, third, 7)
        await wait_for_outputs(controller, "R7", OK)
        assert 'spr_events_total{event="sequence_gap"} 1.0' in service.client.get("/metrics").text
        record = service.client.get("/judgements/R1").json()
        assert "no ExternalRecipeId" in service.client.get("/judgements/R3").json()["metadata"]["error"]
        service.process.terminate()
        await asyncio.to_thread(service.process.wait)
    expected = spr.Monitor(reference, WIDE_LIMITS, predictor).judge(first)
    assert record["geometry"]["interlock_mm"] == pytest.approx(expected.geometry.interlock_mm, abs=1e-3)
    assert record["metadata"] == {"part_id": "4711", "sequence_number": 1, "endpoint": controller.url}
