"""Edits of a serialized ONNX graph that make it faster and leave its values unchanged.

onnxruntime computes every output of a graph, requested or not, and its CPU kernel for DepthToSpace copies one element
at a time. Together these take a fifth of the network's time. The files keep both for callers in other languages.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Float32s
from spr_runtime.model.protobuf import Buffer, encode_field, encode_header, encode_varint, read_fields, read_payloads

# Field numbers and enum values in onnx.proto.
MODEL_GRAPH = 7
GRAPH_NODE, GRAPH_OUTPUT, GRAPH_VALUE_INFO = 1, 12, 13
NODE_INPUT, NODE_OUTPUT, NODE_OP_TYPE, NODE_ATTRIBUTE = 1, 2, 4, 5
ATTRIBUTE_NAME, ATTRIBUTE_INT, ATTRIBUTE_STRING, ATTRIBUTE_INTS, ATTRIBUTE_TYPE = 1, 3, 4, 8, 20
ATTRIBUTE_TYPE_INTS = 7
VALUE_INFO_NAME = 1

PATCH_SIZE = 4  # pixels each way; one row of a patch is 16 bytes
CHANNELS_LAST = (0, 2, 3, 1)


class RewrittenGraph(NamedTuple):
    content: bytes
    folded_outputs: frozenset[str]
    """The outputs that still need `unfold_patches`."""


def rewrite_graph(model: bytes, output_names: Collection[str], defer_pixel_shuffle: bool) -> RewrittenGraph:
    """Return `model` with only the outputs in `output_names` and the nodes that they depend on.

    With `defer_pixel_shuffle`, a DepthToSpace node that produces an output is replaced by a transposition to channels
    last. The graph must have no subgraphs, which export never writes. Raises `ValueError` if `model` is not protobuf.
    """
    blocks: list[Buffer] = []
    folded_outputs: set[str] = set()
    for field in read_fields(memoryview(model)):
        if field.number == MODEL_GRAPH:
            graph_blocks, folded_outputs = _rewrite_fields(field.payload, output_names, defer_pixel_shuffle)
            blocks += [encode_header(MODEL_GRAPH, sum(map(len, graph_blocks))), *graph_blocks]
        else:
            blocks.append(field.encoding)
    return RewrittenGraph(b"".join(blocks), frozenset(folded_outputs))


def unfold_patches(folded: Float32s) -> Float32s:
    """Rearrange (batch, rows, columns, channels x 16) to (batch, channels, 4 x rows, 4 x columns)."""
    batch, rows, columns, _ = folded.shape
    # As one complex128, the four pixels of a patch's row are copied at once.
    patch_rows = folded.view(np.complex128).reshape(batch, rows, columns, -1, PATCH_SIZE)
    maps = np.ascontiguousarray(patch_rows.transpose(0, 3, 1, 4, 2)).view(np.float32)
    return maps.reshape(batch, -1, PATCH_SIZE * rows, PATCH_SIZE * columns)


def _rewrite_fields(
    graph: Buffer, output_names: Collection[str], defer_pixel_shuffle: bool
) -> tuple[list[Buffer], set[str]]:
    """Return the encoded fields of the new graph, and the names of its folded outputs."""
    outputs = {name.encode() for name in output_names}
    consumed: set[bytes] = set()
    folded: set[bytes] = set()
    declarations: dict[bytes, Buffer] = {}
    blocks: list[Buffer] = []
    for field in reversed(list(read_fields(graph))):  # ONNX stores the nodes in topological order
        if field.number == GRAPH_OUTPUT:
            declarations[read_payloads(field.payload)[VALUE_INFO_NAME][0]] = field.encoding
        elif field.number == GRAPH_NODE:
            node = read_payloads(field.payload)
            inputs, produced = node.get(NODE_INPUT, []), node.get(NODE_OUTPUT, [])
            is_consumed = not consumed.isdisjoint(produced)
            if not is_consumed and outputs.isdisjoint(produced):
                continue
            consumed.update(inputs)
            if defer_pixel_shuffle and not is_consumed and _is_pixel_shuffle(node):
                folded.update(produced)
                blocks.append(_encode_transposition(inputs[0], produced[0]))
            else:
                blocks.append(field.encoding)
        elif field.number != GRAPH_VALUE_INFO:  # onnxruntime infers these shapes again
            blocks.append(field.encoding)
    blocks.reverse()
    for name, declaration in declarations.items():
        if name in folded:  # its declared shape no longer applies
            blocks.append(encode_field(GRAPH_OUTPUT, encode_field(VALUE_INFO_NAME, name)))
        elif name in outputs:
            blocks.append(declaration)
    return blocks, {name.decode() for name in folded}


def _is_pixel_shuffle(node: dict[int, list[bytes]]) -> bool:
    if node.get(NODE_OP_TYPE) != [b"DepthToSpace"]:
        return False
    attributes = map(read_payloads, node.get(NODE_ATTRIBUTE, []))
    values = {each[ATTRIBUTE_NAME][0]: each.get(ATTRIBUTE_INT) or each.get(ATTRIBUTE_STRING) for each in attributes}
    return values == {b"blocksize": [encode_varint(PATCH_SIZE)], b"mode": [b"CRD"]}


def _encode_transposition(input_name: bytes, output_name: bytes) -> bytes:
    permutation = encode_field(ATTRIBUTE_NAME, b"perm") + encode_field(ATTRIBUTE_TYPE, ATTRIBUTE_TYPE_INTS)
    permutation += b"".join(encode_field(ATTRIBUTE_INTS, axis) for axis in CHANNELS_LAST)
    fields = {NODE_INPUT: input_name, NODE_OUTPUT: output_name, NODE_OP_TYPE: b"Transpose", NODE_ATTRIBUTE: permutation}
    return encode_field(GRAPH_NODE, b"".join(encode_field(number, value) for number, value in fields.items()))
