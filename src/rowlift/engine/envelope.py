"""DataCater's record for a message, with the key, the offset and the partition that Kafka gave."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rowlift.io.formats.json.codec import dumps, load_record
from rowlift.io.formats.kafka_parts import parts_of, with_key
from rowlift.model.errors import Invalid
from rowlift.model.functions import OnMessage, Role
from rowlift.model.messages import Message, partition_and_offset
from rowlift.model.types import Row


def on_message(call: Callable[[dict[str, Any]], Any], role: Role) -> OnMessage:
    def test(row: Row, messages: dict[int, Message], number: int) -> Any:
        message, metadata = messages[number], {}
        if message.position:
            partition, offset = partition_and_offset(message.position)
            metadata = {"offset": offset, "partition": partition}
        return call({"key": _key_of(message), "value": row, "metadata": metadata})

    def transform(row: Row, messages: dict[int, Message], number: int) -> Any:
        if (record := test(row, messages, number)) is None:
            return None
        value, message = record["value"], messages[number]
        # A key that is left alone keeps its spelling, and so its partition.
        if "key" in record and (key := _encoded(record["key"])) != _encoded(_key_of(message)):
            messages[number] = with_key(message, key)
        return value

    return transform if role == "record" else test


def _key_of(message: Message) -> Any:
    """The message's key: a dict for a JSON object, else text, or bytes if it is not UTF-8."""
    if not (message.position or message.kafka) or (key := parts_of(message).key) is None:
        return None
    if key.startswith(b"{"):
        with suppress(Invalid):
            return load_record(key)
    with suppress(UnicodeDecodeError):
        return key.decode()
    return key


def _encoded(key: Any) -> bytes | None:
    if key is None or isinstance(key, bytes):
        return key
    return key.encode() if isinstance(key, str) else dumps(key)
