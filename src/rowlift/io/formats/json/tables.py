"""A table as lines of JSON, byte for byte what its rows would give.

Polars spells a column only where it is known to agree with the codec. The codec spells the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import time, timedelta, timezone
from io import BytesIO
from typing import NamedTuple

import polars as pl

from rowlift.io.formats.json.codec import ENCODER, dumps
from rowlift.io.formats.json.encoding import Refused, encode_lines
from rowlift.model.columns import Column, Table
from rowlift.model.columns.codes import BYTES, byte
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
_LEAST_WITH_A_PLUS = 1e16
"""From here on, Polars puts a plus in the exponent. It takes NaN for the greatest number of all."""
_ROWS_WORTH_JOINING = 2000


class Punctuation(NamedTuple):
    colon: str = ":"
    comma: str = ","
    end: str = "\n"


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
        frame = pl.DataFrame(held)
        if len(frame) >= _ROWS_WORTH_JOINING and (data := _without_escapes(frame)):
            return data, []
        frame.write_ndjson(output)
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


def joined(frame: pl.DataFrame, texts: Collection[str], marks: Punctuation) -> pl.Series:
    """One binary value of JSON lines, with nothing escaped. The cells of `texts` get quotes."""
    form, cells = "", []
    for at, column in enumerate(frame):
        cell, quote = pl.nth(at), '"' * (column.name in texts)
        if column.has_nulls():
            cell, quote = pl.format(f"{quote}{{}}{quote}", cell).fill_null("null"), ""
        key = column.name.replace("{", "{{").replace("}", "}}")
        form += f'{marks.comma if at else "{{"}"{key}"{marks.colon}{quote}{{}}{quote}'
        cells.append(cell)
    lines = pl.format(form + "}}" + marks.end, *cells)
    return frame.select(lines.str.join("").cast(pl.Binary)).to_series()


def quotes_and_controls(whole: pl.Series) -> tuple[int, int]:
    """How many of each there are in one binary value."""
    codes = whole.cast(BYTES)[0]
    return int((codes == byte(ord('"'))).sum()), int((codes < byte(ord(" "))).sum())


def _without_escapes(frame: pl.DataFrame) -> bytes | None:
    """The lines, unless some text needs an escape. It takes two thirds of `write_ndjson`'s time."""
    texts = [it.name for it in frame if it.dtype == TEXT]
    # A text that needs one is seldom alone, so a few rows spare most of the failures.
    for some in frame.head(_ROWS_WORTH_JOINING // 4), frame:
        whole = joined(some, texts, Punctuation())
        nulls = sum(some[it].null_count() for it in texts)
        strings = some.height * (some.width + len(texts)) - nulls
        data: bytes = whole.item()
        if b"\\" in data or quotes_and_controls(whole) != (2 * strings, some.height):
            return None
    return data


def scalars_of(tokens: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """The numbers or booleans, and whether each is null or spelled as the encoder would."""
    values = tokens == "true" if dtype == BOOL else tokens.cast(dtype, strict=False)
    exact = values.cast(TEXT).eq_missing(tokens)
    if dtype == FLOAT:
        exact &= (values.abs() < _LEAST_WITH_A_PLUS).fill_null(False)
    if exact.all():
        return values, exact
    return values.set(null := tokens == "null", None), exact | null


def spells_alike(floats: pl.Series) -> bool:
    """Whether Polars writes these as the codec does."""
    return (floats.abs() < _LEAST_WITH_A_PLUS).all()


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
    whole = series.str.join("").cast(pl.Binary)
    if any(quotes_and_controls(whole)) or whole.bin.contains(b"\\").item():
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
