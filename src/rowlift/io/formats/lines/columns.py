"""Lines as a table. Polars matches the ASCII lines, and Python has the last word on the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from rowlift.io.formats.captures import Columns, patch, texts_where
from rowlift.io.formats.lines import logfmt
from rowlift.io.formats.lines.cuts import groups_of
from rowlift.io.formats.lines.layout import CONTINUATION, Grouping, Layout
from rowlift.io.formats.lines.patterns import LOGFMT, pattern_of, with_year
from rowlift.io.formats.text_frame import decoded_table
from rowlift.io.formats.text_table import DecodedText, has_bad_bytes, to_text


def _matched(layout: Layout, lines: pl.Series) -> tuple[Columns, pl.Series]:
    if layout.pattern is None:
        return {"line": lines}, lines.is_null()
    if layout.pattern == LOGFMT:
        keys = next((tuple(it) for it in map(logfmt.parse, lines[:100]) if type(it) is dict), ())
        groups, missed = groups_of(lines, logfmt.usual_pattern(keys))
        values = map(pl.Series.fill_null, groups[::2], groups[1::2])
        return dict(zip(keys, values, strict=True)), missed
    pattern = pattern_of(layout.pattern)
    groups, missed = groups_of(lines, regex := pattern.usual or pattern.regex)
    columns = {name: groups[number - 1] for name, number in regex.groupindex.items()}
    for name in pattern.dashed:
        columns[name] = columns[name].set(columns[name].eq_missing("-"), None)
    if pattern.yearless and len(times := columns["time"].drop_nulls().unique()):
        dated = [with_year(it, layout.year, layout.written_at) for it in times.to_list()]
        columns["time"] = columns["time"].replace(times, dated)
    return columns, missed


def decoded_columns(layout: Layout, data: bytes) -> DecodedText | None:
    """None if the chunk has bytes that are no text, or records with different fields."""
    if not (ascii := data.isascii()) and has_bad_bytes(to_text(data)):
        return None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pl.Series([data]).cast(pl.String).str.split("\n").explode()
    lines = lines[:-1] if lines[-1] == "" else lines
    columns, doubtful = _matched(layout, lines)
    if layout.pattern:
        doubtful |= ~lines.str.contains("[!-~]")
        if not ascii:
            doubtful |= lines.str.len_bytes() != lines.str.len_chars()
    texts = texts_where(lines, doubtful)
    if not columns or (failed := patch(columns, texts, layout.parser())) is None:
        return None
    known = lines.to_list() if isinstance(layout.continuation, str) else _Lines(lines, texts)
    grouping = Grouping(layout, known, failed)
    if grouping.dropped:
        kept = pl.repeat(True, len(lines), eager=True).scatter(grouping.dropped, False)
        columns = {name: it.filter(kept) for name, it in columns.items()}
    if layout.continuation:
        tails = map(grouping.tails.get, range(grouping.ledger.records))
        columns[CONTINUATION] = pl.Series(list(tails), dtype=pl.String)
    return decoded_table(list(columns), list(columns.values()), grouping.ledger)


class _Lines(Sequence[str]):
    """A column of lines, of which those that are likely to be asked for are at hand."""

    def __init__(self, lines: pl.Series, at_hand: dict[int, str]) -> None:
        self._lines, self._at_hand = lines, at_hand

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, at: Any) -> Any:
        return self._at_hand[at] if at in self._at_hand else self._lines[at]
