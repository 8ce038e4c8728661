"""Recorded messages, one a line: a JSON object with the payload and what is known of it."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import msgspec
from msgspec import Raw, Struct

from rowlift.io.files.input_file import InputFile, Piece
from rowlift.io.formats.json.codec import FAILURES, loads
from rowlift.io.formats.json.structure import SPACE
from rowlift.io.formats.messages import DecodedMessages, original_of, payload_of, syntax_of
from rowlift.io.formats.moments import parse_nanos
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Chunk, Original, Sample, Wanted
from rowlift.model.messages import BINARY, CBOR, JSON, Clock, Message, derived_id, media_type

LINE = "message line"
"""The `format` in the context of a reject whose line is no message."""

_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d(:?\d\d)?)"


class _Line(Struct, forbid_unknown_fields=True, gc=False):
    data: Raw = Raw()
    data_base64: bytes | None = None
    content_type: str | None = None
    device: str | None = None
    path: str = "/"
    time: str | None = None
    id: str | None = None


_LINE = msgspec.json.Decoder(_Line)


class Arrival(Struct, frozen=True):
    """The time and id for lines that leave them out, which are the same on every reading."""

    time: int
    seed: str

    @classmethod
    def now(cls, clock: Clock, file: InputFile, piece: Piece) -> Arrival:
        first = clock.take_for_chunk(piece.size, file.limits.chunk_bytes, stream=file.stream)
        return cls(first, os.urandom(16).hex())

    def message(self, text: bytes, number: int, nesting: int) -> Message:
        """Parse one line as a message. Raises Invalid."""
        try:
            line = _LINE.decode(text)
        except FAILURES as error:
            keys = ", ".join(_Line.__struct_fields__)
            raise _malformed(f"{error}; a message is a JSON object of {keys}") from None
        if bool(line.data) == (line.data_base64 is not None):
            raise _malformed('give the payload as either "data" or "data_base64"')
        if not line.path.startswith("/"):
            raise _malformed('"path" must start with a slash')
        kind = media_type(line.content_type or (JSON if line.data else BINARY))
        return Message(
            _payload(line.data, kind, nesting) if line.data_base64 is None else line.data_base64,
            kind,
            line.device,
            line.path,
            self.time + number if line.time is None else _nanoseconds(line.time),
            line.id or derived_id(self.seed, str(number)),
        )


def _malformed(cause: str) -> Invalid:
    return Invalid.because("malformed", f"not a message: {cause}")


def _payload(data: Raw, content_type: str, nesting: int) -> bytes:
    if (syntax := syntax_of(content_type)) == JSON:
        return bytes(data)
    value = loads(bytes(data), nesting)
    if syntax == CBOR:
        return payload_of(value, CBOR, nesting)
    if not isinstance(value, str):
        raise _malformed(f'for {content_type}, "data" must be text; or use "data_base64"')
    return value.encode()


def _nanoseconds(text: str) -> int:
    if re.fullmatch(_TIME, text, re.ASCII | re.IGNORECASE):
        with suppress(ValueError, OverflowError):
            if abs(nanoseconds := parse_nanos("datetime", text.upper())) < 2**63:
                return nanoseconds
    raise _malformed('"time" must be like 2024-03-01T08:00:00Z, in the years 1678 to 2261')


def as_data(message: Message) -> dict[str, Any]:
    """The content type and the payload, as a line would give them. Bytes are the last resort."""
    kind, payload = message.content_type, message.payload
    with suppress(Invalid, UnicodeDecodeError):
        if syntax_of(kind) == JSON:
            return {"content_type": kind, "data": loads(payload)}
        if kind.startswith("text/"):
            return {"content_type": kind, "data": payload.decode()}
    return {"content_type": kind, "data_base64": b64encode(payload).decode()}


class MessageLinesChunk(Struct, frozen=True):
    piece: Piece
    nesting: int
    arrival: Arrival

    @property
    def size(self) -> int:
        return self.piece.size

    def decode(self, columnar: bool) -> DecodedMessages:
        found: list[tuple[Message, int]] = []
        unreadable: list[tuple[Original, Problem]] = []
        lines = [line.strip(SPACE) for line in BytesIO(self.piece.read())]
        for number, text in enumerate(lines):
            try:
                if text:
                    found.append((self.arrival.message(text, number, self.nesting), number))
            except Invalid as invalid:
                original = Original(number, raw=text, context={"format": LINE})
                unreadable.append((original, invalid.problems[0]))
        return DecodedMessages(
            [message for message, _ in found],
            len(lines),
            lambda origin: original_of(*found[origin]),
            unreadable,
            lines.count(b""),
        )


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    file.as_text()
    yield Sample(file.name, size=file.size, stream=True, messages=True)
    longest, clock = file.limits.record_bytes + 1, Clock()
    for piece in file.pieces(lambda data, at_limit: data.rfind(b"\n", 0, longest) + 1):
        yield MessageLinesChunk(piece, file.limits.nesting, Arrival.now(clock, file, piece))
