"""Chunks of values that may span lines: an array's elements, or objects one after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from rowlift.io.formats.json.codec import FAILURES
from rowlift.io.formats.json.decoded import RowChunk, Rows
from rowlift.io.formats.json.line_chunks import CONTEXT
from rowlift.io.formats.json.records import current_decoder
from rowlift.io.formats.json.structure import spans
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Original

_BRACE = ord("{")
_RAW, _RAWS = msgspec.json.Decoder(msgspec.Raw), msgspec.json.Decoder(list[msgspec.Raw])


class ValuesChunk(RowChunk, frozen=True):
    """A chunk whose piece starts where a value starts, and ends where one ends."""

    in_array: bool
    line_end: bytes
    lines_above: int
    """Line ends between the last chunk's piece and this one."""

    def decode(self, columnar: bool) -> Rows:
        data = self.piece.read()
        decoder, found = current_decoder(self.nesting), self._objects(data)
        located = cache(lambda: list(self._locate(data, found)))
        texts = [text for _, text in located()] if found is None else map(bytes, found)
        rows: list[Any] = decoder.values(texts)
        unreadable: list[tuple[Original, Problem]] = []
        if not all(rows):
            tried, rows, readable = rows, [], []
            for (line, text), row in zip(located(), tried, strict=True):
                try:
                    rows.append(decoder.load_value(text) if row is None else row)
                    readable.append((line, text))
                except Invalid as bad:
                    unreadable.append((Original(line, raw=text, context=CONTEXT), bad.problems[0]))
            located()[:] = readable

        def originals(origins: Sequence[int]) -> list[Original]:
            return [Original(*located()[origin]) for origin in origins]

        line_count = self.lines_above + data.count(self.line_end)
        return Rows(rows, unreadable, line_count, originals, unshared=True)

    def _objects(self, data: bytes) -> list[msgspec.Raw] | None:
        """The text of each value, if all are valid objects."""
        try:
            values = _RAWS.decode(b"[%b]" % data) if self.in_array else _RAW.decode_lines(data)
        except FAILURES:
            return None
        return values if all(memoryview(it)[0] == _BRACE for it in values) else None

    def _locate(
        self, data: bytes, objects: list[msgspec.Raw] | None
    ) -> Iterator[tuple[int, bytes]]:
        """Each value's line and text."""
        line, counted = self.lines_above, 0
        for start, end in spans(data, whole=True) if objects is None else _spans(data, objects):
            line += data.count(self.line_end, counted, start)
            counted = start
            yield line, data[start:end]


def _spans(data: bytes, objects: list[msgspec.Raw]) -> Iterator[tuple[int, int]]:
    end = 0
    for it in objects:
        start = data.index(b"{", end)
        end = start + len(it)
        yield start, end
