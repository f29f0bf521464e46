"""A source that runs against a `Controller`, with a station that only records its calls."""

import asyncio
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from runtime.opcua.controller import PLANT_URI

from spr_runtime.errors import SprError
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.opcua.config import SourceConfig
from spr_runtime.opcua.source import OpcUaSource

TIMEOUT_SECONDS = 60
OUTPUTS = {name.lower(): f"nsu={PLANT_URI};s={name}" for name in ("Id", "Verdict", "Heartbeat")}
UNDEFINED, OK, NOT_OK, NOT_DECIDABLE = range(4)


def create_joint(verdict):
    """Return a joint that `FakeStation` gives `verdict`, or fails to store for "journal_error"."""
    readings = {"stack_mm": 3.2, "rivet_length_mm": 5.0, "head_height_mm": 0.0, "stroke_step_mm": 0.5}
    return SetJoint(joint=verdict, force_curve=[4, 9, 44], **readings)


class FakeStation:
    def __init__(self, latest_metadata=None):
        self.latest_metadata = latest_metadata
        self.joints = []
        self.events = []

    async def judge_joint(self, joint, *, metadata, source):
        self.joints.append((joint, metadata))
        if joint.joint == "journal_error":
            raise SprError("the disk is full")
        return SimpleNamespace(record={"verdict": joint.joint if len(joint.force_curve) else "NOT_DECIDABLE"})

    async def find_latest_entry(self, metadata):
        return self.latest_metadata and SimpleNamespace(record={"metadata": self.latest_metadata})

    def report_event(self, event, **values):
        self.events.append((event, values))

    def list_events(self, name):
        return [values for event, values in self.events if event == name]

    async def wait_for_event(self, name, count=1):
        await wait_until(lambda: len(self.list_events(name)) >= count)
        return self.list_events(name)[count - 1]


@asynccontextmanager
async def run_source(url, first_event="opcua_connected", station=None, **config):
    station = station or FakeStation()
    task = asyncio.create_task(
        OpcUaSource(url, SourceConfig.model_validate({"outputs": OUTPUTS} | config)).run(station)
    )
    try:
        await wait_until(lambda: station.list_events(first_event) or station.list_events("opcua_disconnected"))
        assert station.list_events(first_event), station.events
        yield station
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def wait_until(condition):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not condition():
            await asyncio.sleep(0.01)


async def wait_for_outputs(controller, result_id, verdict):
    await wait_until(lambda: controller.history[-1:] == [(result_id, verdict)])
