"""Even lines of JSON as columns, cut at their quotes by Polars' reader of delimited text.

That takes half as long as any reader of JSON. The table stands only if its cells, between the keys,
give the input back, and each cell is a valid value. So a wrong guess costs only the attempt.
"""

from __future__ import annotations

import re
from collections.abc import Collection

import msgspec
import polars as pl
from msgspec import Raw

from rowlift.io.formats.json.codec import ENCODER, FAILURES
from rowlift.io.formats.json.structure import depth_exceeds
from rowlift.io.formats.json.tables import Punctuation, joined, quotes_and_controls, scalars_of
from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table
from rowlift.model.columns.values import CLASS_DTYPES, TEXT

_STAND_INS = {"\\\\": "\1", '\\"': "\2"}
"""While the lines are cut, control characters stand for the escapes that could hide a quote."""
_NULL = "\3"
"""It stands for null in a column of text, so that each line has as many quotes."""
_FIRST_COLON = re.compile(rb'\{"[^"]*":( ?)')
_TEXTS, _RAWS = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(list[Raw])


def split(data: bytes, types: dict[str, type], read: Collection[str], nesting: int) -> Table | None:
    """The table, if each line has these keys with values of these classes, or null."""
    if not (first := _FIRST_COLON.match(data)):
        return None
    end = "\r\n" if data[data.find(b"\n") - 1] == ord("\r") else "\n"
    marks = Punctuation(":" + first[1].decode(), "," + first[1].decode(), end)
    data += b"" if data.endswith(b"\n") else end.encode()
    texts = [key for key, kind in types.items() if kind is str]
    whole, escaped = pl.Series([data]), b"\\" in data
    quotes, controls = quotes_and_controls(whole)
    height = controls // len(end)
    try:
        if escaped or quotes != 2 * height * (len(types) + len(texts)):
            nulls = {f'"{it}"{marks.colon}null': f'"{it}"{marks.colon}"{_NULL}"' for it in texts}
            data = whole.cast(TEXT).str.replace_many(_STAND_INS | nulls).cast(pl.Binary).item()
        cells = _cells(data, types, marks)
        if cells.height * len(end) != controls or not joined(cells, texts, marks).equals(whole):
            return None
        columns = {
            key: _text(cells[key].alias(""), key in read, escaped)
            if kind is str
            else _other(cells[key].alias(""), kind, key in read, nesting)
            for key, kind in types.items()
        }
    except (*FAILURES, pl.exceptions.PolarsError):
        return None
    return Table(columns, cells.height)


def _cells(data: bytes, types: dict[str, type], marks: Punctuation) -> pl.DataFrame:
    """The text of each value as it is written. That of a string has no quotes, or is null."""
    cells, at, has_nulls = {}, 0, ord(_NULL) in data
    for left, (key, kind) in enumerate(types.items(), 1 - len(types)):
        at += 4 if kind is str else 2
        cell = pl.col(str(at - (kind is str)))
        if kind is not str:
            cell = cell.str.slice(len(marks.colon)).str.head(-len(marks.comma if left else "}"))
        elif has_nulls:
            cell = pl.when(cell != _NULL).then(cell)
        cells[key] = cell
    frame = pl.scan_csv(
        data,
        has_header=False,
        separator='"',
        quote_char=None,
        schema=dict.fromkeys(map(str, range(at + 1)), TEXT),
        empty_string_is_null=False,
    ).select(cell.alias(str(at)) for at, cell in enumerate(cells.values()))
    if any(ord(it) in data for it in _STAND_INS.values()):
        frame = frame.select(
            pl.all().str.replace_many({new: old for old, new in _STAND_INS.items()})
        )
    return pl.DataFrame(dict(zip(cells, frame.collect().rechunk(), strict=True)))


def _text(cells: pl.Series, is_read: bool, escaped: bool) -> Column:
    places = cells.str.contains("\\", literal=True).arg_true() if escaped else ()
    if not len(places):
        return SeriesColumn(cells)
    written = _as_array(cells[places], '"')
    values = _TEXTS.decode(written)
    if is_read or ENCODER.encode(values) == written:
        return SeriesColumn(cells.clone().scatter(places, pl.Series(values, dtype=TEXT)))
    return ObjectColumn(_RAWS.decode(_as_array(('"' + cells + '"').fill_null("null"))))


def _other(cells: pl.Series, kind: type, is_read: bool, nesting: int) -> Column:
    if kind is not Raw:
        values, exact = scalars_of(cells, CLASS_DTYPES[kind])
        if exact.all():
            return SeriesColumn(values)
    if is_read:
        raise ValueError
    raws = _RAWS.decode(written := _as_array(cells))
    # Equal sizes show that no cell holds two values, or a part of one.
    if not cells.str.len_bytes().equals(pl.Series(list(map(len, raws)), dtype=pl.UInt32)):
        raise ValueError
    if depth_exceeds(written, nesting):
        raise ValueError
    return ObjectColumn(raws)


def _as_array(items: pl.Series, quote: str = "") -> bytes:
    return f"[{quote}{items.str.join(f'{quote},{quote}').item()}{quote}]".encode()
