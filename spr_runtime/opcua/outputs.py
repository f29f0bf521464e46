"""The controller's variables that receive a result's id, its verdict and a heartbeat."""

import time
from collections.abc import Callable, Collection
from enum import IntEnum
from typing import Any, NamedTuple

from asyncua import Client, Node, ua
from asyncua.ua.uaerrors import UaError

from spr_runtime.errors import InputError, Reason, SprError
from spr_runtime.opcua.config import OutputMap
from spr_runtime.opcua.subscription import get_namespace_index

HEARTBEAT_INTERVAL_SECONDS = 1.0
HEARTBEAT_MODULUS = 128  # fits every integer type
INTEGER_TYPES = ("SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64")
ALLOWED_TYPES = {
    "id": ("String",),
    "verdict": (*INTEGER_TYPES, "Boolean", "String"),
    "heartbeat": INTEGER_TYPES,
}


class Evaluation(IntEnum):
    """The specification's ResultEvaluationEnum."""

    Undefined = 0
    OK = 1
    NotOK = 2
    NotDecidable = 3


class _Variable(NamedTuple):
    node: Node
    variant_type: ua.VariantType


def parse_node_ids(mapping: OutputMap) -> dict[str, ua.ExpandedNodeId]:
    """Return the NodeId of each mapped output."""
    node_ids: dict[str, ua.ExpandedNodeId] = {}
    for name, text in mapping.model_dump(exclude_none=True).items():
        try:
            node_id = ua.ExpandedNodeId.from_string(text)
        except (UaError, ValueError) as error:
            problem = f"outputs.{name} must be a NodeId such as nsu=urn:plant;s=Verdict or ns=2;i=7, not {text!r}"
            raise InputError(problem, "invalid_node_id", name=name, value=text) from error
        if node_id.to_string() in [other.to_string() for other in node_ids.values()]:
            raise InputError(f"two outputs have the NodeId {text}", "duplicate_node_id", name=name, value=text)
        node_ids[name] = node_id
    return node_ids


class VerdictWriter:
    """Writes the outputs of one connection so that a verdict is never beside the id of another result.

    A server may apply the items of one request in any order, so each write is a request of its own. After a failure
    the writer calls `on_error`, stops the heartbeat, and writes no verdict until it has cleared the outputs again.
    """

    def __init__(
        self, client: Client, node_ids: dict[str, ua.ExpandedNodeId], on_error: Callable[[Reason], None]
    ) -> None:
        self._client = client
        self._node_ids = node_ids
        self._on_error = on_error
        self._variables: dict[str, _Variable] = {}
        self._is_consistent = False
        self._heartbeat = 0
        self._heartbeat_time = 0.0

    async def start_result(self, result_id: str) -> None:
        """Clear the verdict, then write `result_id`."""
        self._is_consistent = await self._write("verdict", Evaluation.Undefined) and await self._write("id", result_id)

    async def finish_result(self, evaluation: Evaluation) -> None:
        self._is_consistent = self._is_consistent and await self._write("verdict", evaluation)

    async def clear_outputs(self) -> None:
        await self.start_result("")

    async def update_heartbeat(self) -> None:
        """Increment the heartbeat if it is due. After a failed write, try to clear the outputs first."""
        if time.monotonic() - self._heartbeat_time < HEARTBEAT_INTERVAL_SECONDS:
            return
        self._heartbeat_time = time.monotonic()
        if not self._is_consistent:
            await self.clear_outputs()
        elif await self._write("heartbeat", next_value := (self._heartbeat + 1) % HEARTBEAT_MODULUS):
            self._heartbeat = next_value

    async def _write(self, name: str, value: int | str) -> bool:
        """Return whether the write succeeded. An output that is not mapped counts as written."""
        if name not in self._node_ids:
            return True
        try:
            if name not in self._variables:
                self._variables[name] = await self._resolve_variable(self._node_ids[name], ALLOWED_TYPES[name])
            node, variant_type = self._variables[name]
            # Many PLCs reject a write that has a timestamp or a status.
            data_value = ua.DataValue(ua.Variant(_convert_value(value, variant_type), variant_type), StatusCode=None)
            await self._client.write_data_values([node], [data_value])
        except (OSError, UaError, SprError) as error:
            node_id = self._node_ids[name].to_string()
            text = f"cannot write the {name} to {node_id}: {str(error) or type(error).__name__}"
            self._on_error(Reason("opcua_write_failed", text, {"output": name, "node_id": node_id}))
            return False
        return True

    async def _resolve_variable(self, node_id: ua.ExpandedNodeId, allowed_types: Collection[str]) -> _Variable:
        uri = node_id.NamespaceUri
        index = await get_namespace_index(self._client, uri) if uri else node_id.NamespaceIndex
        node = self._client.get_node(ua.NodeId(node_id.Identifier, index))
        variant_type = await node.read_data_type_as_variant_type()
        if variant_type.name not in allowed_types:
            text = f"its type is {variant_type.name}; expected {', '.join(allowed_types)}"
            raise SprError(text, "opcua_output_type", variant_type=variant_type.name)
        return _Variable(node, variant_type)


def _convert_value(value: int | str, variant_type: ua.VariantType) -> Any:
    if not isinstance(value, Evaluation):
        return value
    if variant_type == ua.VariantType.Boolean:
        return value is Evaluation.OK
    return value.name if variant_type == ua.VariantType.String else value.value
