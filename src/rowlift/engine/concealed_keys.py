"""Keeps a value that a step conceals from going on in a Kafka record's key or headers.

A key decides order and compaction, so by default it is not changed. The message is marked instead,
and is rejected wherever its key or device would be sent, unless a function sets another key first.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from rowlift.io.formats.kafka_parts import device_of, parts_of
from rowlift.model.errors import Invalid
from rowlift.model.messages import Message

_SHORTEST_PART = 5
"""A shorter value counts only as a whole key, or as a value in a JSON key, not as part of one."""
_JSON_VALUE = rb'[:\[,]\s*"?([^"\s,\]}]+)"?\s*(?=[,\]}])'


def settled(name: str, way: str, message: Message, old: Any, new: Any) -> Message:
    """The message after the field `name` went from `old` to `new`, by the source's `way`."""
    if not (values := set(_texts(old)).difference(_texts(new))):
        return message
    parts = parts_of(message)
    device = message.device and message.device.encode(errors="backslashreplace")
    in_key = _holds(parts.key, values) or _holds(device or None, values)
    in_headers = [it for it in parts.headers if it[0] != "content-type" and _holds(it[1], values)]
    if not (in_key or in_headers):
        return message
    if way not in ("replace", "drop"):
        key, header = name if in_key else parts.in_key, name if in_headers else parts.in_header
        return replace(message, kafka=replace(parts, in_key=key, in_header=header).packed())
    stand_in = str(new).encode() if way == "replace" and type(new) in (str, int) else None
    headers = [(it[0], stand_in) if it in in_headers else it for it in parts.headers]
    kept = [now for now, then in zip(headers, parts.headers, strict=True) if now[1] or now == then]
    key_now = stand_in if _holds(parts.key, values) else parts.key
    if _holds(device or None, values):
        message = replace(message, device=device_of(stand_in))
    return replace(message, kafka=replace(parts, key=key_now, headers=kept).packed())


def unmarked(message: Message) -> Message:
    """Raises Invalid if the message's key or a header still holds a concealed value."""
    if message.kafka and (name := (parts := parts_of(message)).in_key or parts.in_header):
        cause = f'{"the key" if parts.in_key else "a header"} still holds the value of "{name}"'
        fix = "set the source's concealed_key to replace, drop or keep"
        raise Invalid.because("concealed_key", f"{cause}, which a step conceals; {fix}")
    return message


def _texts(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value not in (None, "", b"") and not isinstance(value, bool):
        data = value if isinstance(value, bytes) else str(value).encode(errors="backslashreplace")
        yield data.lower()


def _holds(data: bytes | None, values: set[bytes]) -> bool:
    if not data:
        return False
    data = data.lower()
    inner = re.findall(_JSON_VALUE, data) if data[:1] in b"{[" else []
    whole = not values.isdisjoint([data.strip(b'"'), *inner])
    return whole or any(it in data for it in values if len(it) >= _SHORTEST_PART)
