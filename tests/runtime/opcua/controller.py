"""A simulated controller: an OPC UA server on loopback with the few types of OPC 40450-1 that the client reads."""

import asyncio
from contextlib import suppress

from asyncua import Server, ua
from asyncua.common.callback import CallbackType
from asyncua.common.structures104 import new_enum, new_struct_field, new_struct_with_id

from spr_runtime.opcua.subscription import JOINING_URI, RESULT_URI, load_result_types

PLANT_URI = "urn:plant"
DISTANCE, FORCE = 5, 8
UNIT_CODES = {"mm": b"MMT", "um": b"4H", "m": b"MTR", "kN": b"B47", "N": b"NEW"}
SIGNAL_FIELDS = "Name:String? PhysicalQuantity:Byte? EngineeringUnits:EUInformation?"
STRUCTURES = {  # `[]` marks an array and `?` an optional field
    "EntityDataType": "Name:String? EntityId:String",
    "JoiningResultMetaDataType": "ResultId:String IsPartial:Boolean? ResultState:Int32? PartId:String? "
    "ExternalRecipeId:String? CreationTime:DateTime? ResultEvaluation:ResultEvaluationEnum? SequenceNumber:UInt64? "
    "Classification:Byte? AssociatedEntities:EntityDataType[]?",
    "ResultValueDataType": f"MeasuredValue:Double {SIGNAL_FIELDS}",
    "StepResultDataType": "StepResultValues:ResultValueDataType[]?",
    "TraceContentDataType": f"Values:Double[] {SIGNAL_FIELDS}",
    "StepTraceDataType": "NumberOfTracePoints:UInt32 StartTimeOffset:Double? StepTraceContent:TraceContentDataType[]",
    "JoiningTraceDataType": "StepTraces:StepTraceDataType[]",
    "JoiningResultDataType": "OverallResultValues:ResultValueDataType[] StepResults:StepResultDataType[]? "
    "Trace:JoiningTraceDataType?",
}
OUTPUT_VALUES = {
    "Id": ua.Variant("", ua.VariantType.String),
    "Verdict": ua.Variant(0, ua.VariantType.Int16),
    "VerdictText": ua.Variant("", ua.VariantType.String),
    "Release": ua.Variant(False, ua.VariantType.Boolean),
    "Heartbeat": ua.Variant(0, ua.VariantType.Byte),
    "Force": ua.Variant(0.0, ua.VariantType.Double),
}


class Controller:
    """Listens on a free port. It shares asyncua's registry of generated classes with a client in the same process."""

    def __init__(self, user_manager=None):
        self.server = Server(user_manager=user_manager)
        self.type_ids = {}
        self.variables = {}
        self.outputs = {}
        self.history = []
        """The values of Id and Verdict after each write."""

    async def initialize(self):
        await self.server.init()
        self.server.set_endpoint("opc.tcp://127.0.0.1:0")
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        plant, result, joining = [
            await self.server.register_namespace(uri) for uri in (PLANT_URI, RESULT_URI, JOINING_URI)
        ]
        await self._define_structures(result, joining)
        await self._define_events(result, joining)
        for name, value in OUTPUT_VALUES.items():
            node_id, browse_name = ua.NodeId(name, plant), ua.QualifiedName(name, plant)
            self.variables[name] = await self.server.nodes.objects.add_variable_with_id(node_id, browse_name, value)
            await self.variables[name].set_writable()
        self.server.subscribe_server_callback(CallbackType.PostWrite, self._record_outputs)

    async def _define_structures(self, result_index, joining_index):
        names = ["Undefined", "OK", "NotOK", "NotDecidable"]
        self.type_ids["ResultEvaluationEnum"] = (
            await new_enum(self.server, result_index, "ResultEvaluationEnum", names)
        ).nodeid
        for number, (name, fields) in enumerate(STRUCTURES.items(), 1):
            await self._define_structure(ua.NodeId(4000 + 10 * number, joining_index), name, fields)
        fields = "ResultMetaData:JoiningResultMetaDataType ResultContent:BaseDataType[]"
        node = await self._define_structure(ua.NodeId(3008, result_index), "ResultDataType", fields)
        definition = await node.read_data_type_definition()
        definition.StructureType = ua.StructureType.StructureWithSubtypedValues
        definition.Fields[0].IsOptional = True  # in this kind of structure it means AllowSubTypes
        await node.write_data_type_definition(definition)
        await load_result_types(self.server, result_index)

    async def _define_structure(self, node_id, name, field_list):
        fields = []
        for field_name, declaration in (field.split(":") for field in field_list.split()):
            type_name = declaration.rstrip("[]?")
            type_id = self.type_ids.get(type_name) or getattr(ua.NodeIds, type_name)
            fields.append(new_struct_field(field_name, type_id, "[]" in declaration, "?" in declaration))
        self.type_ids[name] = node_id
        return (await new_struct_with_id(self.server, node_id, ua.QualifiedName(name, node_id.NamespaceIndex), fields))[
            0
        ]

    async def _define_events(self, result_index, joining_index):
        self._generators = {}
        parent = self.server.nodes.base_event_type
        for number, name in [(1007, "ResultReady"), (1035, "RequestedResult")]:
            parent = await parent.add_object_type_with_id(
                ua.NodeId(number, joining_index), ua.QualifiedName(name, joining_index)
            )
            if number == 1007:
                await parent.add_property(
                    result_index, "Result", ua.ExtensionObject(), ua.VariantType.ExtensionObject, ua.NodeIds.Structure
                )
            self._generators[name] = await self.server.get_event_generator(parent.nodeid)

    async def _record_outputs(self, *_):
        self.outputs = {name: await node.read_value() for name, node in self.variables.items()}
        self.history.append((self.outputs["Id"], self.outputs["Verdict"]))

    async def start(self):
        await self.server.start()
        self.port = self.server.bserver.port
        self.url = f"opc.tcp://127.0.0.1:{self.port}"

    async def publish_result(self, result, event_type="ResultReady"):
        generator = self._generators[event_type]
        generator.event.Result = result
        await generator.trigger()

    def create_structure(self, type_name, **fields):
        return self.get_class(type_name)(**fields)

    def get_class(self, type_name):
        return ua.extension_objects_by_datatype[self.type_ids[type_name]]

    def create_value(self, name, value, unit="mm"):
        return self.create_structure(
            "ResultValueDataType", MeasuredValue=value, Name=name, EngineeringUnits=create_unit(unit)
        )

    def create_channel(self, values, quantity, unit, name=None):
        fields = {"PhysicalQuantity": quantity, "EngineeringUnits": create_unit(unit), "Name": name}
        return self.create_structure("TraceContentDataType", Values=list(map(float, values)), **fields)

    def create_step(self, *channels, **fields):
        fields = {"NumberOfTracePoints": len(channels[0].Values), "StepTraceContent": list(channels)} | fields
        return self.create_structure("StepTraceDataType", **fields)

    def create_result(self, values, steps, **metadata):
        trace = self.create_structure("JoiningTraceDataType", StepTraces=steps) if steps else None
        content = self.create_structure("JoiningResultDataType", OverallResultValues=values, Trace=trace)
        return self.create_structure(
            "ResultDataType",
            ResultMetaData=self.create_structure("JoiningResultMetaDataType", **metadata),
            ResultContent=[ua.Variant(content, ua.VariantType.ExtensionObject)],
        )

    def convert_joint(self, joint, number, **metadata):
        """Return the result of `joint`, a `SetJoint` with its curve in kN."""
        values = [
            self.create_value(name, getattr(joint, name)) for name in ("stack_mm", "rivet_length_mm", "head_height_mm")
        ]
        strokes_mm = [index * joint.stroke_step_mm for index in range(len(joint.force_curve))]
        channels = self.create_channel(strokes_mm, DISTANCE, "mm"), self.create_channel(joint.force_curve, FORCE, "kN")
        metadata = {"ResultId": f"R{number}", "SequenceNumber": number, "ExternalRecipeId": joint.joint} | metadata
        return self.create_result(values, [self.create_step(*channels)], **metadata)


def create_unit(symbol):
    if symbol is None:
        return None
    return ua.EUInformation(UnitId=int.from_bytes(UNIT_CODES.get(symbol, b"")), DisplayName=ua.LocalizedText(symbol))


class Network:
    """A TCP proxy on loopback, whose connections a test can cut or stall."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.is_up = True
        self._writers = []

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._forward_connection, "127.0.0.1", 0)
        self.url = f"opc.tcp://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut_connections()

    def cut_connections(self):
        while self._writers:
            self._writers.pop().close()

    async def _forward_connection(self, reader, writer):
        if not self.is_up:
            writer.close()
            return
        target_reader, target_writer = await asyncio.open_connection("127.0.0.1", self.target_port)
        self._writers += [writer, target_writer]
        await asyncio.gather(self._copy_stream(reader, target_writer), self._copy_stream(target_reader, writer))

    async def _copy_stream(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if self.is_up:
                    writer.write(data)
        writer.close()
