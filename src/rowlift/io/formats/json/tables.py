"""A table as lines of JSON, byte for byte what its rows would give.

Polars spells a column only where it is known to agree with the codec. The codec spells the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import time, timedelta, timezone
from io import BytesIO

import polars as pl

from rowlift.io.formats.json.codec import ENCODER, dumps
from rowlift.io.formats.json.encoding import Refused, encode_lines
from rowlift.model.columns import Column, Table
from rowlift.model.columns.values import (
    BOOL,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    TEXT,
    spelled_dates,
)
from rowlift.model.errors import Invalid

_ESCAPES = {chr(code): ENCODER.encode(chr(code)).decode()[1:-1] for code in (*range(32), *b'"\\')}
_PLAIN_ZEROS = 6
"""With more zeros than this after the point, a decimal is written with an exponent."""


def encode_table(table: Table, nesting: int) -> tuple[bytes, Refused]:
    if not table.columns or not table.height or nesting < 2:
        return encode_lines(table.rows(), nesting)
    output = BytesIO()
    try:
        keys = [dumps(name).decode() for name in table.columns]
    except Invalid:
        return encode_lines(table.rows(), nesting)
    held = {name: _for_polars(column.series()) for name, column in table.columns.items()}
    if all(series is not None for series in held.values()):
        pl.DataFrame(held).write_ndjson(output)
        return output.getvalue(), []
    parts: list[pl.Expr] = []
    refused: set[int] = set()
    for key, column in zip(keys, table.columns.values(), strict=True):
        parts.append(pl.lit(f"{',' if parts else '{'}{key}:"))
        parts += spelled(column, nesting - 1, refused)
    lines = pl.select(pl.concat_str(*parts, pl.lit("}")))
    positions = pl.Series(sorted(refused), dtype=pl.UInt32)
    if refused:
        lines = lines.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(positions.implode()))
    lines.write_csv(output, include_header=False, quote_style="never")
    problems = encode_lines(table.take(positions).rows(), nesting)[1] if refused else []
    return output.getvalue(), [(positions[index], problem) for index, problem in problems]


def spells_alike(floats: pl.Series) -> bool:
    """Whether Polars writes these as the codec does."""
    # From 1e16 on, Polars puts a plus in the exponent. NaN, its greatest value, fails too.
    return (floats.abs() < 1e16).all()


def _for_polars(series: pl.Series | None) -> pl.Series | None:
    """The series to give Polars' fast JSON writer, or None if that would write it differently."""
    if series is None or series.dtype in (TEXT, INT, BOOL):
        return series
    if series.dtype == DATE and _in_calendar(series):
        return spelled_dates(series)
    return series if series.dtype == FLOAT and spells_alike(series) else None


def spelled(column: Column, nesting: int, refused: set[int]) -> list[pl.Expr]:
    """Text that, put together, is each value's JSON. Adds the rows that have none to `refused`."""
    series = column.series()
    spell = None if series is None else _SPELLERS.get(series.dtype)
    if series is not None and spell and (parts := spell(series)):
        return [pl.concat_str(parts).fill_null("null")] if series.has_nulls() else parts
    data, problems = encode_lines(column.values(), nesting)
    lines = data.decode().split("\n")[:-1]
    if problems:
        missing, written = dict(problems), iter(lines)
        refused.update(missing)
        lines = [
            "" if row in missing else next(written) for row in range(len(lines) + len(missing))
        ]
    return [pl.lit(pl.Series(lines, dtype=TEXT))]


def _quoted(*parts: pl.Expr) -> list[pl.Expr]:
    return [pl.lit('"'), *parts, pl.lit('"')]


def _text(series: pl.Series) -> list[pl.Expr]:
    if series.str.contains(r'[\x00-\x1f"\\]').any():
        series = series.str.replace_many(_ESCAPES)
    return _quoted(pl.lit(series))


def _cast(series: pl.Series) -> list[pl.Expr]:
    return [pl.lit(series).cast(TEXT)]


def _float(series: pl.Series) -> list[pl.Expr] | None:
    return _cast(series) if spells_alike(series) else None


def _in_calendar(series: pl.Series) -> bool:
    ends = series.to_frame("moment").select(first=pl.all().min(), last=pl.all().max())
    return all(end.dt.year().is_between(1, 9999).all() for end in ends)


def _date(series: pl.Series) -> list[pl.Expr] | None:
    return _quoted(pl.lit(spelled_dates(series))) if _in_calendar(series) else None


def _datetime(series: pl.Series) -> list[pl.Expr] | None:
    local, offset = series.struct.unnest().get_columns()
    if not _in_calendar(local):
        return None
    zones = {
        seconds: time(tzinfo=timezone(timedelta(seconds=seconds))).isoformat()[len("00:00:00") :]
        for seconds in offset.drop_nulls().unique()
    }
    clock = pl.lit(local).dt.to_string("iso:strict").str.strip_suffix(".000000")
    if not zones:
        return _quoted(clock)
    return _quoted(clock, pl.lit(offset).replace_strict(zones, default="", return_dtype=TEXT))


def _decimal(series: pl.Series) -> list[pl.Expr] | None:
    units, scale = series.struct.unnest().get_columns()
    digits = units.cast(TEXT).str.strip_prefix("-")
    scale = scale.cast(INT)
    if (scale - digits.str.len_bytes() >= _PLAIN_ZEROS).any():
        return None
    padded = digits.str.zfill(pl.lit(scale) + 1)
    return [
        pl.when(pl.lit(units) < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        pl.lit(padded).str.head(pl.lit(padded.str.len_bytes() - scale)),
        pl.when(pl.lit(scale) > 0).then(pl.lit(".")).otherwise(pl.lit("")),
        pl.lit(padded).str.tail(pl.lit(scale)),
    ]


_SPELLERS: dict[pl.DataType, Callable[[pl.Series], list[pl.Expr] | None]] = {
    TEXT: _text,
    INT: _cast,
    BOOL: _cast,
    FLOAT: _float,
    DATE: _date,
    DATETIME: _datetime,
    DECIMAL: _decimal,
}
