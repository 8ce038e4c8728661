"""A step's records as Kafka records, each with its own key, headers and partition."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw

from rowlift.generate.payloads import (
    body_of,
    bytes_of,
    elements,
    members,
    text_of,
    without_null_members,
)
from rowlift.io.connectors.kafka import Config, KafkaWriter
from rowlift.io.connectors.kafka_client import ANY_PARTITION, plain_record
from rowlift.io.formats.kafka_parts import Header
from rowlift.model.delivery import Refusal, Site
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Message
from rowlift.model.types import Type


class KafkaRecords(KafkaWriter):
    def __init__(self, config: Config, site: Site, types: Mapping[str, Type]) -> None:
        super().__init__(config, site)
        self._types = types

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        return super().send(without_null_members(messages))

    def record_of(self, message: Message) -> tuple[Any, bytes | None, list[Any], int, int]:
        parts, types = members(message.payload), self._types
        key = bytes_of(parts.pop("key", None), types.get("key"))
        headers = _headers(parts.pop("headers"), types.get("headers")) if "headers" in parts else []
        partition = ANY_PARTITION
        if "partition" in parts:
            written = text_of(parts.pop("partition"))
            if not (written.isascii() and written.isdecimal() and len(written) < 10):
                raise Invalid.because("partition", "the partition is no whole number from 0")
            partition = int(written)
        return plain_record(key, body_of(parts, types), headers, partition)

    def _refusal(self, position: int, error: Any) -> Refusal:
        if error.name() == "_UNKNOWN_PARTITION":
            return Refusal(
                position, Problem("partition", "refused", "the topic has no such partition")
            )
        return super()._refusal(position, error)


def _headers(value: Raw, type: Type | None) -> list[Header]:
    """Headers are a struct, a map, or Spark's array of `key` and `value`."""
    types = dict(type.innermost.fields) if type else {}
    try:
        if not bytes(value).startswith(b"["):
            item = type and type.item
            return [(key, bytes_of(it, types.get(key, item))) for key, it in members(value).items()]
        pairs = map(members, elements(value))
        return [(text_of(it["key"]), bytes_of(it.get("value"), types.get("value"))) for it in pairs]
    except (KeyError, ValueError):
        cause = 'the headers are no struct, map, or array of "key" and "value"'
        raise Invalid.because("headers", cause) from None
