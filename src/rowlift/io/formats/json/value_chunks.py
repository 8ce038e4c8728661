"""Chunks of values that may span lines: an array's elements, or objects one after another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import msgspec

from rowlift.io.formats.json.codec import (
    FAILURES,
    RECORD,
    RECORDS,
    colons_in,
    deeper_than,
    has_every_key,
    load_record,
)
from rowlift.io.formats.json.decoded import RowChunk, Rows
from rowlift.io.formats.json.line_chunks import CONTEXT
from rowlift.io.formats.json.structure import spans
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Original
from rowlift.model.types import Row

_RAW, _RAWS = msgspec.json.Decoder(msgspec.Raw), msgspec.json.Decoder(list[msgspec.Raw])


class ValuesChunk(RowChunk, frozen=True):
    """A chunk whose piece starts where a value starts, and ends where one ends."""

    in_array: bool
    line_end: bytes
    lines_above: int
    """Line ends between the last chunk's piece and this one."""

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
        sound = not deeper_than(rows, self.nesting) and has_every_key(rows, colons_in(data))
        return rows if sound else None

    def _locate(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each value's line and text."""
        line, counted = self.lines_above, 0
        for start, end in self._spans(data):
            line += data.count(self.line_end, counted, start)
            counted = start
            yield line, data[start:end]

    def _spans(self, data: bytes) -> Iterable[tuple[int, int]]:
        """The span of each value, from msgspec if all are valid objects, else the scanner."""
        try:
            values = _RAWS.decode(b"[%b]" % data) if self.in_array else _RAW.decode_lines(data)
        except FAILURES:
            return spans(data, whole=True)
        if any(memoryview(value)[0] != ord("{") for value in values):
            return spans(data, whole=True)
        found, end = [], 0
        for value in values:
            start = data.index(b"{", end)
            end = start + len(value)
            found.append((start, end))
        return found
