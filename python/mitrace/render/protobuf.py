"""Writing protobuf. Our formats need three wire types, which is too little to depend on it for."""

from __future__ import annotations

import struct
from collections.abc import Iterable

VARINT, FIXED_64, LENGTH_DELIMITED = 0, 1, 2


def message(numbers: dict[str, int], **fields: Iterable[int | float | bytes]) -> bytes:
    """Every field is given as a list, since the wire makes no difference between one and many."""
    return b"".join(_field(numbers[name], it) for name, values in fields.items() for it in values)


def _field(number: int, value: int | float | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | VARINT) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | FIXED_64) + struct.pack("<d", value)
    return _varint(number << 3 | LENGTH_DELIMITED) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    value %= 1 << 64
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(encoded) + bytes([value])
