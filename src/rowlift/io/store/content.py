"""What every store asks of a message. Each check raises Invalid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import json

from rowlift.io.formats.json.codec import FAILURES, NESTING, builtin, colons_in, deeper_than, loads
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid
from rowlift.model.messages import JSON, Message

EARLIEST, LATEST = -(2**63), 2**63 - 1
"""The range of SQLite's integers, which as nanoseconds reaches from 1677 to 2262."""
_BYTES_DECODED_TOGETHER = 256 * 1024


def take_each(
    messages: Sequence[Message], take: Callable[[Message], None], start: int = 0
) -> list[Refusal]:
    refusals = []
    for position, message in enumerate(messages, start):
        try:
            _check(message)
            take(message)
        except Invalid as invalid:
            refusals.append(Refusal(position, invalid.problems[0]))
    return refusals


def sound_text(messages: Sequence[Message]) -> bytes | None:
    """The joined payloads, if one quick check proves that all are valid. Otherwise None."""
    payloads = [it.payload for it in messages]
    if sum(map(len, payloads)) > _BYTES_DECODED_TOGETHER:
        return None
    try:
        for message in messages:
            _check(message)
        values = list(map(json.decode, payloads))
        colons = json.encode(values).count(b":")
    except FAILURES:
        return None
    text = b"".join(payloads)
    # The decoder drops a colon with each key that is repeated.
    return text if colons == colons_in(text) and not deeper_than(values, NESTING) else None


def _check(message: Message) -> None:
    if message.content_type != JSON:
        raise Invalid.because(
            "content_type",
            f"this store takes {JSON}, and the message is {message.content_type};"
            " convert it first, as cbor-to-json does",
        )
    if not EARLIEST <= message.time <= LATEST:
        cause = "the message's time is outside the years 1678 to 2261, which the store can hold"
        raise Invalid.because("time_range", cause)
    if message.device and not message.device.isascii():
        builtin(message.device)  # SQLite cannot take half of a surrogate pair.


def fields_of(message: Message, needed: str) -> dict[str, Any]:
    if not isinstance(fields := loads(message.payload), dict):
        raise Invalid.because("not_a_record", f"the payload must be a JSON object with {needed}")
    return fields


def device_of(message: Message) -> str:
    if not message.device:
        cause = "this store keeps one entry for each device, and the message comes from none"
        raise Invalid.because("device", cause)
    return message.device
