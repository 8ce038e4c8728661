"""Chunks of values that may span lines: an array's elements, or objects one after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import msgspec
from msgspec import Struct

from rowlift.formats.input_file import Piece
from rowlift.formats.json.codec import FAILURES, RECORD, RECORDS, deeper_than, load_record
from rowlift.formats.json.decoded import Rows
from rowlift.formats.json.line_chunks import CONTEXT
from rowlift.formats.json.structure import spans
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Original
from rowlift.model.types import Row

_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])


class ValuesChunk(Struct, frozen=True):
    piece: Piece
    """Starts where a value starts, and ends where one ends."""
    in_array: bool
    line_end: bytes
    lines_above: int
    """Line ends between the last chunk's piece and this one."""
    nesting: int

    @property
    def size(self) -> int:
        return self.piece.size

    def first(self, count: int) -> list[Row]:
        return self.decode(False).records[:count]

    def decode(self, columnar: bool) -> Rows:
        data = self.piece.read()
        located = cache(lambda: list(self._locate(data)))
        unreadable: list[tuple[Original, Problem]] = []
        if (rows := self._all_at_once(data)) is None:
            rows, readable = [], []
            for line, text in located():
                try:
                    rows.append(load_record(text, self.nesting))
                    readable.append((line, text))
                except Invalid as bad:
                    unreadable.append((Original(line, raw=text, context=CONTEXT), bad.problems[0]))
            located()[:] = readable

        def originals(origins: Sequence[int]) -> list[Original]:
            return [Original(*located()[origin]) for origin in origins]

        return Rows(rows, unreadable, self.lines_above + data.count(self.line_end), originals)

    def _all_at_once(self, data: bytes) -> list[Row] | None:
        try:
            rows = RECORDS.decode(b"[%b]" % data) if self.in_array else RECORD.decode_lines(data)
        except FAILURES:
            return None
        return None if deeper_than(rows, self.nesting) else rows

    def _locate(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each value's line and text."""
        line, counted = self.lines_above, 0
        for start, end in self._spans(data):
            line += data.count(self.line_end, counted, start)
            counted = start
            yield line, data[start:end]

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        try:
            elements = _ELEMENTS.decode(b"[%b]" % data)
        except FAILURES:
            yield from spans(data, whole=True)
            return
        end = 0
        for element in elements:
            start = data.index(memoryview(element)[0], end)
            end = start + len(element)
            yield start, end
