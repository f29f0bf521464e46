"""Conversion of results to set joints."""

from datetime import UTC, datetime

import pytest
from asyncua import ua
from runtime.opcua.controller import DISTANCE, FORCE

from spr_runtime.errors import InputError
from spr_runtime.opcua.config import SourceConfig
from spr_runtime.opcua.results import ResultHeader, read_header, read_metadata, read_set_joint
from spr_runtime.opcua.sequence import SequenceTracker

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
DEFAULT_METADATA = {"ResultId": "R1", "ExternalRecipeId": "rail"}


def create_step(controller, strokes=(0, 1), forces=(2, 3), units=("mm", "kN"), **fields):
    channels = (
        controller.create_channel(strokes, DISTANCE, units[0]),
        controller.create_channel(forces, FORCE, units[1]),
    )
    return controller.create_step(*channels, **fields)


def read_joint(controller, result_values=(), steps=None, metadata=None, **config):
    steps = [create_step(controller)] if steps is None else steps
    result = controller.create_result(list(result_values), steps, **DEFAULT_METADATA | (metadata or {}))
    return read_set_joint(result, SourceConfig.model_validate(config))


async def test_read_set_joint_converts_units_and_orders_steps(controller):
    values = [
        controller.create_value("STACK ", 3200, "um"),
        controller.create_value("End position", -0.0001, None),
        controller.create_value("rivet_length_mm", 5, None),
        controller.create_value("Peak", 10_000, "lbf"),
    ]
    steps = [
        create_step(controller, [0.002, 0.003], [30_000, 44_000], ("m", "N"), StartTimeOffset=80),
        create_step(controller, [0, 1], [4, 9], StartTimeOffset=0),
    ]
    mapping = {"stack_mm": "Stack", "head_height_mm": {"name": "End position", "unit": "m"}, "peak_force_kn": "Peak"}
    joint = read_joint(controller, values, steps, values=mapping)
    assert (joint.id, joint.joint) == ("R1", "rail")
    readings = joint.stack_mm, joint.head_height_mm, joint.rivet_length_mm, joint.peak_force_kn
    assert readings == pytest.approx((3.2, -0.1, 5, 44.482216))
    assert list(joint.stroke_mm) == pytest.approx([0, 1, 2, 3])
    assert list(joint.force_curve) == pytest.approx([4, 9, 30, 44])


async def test_read_set_joint_needs_name_to_choose_between_force_channels(controller):
    clamp, punch = (
        controller.create_channel([force], FORCE, "kN", name) for name, force in [("Clamp", 4), ("Punch", 9)]
    )
    steps = [controller.create_step(clamp, punch)]
    with pytest.raises(InputError, match=r"2 force channels; expected 1 among \['Clamp', 'Punch'\]"):
        read_joint(controller, steps=steps, trace={"stroke_step_mm": 0.02})
    joint = read_joint(controller, steps=steps, trace={"force": "Punch", "stroke_step_mm": 0.02})
    assert (list(joint.force_curve), joint.stroke_step_mm) == ([9], 0.02)


@pytest.mark.parametrize(
    ("step_fields", "message"),
    [
        ({"units": ("mm", None)}, "the force channel has no unit"),
        ({"units": ("mm", "bar")}, "the unit bar, which is not a known force"),
        ({"units": ("kN", "kN")}, "the unit kN, which is not a known length"),
        ({"NumberOfTracePoints": 3}, "has 2 values, but NumberOfTracePoints is 3"),
    ],
)
async def test_read_set_joint_rejects_invalid_trace(controller, step_fields, message):
    with pytest.raises(InputError, match=message):
        read_joint(controller, steps=[create_step(controller, **step_fields)])


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"steps": []}, "opcua_trace_missing"),
        ({"metadata": {"ResultState": 3}}, "opcua_result_incomplete"),
        ({"metadata": {"ExternalRecipeId": None}}, "opcua_recipe_missing"),
        ({"recipe": {"field": "Program"}}, "opcua_recipe_missing"),
        ({"values": {"peak_force_kn": "Peak"}}, "opcua_signal_missing"),
    ],
)
async def test_read_set_joint_rejects_incomplete_result(controller, arguments, code):
    with pytest.raises(InputError) as error_info:
        read_joint(controller, **arguments)
    assert error_info.value.reason.code == code


async def test_read_metadata_returns_entities_and_json_types(controller):
    entities = [controller.create_structure("EntityDataType", Name="Program", EntityId="17")]
    time = datetime(2027, 1, 8, 6, 30, tzinfo=UTC)
    result = controller.create_result([], [], ResultId="NA", AssociatedEntities=entities, CreationTime=time)
    assert read_metadata(result) == {"Program": "17", "creation_time": "2027-01-08T06:30:00+00:00"}
    assert read_header(result).id == ""
    assert read_joint(controller, metadata={"AssociatedEntities": entities}, recipe={"field": "Program"}).joint == "17"


async def test_read_metadata_names_controller_verdict_as_monitor_expects(controller):
    result = controller.create_result([], [], ResultId="A", ResultEvaluation=ua.ResultEvaluationEnum(2))
    assert read_metadata(result) == {"controller_verdict": "NotOK"}


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([7, 8, 8, None, 9], []),
        ([7, 11], [("sequence_gap", 3)]),
        ([7, 1, 2], [("sequence_reset", None)]),
        ([7, -8, 9], []),
        ([7, -1, 8, -900, 9], []),
    ],
)
def test_sequence_tracker_reports_discontinuities(numbers, expected):
    """A negative number stands for a batch result."""
    headers = [ResultHeader("", number and abs(number), (number or 0) < 0, True) for number in numbers]
    reasons = filter(None, map(SequenceTracker().add_result, headers))
    assert [(reason.code, reason.values.get("missing_count")) for reason in reasons] == expected
