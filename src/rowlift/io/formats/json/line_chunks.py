"""Chunks of JSON Lines. A line is one record, one reject or a blank, whatever lies around it."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import islice

import msgspec
from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.codec import (
    ENCODER,
    FAILURES,
    RECORD,
    colons_in,
    deeper_than,
    has_every_key,
    load_record,
    refuse_repeated_keys,
    too_deep,
)
from rowlift.io.formats.json.decoded import RowChunk, Rows
from rowlift.io.formats.json.flat_lines import classes_of, compact
from rowlift.io.formats.json.structure import SPACE
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Columnar, Original
from rowlift.model.types import Row

CONTEXT = {"format": "json"}
"""Tells a replay how to read a reject's `raw`."""

_BARE = msgspec.json.Decoder(Row)
_BLOCK_BYTES = 1 << 15
"""A block of this size stays in the processor's cache while it is checked."""
_MOST_BYTES_AS_ROWS = 1 << 18
"""The largest chunk that is read as rows, which take ten times the memory of their text."""
_GLANCE_BYTES = 1 << 10
_REST_CHUNKS = 7
_AS_BRACES = bytes.maketrans(b"[", b"{")
_NEITHER_OPENER_NOR_END = bytes(set(range(256)) - set(b"{[\n"))

_Lines = tuple[list[Row], dict[int, Problem | None]]
"""The records, and by number the lines that are not: with a problem, or None if blank."""


class LinesChunk(RowChunk, frozen=True):
    line_end: bytes

    def _lines(self, data: bytes) -> BytesIO:
        return BytesIO(data if self.line_end == b"\n" else data.replace(self.line_end, b"\n"))

    def first(self, count: int) -> list[Row]:
        lines, rows = self._lines(self.piece.read()), list[Row]()
        while some := list(islice(lines, count - len(rows))):
            rows += _parse(BytesIO(b"".join(some)), self.nesting)[0]
        return rows

    def decode(self, columnar: bool) -> Rows:
        data = self.piece.read()
        rows: list[Row] | Columnar | None = _TABLES.of(data, self.nesting) if columnar else None
        others: dict[int, Problem | None] = {}
        if rows is None:
            rows, others = _read(self._lines(data).getvalue(), self.nesting)
        line_count = len(rows) + len(others)

        def texts(numbers: Iterable[int]) -> Iterator[tuple[int, bytes]]:
            lines, position = self._lines(data), 0
            for number in numbers:
                yield number, next(islice(lines, number - position, None))
                position = number + 1

        def originals(origins: Sequence[int]) -> list[Original]:
            if others:
                readable = [number for number in range(line_count) if number not in others]
                origins = [readable[origin] for origin in origins]
            return [Original(number, _trimmed(text)) for number, text in texts(origins)]

        problems = {number: problem for number, problem in sorted(others.items()) if problem}
        unreadable = [
            (Original(number, raw=text.rstrip(b"\r\n"), context=CONTEXT), problems[number])
            for number, text in texts(problems)
        ]
        return Rows(rows, unreadable, line_count, originals, len(others) - len(problems))


class _Tables:
    """Tries to read chunks as tables. A failure is costly, so the next few chunks are not tried."""

    resting = 0

    def of(self, data: bytes, nesting: int) -> Columnar | None:
        if self.resting:
            self.resting -= 1
            return None
        if not (classes := _classes_at_start(data, nesting)):
            return None
        from rowlift.io.formats.json.flat_table import table_of

        table = table_of(data, classes)
        self.resting = _REST_CHUNKS if table is None else 0
        return table


_TABLES = _Tables()


def _classes_at_start(data: bytes, nesting: int) -> dict[str, type] | None:
    """The field classes of the first lines, or None if a table is not worth trying."""
    # Look at a few bytes first: every chunk is tested, and unsuitable ones usually fail early.
    for size in (_GLANCE_BYTES, _BLOCK_BYTES):
        start = _as_written(compact(next(_blocks(data, size), b"")), nesting)
        if not (classes := start and classes_of(start[0])):
            return None
    return classes


def _blocks(data: bytes, size: int = _BLOCK_BYTES) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield data[start:end]
        start = end


def _trimmed(line: bytes) -> bytes:
    # Files that were joined end to end have a byte-order mark at each seam.
    return line.removeprefix(BOM_UTF8).strip(SPACE)


def _read(data: bytes, nesting: int) -> _Lines:
    rows: list[Row] = []
    others: dict[int, Problem | None] = {}
    exact = True
    for block in _blocks(data):
        found = _as_written(block, nesting) if exact else None
        exact = found is not None
        some, odd = found or _parse(BytesIO(block), nesting)
        others |= {len(rows) + len(others) + number: it for number, it in odd.items()}
        rows += some
    return rows, others


def _as_written(data: bytes, nesting: int) -> _Lines | None:
    """The records, if writing them gives these very bytes, which proves that nothing was lost.

    That is quicker than looking at each line and fraction.
    """
    try:
        rows = _BARE.decode_lines(data)
        if ENCODER.encode_lines(rows) != data:
            return None
    except FAILURES:
        return None
    return None if _any_too_deep(data, rows, nesting) else (rows, {})


def _any_too_deep(data: bytes, rows: list[Row], nesting: int) -> bool:
    """Whether a row is nested too deeply. Rows are walked only if a line has enough brackets."""
    openers = data.translate(_AS_BRACES, _NEITHER_OPENER_NOR_END)
    crowded = len(openers) > nesting and b"{" * (nesting + 1) in openers
    return crowded and deeper_than(rows, nesting)


def _parse(lines: BytesIO, nesting: int) -> _Lines:
    rows: list[Row] = []
    others: dict[int, Problem | None] = {}
    decode, keep = RECORD.decode, rows.append
    colons = colons_in(lines.getvalue())
    for line in lines:
        try:
            keep(decode(line))
        except FAILURES:
            try:
                if text := _trimmed(line):
                    keep(load_record(text, nesting))
                else:
                    others[len(rows) + len(others)] = None
            except Invalid as invalid:
                others[len(rows) + len(others)] = invalid.problems[0]
                colons -= colons_in(line)
    if not _any_too_deep(lines.getvalue(), rows, nesting) and has_every_key(rows, colons):
        return rows, others
    lines.seek(0)
    readable = [pair for pair in enumerate(lines) if pair[0] not in others]
    sound = []
    for (number, line), row in zip(readable, rows, strict=True):
        try:
            if deeper_than([row], nesting):
                raise too_deep(nesting)
            refuse_repeated_keys(line, row)
            sound.append(row)
        except Invalid as invalid:
            others[number] = invalid.problems[0]
    return sound, others


def line_chunks(file: InputFile, line_end: bytes) -> Iterator[LinesChunk]:
    limits = file.limits
    if min(limits.chunk_bytes, file.size or 0) > _MOST_BYTES_AS_ROWS:
        start = bytes(file.peek(2 * _BLOCK_BYTES)[: 2 * _BLOCK_BYTES])
        if not _classes_at_start(start[: start.rfind(b"\n") + 1], limits.nesting):
            file.limits = replace(limits, chunk_bytes=_MOST_BYTES_AS_ROWS)

    def last_line_end(data: bytearray, at_limit: bool) -> int:
        return data.rfind(line_end, 0, limits.record_bytes + 1) + 1

    pieces = file.pieces(last_line_end, lambda tail: tail.rfind(line_end) + 1)
    return (LinesChunk(piece, limits.nesting, line_end) for piece in pieces)
