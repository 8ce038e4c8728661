"""Thrift's compact form, in which Parquet has its footer. Only for bytes that pyarrow accepts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_LONG_LIST = 15
_FIXED_BYTES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}

Fields = dict[int, list[Any]]
"""A struct: by number, each field's type and value. A list's value is a type and the items."""


def decode(data: bytes) -> Fields:
    fields: Fields = _read(iter(data), STRUCT)
    return fields


def _read(data: Iterator[int], kind: int) -> Any:
    if kind == STRUCT:
        fields, number = {}, 0
        while head := next(data):
            step, kind = divmod(head, 16)
            number = number + step if step else _read(data, I16)
            fields[number] = [kind, None if kind <= FALSE else _read(data, kind)]
        return fields
    if kind in _FIXED_BYTES:
        return bytes(islice(data, _FIXED_BYTES[kind]))
    if kind == BINARY:
        return bytes(islice(data, _read_size(data)))
    if kind == LIST:
        size, kind = divmod(next(data), 16)
        size = _read_size(data) if size == _LONG_LIST else size
        return kind, [_read(data, kind) for _ in range(size)]
    assert kind in (I16, I32, I64), "Parquet has no sets or maps"
    folded = _read_size(data)
    return (folded >> 1) ^ -(folded & 1)


def _read_size(data: Iterator[int]) -> int:
    size = 0
    for shift in count(0, 7):
        size |= ((code := next(data)) & 0x7F) << shift
        if code < 0x80:
            break
    return size


def encode(value: Any, kind: int = STRUCT) -> bytes:
    """Encode a Thrift value. A struct may be given as bytes that are encoded already."""
    if kind == BINARY:
        return _size(len(value)) + bytes(value)
    if isinstance(value, bytes):
        return value
    if kind == STRUCT:
        parts, last = [], 0
        for number, (kind, item) in sorted(value.items()):
            near = number - last < 16
            parts.append(bytes([(number - last) * near << 4 | kind]))
            parts += [] if near else [encode(number, I16)]
            parts += [] if item is None else [encode(item, kind)]
            last = number
        return b"".join([*parts, b"\0"])
    if kind == LIST:
        kind, items = value
        head = bytes([min(len(items), _LONG_LIST) << 4 | kind])
        size = _size(len(items)) if len(items) >= _LONG_LIST else b""
        return b"".join([head, size, *(encode(item, kind) for item in items)])
    return _size((value << 1) ^ (value >> 63))


def _size(number: int) -> bytes:
    codes = bytearray()
    while number >= 0x80:
        codes.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*codes, number])
