"""The subscription to a server's result events.

It uses the subscription services directly: asyncua's `Subscription` hides keep-alive messages and sequence numbers, and
so cannot tell that a message was dropped, which asyncua does with any that it fails to decode.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from asyncua import Client, Server, ua
from asyncua.common.structures104 import load_data_type_definitions
from asyncua.common.ua_utils import get_node_subtypes

from spr_runtime.errors import SprError

JOINING_URI = "http://opcfoundation.org/UA/IJT/Base/"
RESULT_URI = "http://opcfoundation.org/UA/Machinery/Result/"
RESULT_READY_EVENT_TYPE = 1007  # in JOINING_URI
REQUESTED_RESULT_EVENT_TYPE = 1035  # in JOINING_URI: an old result that some client asked for again
RESULT_DATA_TYPE = 3008  # in RESULT_URI

PUBLISHING_INTERVAL_MS = 20
KEEP_ALIVE_MS = 500
LIFETIME_MS = 30_000
SILENCE_TIMEOUT_SECONDS = 10
QUEUE_SIZE = 1000


class Notification(NamedTuple):
    """One message of the subscription. A keep-alive message has no results."""

    results: list[Any]
    lost_message_count: int
    """The number of messages that were lost directly before this one."""


async def subscribe_to_results(client: Client) -> AsyncIterator[Notification]:
    """Create the subscription. The returned iterator raises `ConnectionError` when it or the connection ends."""
    joining_index = await get_namespace_index(client, JOINING_URI)
    result_index = await get_namespace_index(client, RESULT_URI)
    await load_result_types(client, result_index)
    event_filter = await _build_event_filter(client, joining_index, result_index)

    messages: asyncio.Queue[ua.PublishResult] = asyncio.Queue(QUEUE_SIZE)
    parameters = ua.CreateSubscriptionParameters(
        RequestedPublishingInterval=PUBLISHING_INTERVAL_MS,
        RequestedLifetimeCount=LIFETIME_MS // PUBLISHING_INTERVAL_MS,
        RequestedMaxKeepAliveCount=KEEP_ALIVE_MS // PUBLISHING_INTERVAL_MS,
        PublishingEnabled=True,
    )
    subscription = await client.uaclient.session.create_subscription(parameters, messages.put)
    item = ua.MonitoredItemCreateRequest(
        ua.ReadValueId(ua.NodeIds.Server, ua.AttributeIds.EventNotifier),
        ua.MonitoringMode.Reporting,
        ua.MonitoringParameters(ClientHandle=1, Filter=event_filter, QueueSize=QUEUE_SIZE, DiscardOldest=True),
    )
    request = ua.CreateMonitoredItemsParameters(subscription.SubscriptionId, ua.TimestampsToReturn.Neither, [item])
    (created,) = await client.uaclient.session.create_monitored_items(request)
    created.StatusCode.check()
    keep_alive_seconds = subscription.RevisedPublishingInterval * subscription.RevisedMaxKeepAliveCount / 1000
    return _receive_notifications(messages, keep_alive_seconds + SILENCE_TIMEOUT_SECONDS)


async def get_namespace_index(client: Client, uri: str) -> int:
    namespaces = await client.get_namespace_array()
    if uri not in namespaces:
        raise SprError(f"the server has no namespace {uri}", "opcua_namespace_missing", uri=uri)
    return namespaces.index(uri)


async def load_result_types(peer: Client | Server, result_index: int) -> None:
    """Generate the classes of the structures of `peer`. Namespace indexes may change whenever a server restarts."""
    await load_data_type_definitions(peer, overwrite_existing=True)
    result_type = ua.extension_objects_by_datatype.get(ua.NodeId(RESULT_DATA_TYPE, result_index))
    if result_type is None:
        raise SprError("the server has no DataTypeDefinition of ResultDataType", "opcua_type_missing")
    result_type.__annotations__["ResultMetaData"] = ua.ExtensionObject  # asyncua 3.0.1 loses the AllowSubTypes flag


async def _build_event_filter(client: Client, joining_index: int, result_index: int) -> ua.EventFilter:
    """Select the Result of each ResultReady event, including a vendor's subtypes but no requested results."""
    ready_type = ua.NodeId(RESULT_READY_EVENT_TYPE, joining_index)
    requested_type = ua.NodeId(REQUESTED_RESULT_EVENT_TYPE, joining_index)
    event_types = await get_node_subtypes(client.get_node(ready_type))
    if (requested_node := client.get_node(requested_type)) in event_types:
        excluded = await get_node_subtypes(requested_node)
        event_types = [node for node in event_types if node not in excluded]
    type_field = ua.SimpleAttributeOperand(
        ua.NodeIds.BaseEventType, [ua.QualifiedName("EventType")], ua.AttributeIds.Value
    )
    result_field = ua.SimpleAttributeOperand(
        ready_type, [ua.QualifiedName("Result", result_index)], ua.AttributeIds.Value
    )
    literals = [ua.LiteralOperand(ua.Variant(node.nodeid, ua.VariantType.NodeId)) for node in event_types]
    condition = ua.ContentFilterElement(ua.FilterOperator.InList, [type_field, *literals])
    return ua.EventFilter([result_field], ua.ContentFilter([condition]))


async def _receive_notifications(
    messages: asyncio.Queue[ua.PublishResult], timeout_seconds: float
) -> AsyncIterator[Notification]:
    expected_number = 1
    while True:
        try:
            message = (await asyncio.wait_for(messages.get(), timeout_seconds)).NotificationMessage
        except TimeoutError:
            raise ConnectionError(f"the subscription sent no message for {timeout_seconds:g} s") from None
        results = []
        for data in message.NotificationData or ():
            if isinstance(data, ua.StatusChangeNotification):
                raise ConnectionError(f"the subscription ended with the status {data.Status.name}")
            if isinstance(data, ua.EventNotificationList):
                results += [event.EventFields[0].Value if event.EventFields else None for event in data.Events or ()]
        yield Notification(results, max(0, message.SequenceNumber - expected_number))
        # A keep-alive message carries the number of the next message with data.
        if message.NotificationData:
            expected_number = message.SequenceNumber + 1
        else:
            expected_number = max(expected_number, message.SequenceNumber)
