"""Reads a record from each line, or from a line and those that continue it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.decoded import RowChunk, sampled
from rowlift.io.formats.lines.layout import CONTINUATION, Grouping, Layout
from rowlift.io.formats.lines.patterns import LOGFMT, compiled, pattern_of
from rowlift.io.formats.text_table import (
    DecodedText,
    LineLedger,
    only_row,
    skip_lines,
    start_text,
    to_text,
    with_newlines,
)
from rowlift.model.errors import PipelineError, Problem
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.specs import ReadOptions
from rowlift.model.types import Row

_FIRST_BYTES = 1 << 16


def _decoded(layout: Layout, data: bytes, columnar: bool) -> DecodedText:
    if columnar:
        from rowlift.io.formats.lines.columns import decoded_columns

        if decoded := decoded_columns(layout, data):
            return decoded
    lines = with_newlines(to_text(data)).split("\n")
    if not lines[-1]:
        del lines[-1]
    rows, ledger = _rows(layout, lines)
    # Steps change the rows, so rejects are made from a second reading.
    again = cache(lambda: _rows(layout, lines)[0])

    def as_json(origins: Sequence[int]) -> Iterable[bytes]:
        return [msgspec.json.encode(again()[at]) for at in origins]

    return DecodedText(rows, ledger, as_json)


def _rows(layout: Layout, lines: list[str]) -> tuple[list[Row], LineLedger]:
    parsed = list(map(layout.parser(), lines))
    failed = {at: it for at, it in enumerate(parsed) if isinstance(it, Problem)}
    grouping = Grouping(layout, lines, failed)
    dropped = set(grouping.dropped)
    rows = cast(list[Row], [it for at, it in enumerate(parsed) if at not in dropped])
    if layout.continuation:
        for origin, row in enumerate(rows):
            row[CONTINUATION] = grouping.tails.get(origin)
    return rows, grouping.ledger


class LinesChunk(RowChunk, frozen=True):
    layout: Layout

    def decode(self, columnar: bool) -> Any:
        return _decoded(self.layout, self.piece.read(), columnar)

    def first(self, count: int) -> list[Row]:
        data = self.piece.read()
        size = count * _FIRST_BYTES // (data.count(b"\n", 0, _FIRST_BYTES) + 1)
        while True:
            size += size // 8 + _FIRST_BYTES
            head = data if size >= len(data) else data[: self.layout.last_start(data[:size])]
            rows = cast(list[Row], _decoded(self.layout, head, False).records)
            if len(rows) >= count or head is data:
                return rows[:count]
            size *= 2


def _columns(layout: Layout) -> tuple[str, ...] | None:
    """The fields of every record, if they are fixed. Raises PipelineError for a bad setting."""
    if isinstance(layout.continuation, str):
        compiled(CONTINUATION, layout.continuation)
    elif layout.continuation and not layout.pattern:
        fix = "set input.pattern, or give a regular expression such as '\\s'"
        raise PipelineError("with no pattern, continuation: true would join no lines", fix)
    if layout.year is not None and (layout.pattern != "syslog" or not 0 < layout.year < 10_000):
        cause = "input.year is a year from 1 to 9999, for the pattern syslog"
        raise PipelineError(cause, "correct or remove it")
    if layout.pattern == LOGFMT:
        return None
    names = pattern_of(layout.pattern).names
    if layout.continuation and CONTINUATION in names:
        raise PipelineError(
            f'continuation lines need the field "{CONTINUATION}"', "rename the group"
        )
    return (*names, CONTINUATION) if layout.continuation else names


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    layout = Layout(file.modified, **file.options.own or {})
    columns = _columns(layout)
    start_text(file)
    skipped = skip_lines(file, file.options.skip or 0)
    size, pieces = file.remaining, file.pieces(layout.last_start, layout.last_start)
    items = sampled(file, wanted, (LinesChunk(it, file.limits.nesting, layout) for it in pieces))
    known = {"columns": columns, "first_line": skipped + 1, "skipped": skipped, "size": size}
    yield replace(cast(Sample, next(items)), only_text=True, **known)
    yield from items


def reread(raw: bytes, context: dict[str, Any], options: ReadOptions, nesting: int) -> Row:
    """Parse a rejected line, by the replay's own pattern if it has one. Raises `Invalid`."""
    return only_row(_decoded(msgspec.convert(context | (options.own or {}), Layout), raw, False))
