"""The parts of a generated record, as the text or the bytes that a message carries."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from rowlift.generate.json_lines import without_nulls
from rowlift.model.messages import Message
from rowlift.model.types import Type

Parts = dict[str, Raw]
"""Values stay as their JSON, so that numbers keep every digit."""
members = json.Decoder(Parts).decode
elements = json.Decoder(list[Raw]).decode


def without_null_members(messages: Sequence[Message]) -> list[Message]:
    lines = without_nulls(b"\n".join(it.payload for it in messages)).split(b"\n")
    return [replace(it, payload=line) for it, line in zip(messages, lines, strict=True)]


def text_of(value: Raw) -> str:
    data = bytes(value)
    return str(json.decode(data)) if data.startswith(b'"') else data.decode()


def bytes_of(value: Raw | None, type: Type | None) -> bytes | None:
    if value is None:
        return None
    return b64decode(text_of(value)) if type and type.kind == "bytes" else text_of(value).encode()


def body_of(parts: Parts, types: Mapping[str, Type]) -> bytes | None:
    """The field `value`, or else `body`, or else all the parts that are left, as JSON."""
    for name in "value", "body":
        if name in types or name in parts:
            return bytes_of(parts.get(name), types.get(name))
    rest: Any = parts
    return json.encode(rest) if parts else None
