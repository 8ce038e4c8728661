"""Reads a file of rejects as the records they were, for `--from rejects`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import count, groupby, zip_longest
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.files.input_file import HeldBytes, InputFile
from rowlift.io.formats.declaration import Format
from rowlift.io.formats.json.codec import FAILURES, dumps, load_record
from rowlift.io.formats.json.decoded import RowChunk, Rows
from rowlift.io.formats.json.records import current_decoder
from rowlift.io.formats.json.structure import SPACE
from rowlift.io.formats.message_lines import LINE, Arrival
from rowlift.io.formats.messages import MESSAGE, DecodedMessages, original_of, restored
from rowlift.io.formats.provenance import fill
from rowlift.io.formats.registry import FORMATS
from rowlift.io.formats.text_table import has_bad_bytes, to_bytes, to_text
from rowlift.io.rejects.entries import FORMAT, EntryBody, shown
from rowlift.io.rejects.typed import AFTER, restore_types
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Chunk, Original, Replay, Sample, Wanted
from rowlift.model.identities import Identity, given_name, unknown_siblings
from rowlift.model.messages import Clock, Message
from rowlift.model.specs import ReadOptions
from rowlift.model.types import Row, Type

Mark = tuple[bytes, frozenset[int]]
"""The `key` and `delivered` of a `Replay`."""


class _Versioned(Struct):
    format: int


class RejectEntry(EntryBody, kw_only=True, gc=False):
    """One whole line of a rejects file."""

    format: int
    source: str
    line: int
    run: str = ""

    @property
    def kind(self) -> str:
        return str((self.context or {}).get("format", "json"))

    @property
    def read_as(self) -> Format:
        """The format that the first run read the record in. An unknown one is treated as JSON."""
        return FORMATS.get(self.kind, FORMATS["json"])

    def replay(self, mark: Mark | None, by_position: bool) -> Replay | None:
        """What is left to deliver, or None if nothing was delivered and no log tracks it."""
        if not (self.child or self.destinations is not None or mark or self.counted):
            return None
        owed = None if self.destinations is None else frozenset(self.destinations)
        among, siblings = self.among, self.siblings
        if by_position:
            among, siblings = tuple(it for it in among if it.type), ()
        elif not self.run:
            # Release 0.2.0 kept only positions, which an edit since then may have moved.
            numbered = [name for name in self.destinations or () if not given_name(name)]
            among = among or tuple(Identity(name, "") for name in numbered)
            siblings = siblings or unknown_siblings(self.child)
        key, delivered = mark or (b"", frozenset())
        return Replay(owed, self.child, among, siblings, key, delivered, self.counted)

    def original(self) -> Original:
        if self.record:
            return Original(self.line, bytes(self.record), None, self.context, self.source)
        unedited = self.raw_base64 is not None and self.raw in (None, shown(self.raw_base64))
        raw = self.raw_base64 if unedited else (self.raw or "").encode()
        return Original(self.line, None, raw, self.context, self.source)


_ENTRY = msgspec.json.Decoder(RejectEntry)
_UNTYPED = {"format", "encoding", "partition"}
"""A record with no other context is plain JSON, so its unread values can keep their bytes."""


class ReplayChunk(RowChunk, frozen=True):
    """A chunk of rejects. It holds its bytes, as the run may move the file aside for its own."""

    options: ReadOptions
    wanted: Wanted
    marks: Sequence[Mark] = ()

    def decode(self, columnar: bool) -> Rows:
        rows: list[Row] = []
        kept: list[Original] = []
        unreadable: list[tuple[Original, Problem]] = []
        replays: dict[int, Replay] = {}
        nulls: dict[int, list[str]] = {}
        entries = entries_of(self)
        for entry, mark in zip_longest(entries, self.marks):
            original = entry.original()
            try:
                row = _row(original, entry.read_as, self.nesting, self.options, self.wanted)
            except Invalid as invalid:
                unreadable.append((original, invalid.problems[0]))
                continue
            if replay := entry.replay(mark, self.options.by_position):
                replays[len(rows)] = replay
            if original.record is None and entry.read_as.text:
                original = Original(entry.line, dumps(row, self.nesting), source=entry.source)
            if names := (entry.context or {}).get("json_nulls"):
                nulls[len(rows)] = names
            rows.append(row)
            kept.append(original)

        def originals(origins: Sequence[int]) -> list[Original]:
            return [kept[origin] for origin in origins]

        return Rows(rows, unreadable, len(entries), originals, replays=replays, json_nulls=nulls)


class MessagesChunk(Struct, frozen=True):
    """A chunk of rejects that are replayed as the messages they were."""

    piece: HeldBytes
    nesting: int
    arrival: Arrival
    by_position: bool
    marks: Sequence[Mark] = ()

    @property
    def size(self) -> int:
        return self.piece.size

    def decode(self, columnar: bool) -> DecodedMessages:
        found: list[tuple[Message, int, str]] = []
        unreadable: list[tuple[Original, Problem]] = []
        replays: dict[int, Replay] = {}
        entries = entries_of(self)
        for number, (entry, mark) in enumerate(zip_longest(entries, self.marks)):
            try:
                message = self._message(entry, number)
            except Invalid as invalid:
                unreadable.append((entry.original(), invalid.problems[0]))
                continue
            if replay := entry.replay(mark, self.by_position):
                replays[len(found)] = replay
            found.append((message, entry.line, entry.source))
        return DecodedMessages(
            [message for message, _, _ in found],
            len(entries),
            lambda origin: original_of(*found[origin]),
            unreadable,
            replays=replays,
        )

    def _message(self, entry: RejectEntry, number: int) -> Message:
        original = entry.original()
        if entry.kind == LINE:
            text = original.record or original.raw or b""
            return self.arrival.message(text, number, self.nesting).as_replay()
        try:
            return restored(original)
        except ValueError as error:
            raise _damaged(error) from None


def entries_of(chunk: ReplayChunk | MessagesChunk) -> list[RejectEntry]:
    return _ENTRY.decode_lines(chunk.piece.read())


def _damaged(error: Exception) -> Invalid:
    return Invalid.because("malformed", f'the "context" kept with this reject is damaged: {error}')


def _row(
    original: Original, format: Format, nesting: int, options: ReadOptions, wanted: Wanted
) -> Row:
    context, raw = original.context or {}, original.raw or b""
    row: Row
    try:
        if format.text and "format" in context:
            raw = _recoded(raw, context.get("encoding", "utf-8"), options.encoding)
        if original.record is None and format.reread:
            row = format.reread(raw, context, options, nesting)
        elif not format.restore and context.keys() <= _UNTYPED:
            row = current_decoder(nesting).load_value(original.record or raw)
        else:
            row = load_record(original.record or raw, nesting)
            if format.restore:
                row = format.restore(row, context, wanted, nesting)
        restore_types(row, context)
        fill([row], dict(context.get("partition", ())))
    except Invalid:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise _damaged(error) from None
    return row


def _recoded(raw: bytes, first: str, encoding: str) -> bytes:
    """Text with bytes that the first run's encoding lacked, read again from the file's bytes."""
    if has_bad_bytes(text := to_text(raw)):
        with suppress(UnicodeError):
            return to_bytes(text.encode(first, "surrogateescape").decode(encoding))
    return raw


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    # The encoding option is about the raw records. The file itself is always UTF-8.
    file.encoding = None
    file.as_text()
    current, clock = None, Clock()
    for origin, lines in _runs(file):
        data = b"\n".join(lines)
        piece = HeldBytes(data, len(data) + 1)
        if origin.messages:
            if origin != current:
                current = origin
                sample = Sample(origin.source, stream=True, messages=True)
                yield replace(sample, replay_of=origin.run, after=origin.after)
            arrival = Arrival.now(clock, file, piece)
            yield MessagesChunk(piece, file.limits.nesting, arrival, file.options.by_position)
            continue
        chunk = ReplayChunk(piece, file.limits.nesting, file.options, wanted)
        if origin != current:
            current = origin
            rows = chunk.first(wanted.sample_rows) if wanted.sample_rows else []
            sample = Sample(origin.source, None, origin.types(), rows, spellings=origin.spellings)
            yield replace(sample, replay_of=origin.run, after=origin.after)
        yield chunk
    if current is None:
        yield Sample(file.name, size=0, spellings={})


class _Origin(Struct, frozen=True):
    """What the first run had settled about one input."""

    source: str
    spellings: dict[str, str]
    typed_context: dict[str, Any] | None
    """The context, if its format can tell the column types from it."""
    messages: bool
    run: str
    after: str

    def types(self) -> dict[str, Type]:
        context = self.typed_context
        return (
            types_of(context)
            if context and (types_of := FORMATS[context["format"]].types_of)
            else {}
        )


def _runs(file: InputFile) -> Iterator[tuple[_Origin, list[bytes]]]:
    """Group neighbouring lines that have the same origin, up to a chunk's size."""
    numbers = count(1)
    size = file.limits.chunk_bytes
    # A line holds a record, perhaps twice and escaped, so it may be well over the record limit.
    longest = 8 * file.limits.record_bytes + size
    while data := file.peek(size):
        if not (end := len(data) if file.ended else data.rfind(b"\n") + 1):
            if len(data) > longest:
                raise file.too_long()
            size = 2 * len(data)
            continue
        lines = BytesIO(data[:end])
        file.discard(end)
        size = file.limits.chunk_bytes
        checked = [
            (_origin(line, file.name, number), line.strip(SPACE))
            for line, number in zip(lines, numbers, strict=False)
            if line.strip(SPACE)
        ]
        for origin, run in groupby(checked, key=lambda pair: pair[0]):
            yield origin, [line for _, line in run]


def _origin(line: bytes, name: str, number: int) -> _Origin:
    try:
        entry = _ENTRY.decode(line)
        if entry.format != FORMAT:
            raise ValueError
        if not entry.record and entry.raw is None and entry.raw_base64 is None:
            raise ValueError('it has neither "record" nor "raw"')
    except FAILURES as error:
        raise _not_a_reject(line, error, Place(name, number)) from None
    typed_context = entry.context if entry.read_as.types_of else None
    messages = entry.kind in (MESSAGE, LINE)
    after = str((entry.context or {}).get(AFTER, ""))
    return _Origin(entry.source, entry.spellings, typed_context, messages, entry.run, after)


def _not_a_reject(line: bytes, error: Exception, place: Place) -> RunError:
    with suppress(*FAILURES):
        if (version := msgspec.json.decode(line, type=_Versioned).format) != FORMAT:
            cause = f"these rejects are in format {version}, and this rowlift reads format {FORMAT}"
            return RunError(cause, "replay them with the rowlift that wrote them", place)
    fix = "correct or remove the line; for a file of plain records, leave out --from rejects"
    return RunError(f"this line is not a reject: {error}", fix, place)
