"""Messages as a chunk, their payloads as records, and what a reject keeps of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pickle import PickleBuffer
from typing import Any

import msgspec
from msgspec import Struct

from rowlift.io.formats.json.codec import dumps, load_record
from rowlift.io.formats.kafka_parts import UNDECODED
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Original, Replay
from rowlift.model.messages import CBOR, JSON, Encoded, Message
from rowlift.model.progress import Progress
from rowlift.model.types import Row

MESSAGE = "message"
"""The `format` in the context of a message's reject."""

_DECODERS: dict[bool, msgspec.msgpack.Decoder[Sequence[Message]]] = {
    False: msgspec.msgpack.Decoder(list[Message]),
    True: msgspec.msgpack.Decoder(list[Encoded]),
}


class Messages(list[Message]):
    """A list of messages that pickles in a fraction of the time of pickling each one."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            encoded = bool(self) and isinstance(self[0], Encoded)
            return _unpacked, (PickleBuffer(msgspec.msgpack.encode(self)), encoded)
        # MessagePack holds neither a time past 64 bits nor half of a surrogate pair.
        except (OverflowError, UnicodeEncodeError):
            return list, (list(self),)


def _unpacked(data: bytes, encoded: bool) -> Sequence[Message]:
    return _DECODERS[encoded].decode(data)


class DecodedMessages(Struct, frozen=True):
    """A `Decoded` whose records are messages."""

    records: list[Any]
    line_count: int
    rebuild: Callable[[int], Original]
    unreadable: Sequence[tuple[Original, Problem]] = ()
    skipped: int = 0
    replays: Mapping[int, Replay] = {}

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return list(map(self.rebuild, origins))


class MessageChunk(Struct, frozen=True):
    messages: list[Message]
    replays: dict[int, Replay] = {}
    progress: Progress | None = None

    @property
    def size(self) -> int:
        return sum([len(message.payload) for message in self.messages])

    def decode(self, columnar: bool) -> DecodedMessages:
        messages = self.messages
        return DecodedMessages(
            list(messages),
            len(messages),
            lambda origin: original_of(messages[origin], origin),
            replays=self.replays,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return MessageChunk, (Messages(self.messages), self.replays, self.progress)


@lru_cache(maxsize=256)
def syntax_of(content_type: str) -> str | None:
    """JSON or CBOR, also for a type such as `application/senml+json`. None for any other."""
    if content_type == JSON or content_type.endswith("+json"):
        return JSON
    return CBOR if content_type == CBOR or content_type.endswith("+cbor") else None


class _WholePayload(Invalid):
    """A problem with the whole payload, which is never attributed to the step's field."""

    def under(self, parent: str | None) -> list[Problem]:
        return list(self.problems)


def record_of(message: Message, nesting: int, load: Callable[[bytes], Row] | None = None) -> Row:
    """Decode a payload as a record. Raises Invalid unless it is a JSON object or a CBOR map.

    `load` decodes JSON, if that is to be done only in part.
    """
    syntax = syntax_of(message.content_type)
    try:
        if syntax == JSON:
            return load(message.payload) if load else load_record(message.payload, nesting)
        if syntax == CBOR:
            from rowlift.io.formats.cbor import reread

            return reread(message.payload, nesting)
    except Invalid as invalid:
        raise _WholePayload(*invalid.problems) from None
    raise _WholePayload.because(
        "content_type",
        f"this needs a record, in JSON or CBOR, and the payload is {message.content_type};"
        " convert it first, as struct-to-json and embed-in-json do",
    )


def payload_of(row: Row, content_type: str, nesting: int) -> bytes:
    """The record in the syntax that it came in. Raises Invalid."""
    if syntax_of(content_type) == JSON:
        return dumps(row, nesting)
    from rowlift.io.formats.cbor import encode_item

    return encode_item(row, nesting)


def original_of(message: Message, line: int, source: str | None = None) -> Original:
    """A message as an `Original`. It has a `record` only if a JSON line keeps its exact bytes."""
    payload = message.payload
    context = {"format": MESSAGE} | msgspec.structs.asdict(message)
    del context["payload"], context["via"], context["replayed"]
    for key in "position", "after", "value_types":
        if not context[key]:
            del context[key]
    if kafka := context.pop("kafka"):
        context["kafka"] = msgspec.to_builtins(kafka)
    bare = payload[:1] + payload[-1:] == b"{}" and 10 not in payload and 13 not in payload
    if bare and syntax_of(message.content_type) == JSON:
        with suppress(Invalid):
            load_record(payload)
            return Original(line, payload, None, context, source)
    return Original(line, None, payload, context, source)


def restored(original: Original) -> Message:
    """The message of a reject. Raises ValueError if its context is damaged."""
    payload = original.record or original.raw or b""
    fields = {**(original.context or {}), "payload": payload}
    if original.record and fields.get("content_type") == UNDECODED:
        # The user has given the record that the bytes stood for.
        fields["content_type"] = JSON
    return msgspec.convert(fields, Message).as_replay()
