"""Cells of text to and from Polars. Importing this module imports Polars."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

import polars as pl

from rowlift.io.formats.cells import FORMULA, SIGNED_NUMBER, cell_texts, line_end_of
from rowlift.io.formats.text_table import DecodedText, LineLedger
from rowlift.model.columns import Column, SeriesColumn, Table
from rowlift.model.columns.values import (
    BOOL,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    NULL,
    TEXT,
    spelled_dates,
    to_values,
)
from rowlift.model.specs import WriteOptions


def decoded_table(
    names: Sequence[str], columns: Sequence[pl.Series | Column], ledger: LineLedger
) -> DecodedText:
    held = (SeriesColumn(it) if isinstance(it, pl.Series) else it for it in columns)
    named = dict(zip(names, held, strict=True))

    def as_json(origins: Sequence[int]) -> list[bytes]:
        positions, buffer = pl.Series(origins, dtype=pl.UInt32), io.BytesIO()
        gathered = {name: column.take(positions).series() for name, column in named.items()}
        pl.DataFrame(gathered).write_ndjson(buffer)
        return buffer.getvalue().splitlines()

    return DecodedText(Table(dict(named), ledger.records), ledger, as_json)


def sliced(lines: list[str], spans: Sequence[slice]) -> list[pl.Series]:
    """The same part of each line, without its padding. Null where that leaves nothing."""
    text = pl.Series(lines, dtype=TEXT).str
    cells = [text.slice(span.start, span.stop - span.start).str.strip_chars(" ") for span in spans]
    return [column.set(column == "", None) for column in cells]


def padded(table: Table, widths: dict[str, int], options: WriteOptions) -> bytes | None:
    """Fixed-width lines. None if a cell is too long or holds a line break, or a line is blank."""
    cells = []
    for name, width in widths.items():
        if name in table.columns:
            texts = printable(table.columns[name], options).cast(TEXT).fill_null("")
            cells.append(pl.lit(texts).str.pad_end(width))
        else:
            cells.append(pl.lit(" " * width))
    lines = pl.select(pl.concat_str(cells))
    line = lines.to_series().str
    if (line.len_chars() > sum(widths.values())).any() or line.contains(r"[\r\n]").any():
        return None
    if options.blank_rows == "reject" and not line.contains(r"[^ \t]").all():
        return None
    return as_lines(lines, options)


def as_lines(lines: pl.DataFrame, options: WriteOptions) -> bytes:
    """The texts of a frame's one column, each with a line end."""
    buffer, end = io.BytesIO(), line_end_of(options)
    lines.write_csv(buffer, include_header=False, line_terminator=end, quote_style="never")
    return buffer.getvalue()


def printable(column: Column, options: WriteOptions) -> pl.Series:
    """A series that Polars' CSV writer spells as `cell_text` spells the column's values."""
    series = column.series()
    if series is not None and (spell := _SPELLERS.get(series.dtype)):
        return spell(series, options)
    return _in_python(column.values(), options)


def _in_python(values: list[Any], options: WriteOptions) -> pl.Series:
    return pl.Series(cell_texts(values, options), dtype=TEXT)


def _marked(digits: pl.Series, options: WriteOptions) -> pl.Series:
    if options.decimal == ".":
        return digits
    return digits.cast(TEXT).str.replace(".", ",", literal=True)


def _text(series: pl.Series, options: WriteOptions) -> pl.Series:
    if not (options.spreadsheet and (starts := series.str.contains(FORMULA)).any()):
        return series
    risky = starts & ~series.str.contains(rf"\A{SIGNED_NUMBER}\z")
    return ("'" + series).zip_with(risky.fill_null(False), series)


def _float(series: pl.Series, options: WriteOptions) -> pl.Series:
    # Polars writes NaN, 0.00001 and 1e-7 where Python writes nan, 1e-05 and 1e-07.
    odd = series.is_nan() | ((series < 1e-4) & (series > -1e-4) & (series != 0))
    if odd.any():
        differing = odd.arg_true()
        texts = _in_python(series.gather(differing).to_list(), options)
        series = series.cast(TEXT).scatter(differing, texts)
    return _marked(series, options)


def _decimal(series: pl.Series, options: WriteOptions) -> pl.Series:
    parts = series.struct.unnest()
    if len(scales := parts["scale"].drop_nulls().unique()) == 1:
        step = pl.Series([Decimal(f"1E-{scales[0]}")], dtype=pl.Decimal(38, scales[0]))
        return _marked((parts["units"].cast(pl.Decimal(38, 0)) * step).cast(TEXT), options)
    units, scale = pl.col("units"), pl.col("scale").cast(INT)
    digits = units.cast(TEXT).str.strip_prefix("-").str.zfill(scale + 1)
    point = digits.str.len_bytes().cast(INT) - scale
    text = pl.concat_str(
        pl.when(units < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        digits.str.head(point),
        pl.when(scale > 0).then(pl.lit(options.decimal)).otherwise(pl.lit("")),
        digits.str.slice(point),
    )
    return parts.select(text).to_series()


def _each_distinct(series: pl.Series, spell: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = series.drop_nulls().unique()
    if distinct.is_empty():
        return series.cast(TEXT)
    return series.replace_strict(distinct, spell(distinct), return_dtype=TEXT)


def _date(series: pl.Series, options: WriteOptions) -> pl.Series:
    if not options.date_pattern:
        return spelled_dates(series)
    return _each_distinct(series, lambda days: _in_python(days.to_list(), options))


def _datetime(series: pl.Series, options: WriteOptions) -> pl.Series:
    if options.datetime_pattern:
        return _in_python(to_values(series), options)
    local, offset = series.struct.unnest().get_columns()
    clock = local.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f").str.strip_suffix(".000000")
    if offset.null_count() == len(offset):
        return clock
    return clock + _each_distinct(offset, _offsets).fill_null("")


def _offsets(seconds: pl.Series) -> pl.Series:
    zones = (timezone(timedelta(seconds=east)) for east in seconds)
    naive = datetime.min.isoformat()
    return pl.Series([datetime.min.replace(tzinfo=it).isoformat()[len(naive) :] for it in zones])


_SPELLERS: dict[pl.DataType, Callable[[pl.Series, WriteOptions], pl.Series]] = {
    TEXT: _text,
    INT: lambda series, _: series,
    BOOL: lambda series, _: series,
    NULL: lambda series, _: series.cast(TEXT),
    FLOAT: _float,
    DECIMAL: _decimal,
    DATE: _date,
    DATETIME: _datetime,
}
