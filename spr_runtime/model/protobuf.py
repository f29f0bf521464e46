"""The protobuf wire format, as far as `graph_rewriting` needs it. The runtime does not depend on the `onnx` package."""

from collections.abc import Iterator
from typing import NamedTuple

VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}  # in bytes, by wire type

Buffer = bytes | memoryview


class Field(NamedTuple):
    number: int
    payload: Buffer
    encoding: Buffer
    """The tag, the length and the payload."""


def read_fields(message: Buffer) -> Iterator[Field]:
    """Yield the top-level fields of `message`. Raise `ValueError` if it is not protobuf."""
    end = 0
    while end < len(message):
        start = end
        tag, payload_start = _read_varint(message, start)
        wire_type = tag & 7
        if wire_type == LENGTH_DELIMITED:
            length, payload_start = _read_varint(message, payload_start)
            end = payload_start + length
        elif wire_type == VARINT:
            end = _read_varint(message, payload_start)[1]
        elif wire_type in FIXED_SIZES:
            end = payload_start + FIXED_SIZES[wire_type]
        else:
            raise ValueError(f"invalid protobuf wire type {wire_type} at offset {start}")
        if end > len(message):
            raise ValueError(f"truncated protobuf field at offset {start}")
        yield Field(tag >> 3, message[payload_start:end], message[start:end])


def read_payloads(message: Buffer) -> dict[int, list[bytes]]:
    """Return the payloads of a small message by field number."""
    payloads: dict[int, list[bytes]] = {}
    for number, payload, _ in read_fields(message):
        payloads.setdefault(number, []).append(bytes(payload))
    return payloads


def encode_field(number: int, value: int | bytes) -> bytes:
    """Encode a non-negative integer, a string or a nested message."""
    if isinstance(value, int):
        return encode_varint(number << 3 | VARINT) + encode_varint(value)
    return encode_header(number, len(value)) + value


def encode_header(number: int, length: int) -> bytes:
    """Encode what precedes a string or a nested message of `length` bytes."""
    return encode_varint(number << 3 | LENGTH_DELIMITED) + encode_varint(length)


def encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def _read_varint(message: Buffer, offset: int) -> tuple[int, int]:
    """Return the integer at `offset`, and the offset after it."""
    value = shift = 0
    while offset < len(message) and shift < 64:
        byte = message[offset]
        offset += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, offset
        shift += 7
    raise ValueError(f"invalid protobuf varint before offset {offset}")
