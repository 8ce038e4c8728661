"""Chunks of JSON Lines. A line is one record, one reject or a blank, whatever lies around it."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from io import BytesIO
from itertools import islice
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.decoded import PendingRows, RowChunk, Rows
from rowlift.io.formats.json.even import table_of
from rowlift.io.formats.json.records import BLOCK_BYTES, RecordDecoder, blocks, current_decoder
from rowlift.io.formats.json.structure import SPACE
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Columnar, Original
from rowlift.model.projection import HINTS, Keys
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.io.formats.json.text_records import Cutter

CONTEXT = {"format": "json"}
"""Tells a replay how to read a reject's `raw`."""

_PENDING_BYTES = 1 << 17
"""The dicts for this much text stay in the processor's cache."""
_LINES_GLANCED_AT = 20
_SPACED_KEY = re.compile(rb'\{\s*"[^"]*":\s')

_Others = dict[int, Problem | None]
"""By number, the lines that are not records: with a problem, or None if blank."""


class LinesChunk(RowChunk, frozen=True):
    line_end: bytes

    def _lines(self, data: bytes) -> BytesIO:
        return BytesIO(data if self.line_end == b"\n" else data.replace(self.line_end, b"\n"))

    def first(self, count: int) -> list[Row]:
        lines, rows = self._lines(self.piece.read()), list[Row]()
        while some := list(islice(lines, count - len(rows))):
            rows += _read(b"".join(some), current_decoder(self.nesting))[0]
        return rows

    def decode(self, columnar: bool) -> Rows:
        data = self.piece.read()
        lines, decoder = self._lines(data).getvalue(), current_decoder(self.nesting)
        if columnar and (table := table_of(lines, decoder)):
            return replace(self._decoded(data, table, {}), unshared=False)
        if columnar and (text := _as_text(lines, decoder)):
            return self._decoded(data, *text)
        if columnar and (uneven := _as_uneven(lines, decoder)):
            return self._decoded(data, *uneven)
        if not (columnar and HINTS.get().in_blocks):
            return self._decoded(data, *_read(lines, decoder))
        others: _Others = {}
        count = 0

        def each() -> Iterator[list[Row]]:
            nonlocal count
            for block in blocks(lines, _PENDING_BYTES):
                rows, odd = _read(block, decoder)
                first, count = count + len(others), count + len(rows)
                others.update((first + at, problem) for at, problem in odd.items())
                yield rows

        def finished() -> Rows:
            deque(unread, 0)
            return self._decoded(data, cast(Columnar, range(count)), others)

        unread = each()
        return self._decoded(data, PendingRows(unread, len(lines), finished), {})

    def _decoded(self, data: bytes, rows: list[Row] | Columnar, others: _Others) -> Rows:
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
        skipped = len(others) - len(problems)
        return Rows(rows, unreadable, line_count, originals, skipped, unshared=True)


def _trimmed(line: bytes) -> bytes:
    # Files that were joined end to end have a byte-order mark at each seam.
    return line.removeprefix(BOM_UTF8).strip(SPACE)


def _read(data: bytes, decoder: RecordDecoder) -> tuple[list[Row], _Others]:
    rows: list[Row] = []
    others: _Others = {}
    for block in blocks(data):
        if found := decoder.as_written(block):
            rows += found
            continue
        lines = BytesIO(block).readlines()
        if all(some := decoder.each(lines)):
            rows += cast(list[Row], some)
            continue
        for line, row in zip(lines, some, strict=True):
            try:
                if row is not None or (text := _trimmed(line)):
                    rows.append(decoder.load(text) if row is None else row)
                else:
                    others[len(rows) + len(others)] = None
            except Invalid as invalid:
                others[len(rows) + len(others)] = invalid.problems[0]
    return rows, others


def _as_text(data: bytes, decoder: RecordDecoder) -> tuple[Columnar, _Others] | None:
    """The records with their usual lines left as text, if the steps allow that and it pays."""
    start, paths = data[:BLOCK_BYTES], HINTS.get().cut
    if not paths or start.count(b"\n") * HINTS.get().longest_cut < len(start):
        return None
    from rowlift.io.formats.json.templates import fits

    # Trying a template imports Polars, so the first lines must show that one could match.
    first = decoder.each(start.splitlines()[:_LINES_GLANCED_AT])
    if _SPACED_KEY.match(start) or not any(fits(row, paths) for row in first):
        return None
    if not (found := _cutter(decoder, paths).usual(data)):
        return None
    usual, count = found
    if len(usual) == count:
        return usual, {}
    lines, odd = BytesIO(data).readlines(), usual.numbers_lacking(count)
    rows, unread = _read(b"".join(map(lines.__getitem__, odd)), decoder)
    others = {odd[at]: problem for at, problem in unread.items()}
    return usual.among(rows, [it for it in odd if it not in others], list(others)), others


def _as_uneven(data: bytes, decoder: RecordDecoder) -> tuple[Columnar, _Others] | None:
    """The records as nested columns, if the steps allow that and most have one shape."""
    if not HINTS.get().uneven or decoder.projection.everything:
        return None
    from rowlift.io.formats.json.uneven import reader_for

    return reader_for(decoder).table(data, _read)


@lru_cache(maxsize=16)
def _cutter(decoder: RecordDecoder, paths: tuple[Keys, ...]) -> Cutter:
    from rowlift.io.formats.json.text_records import Cutter

    return Cutter(decoder, paths)


def line_chunks(file: InputFile, line_end: bytes) -> Iterator[LinesChunk]:
    limits = file.limits

    def last_line_end(data: bytearray, at_limit: bool) -> int:
        return data.rfind(line_end, 0, limits.record_bytes + 1) + 1

    pieces = file.pieces(last_line_end, lambda tail: tail.rfind(line_end) + 1)
    return (LinesChunk(piece, limits.nesting, line_end) for piece in pieces)
