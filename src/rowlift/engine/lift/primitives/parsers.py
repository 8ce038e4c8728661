"""Column forms of the conversions in `rowlift.model.spelling`.

A value that is not blank, and that no reader can read, makes its row doubtful.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift.primitives.clock_shapes import (
    SHAPES_TRIED,
    commonest_shape,
    offset_seconds,
)
from rowlift.engine.lift.primitives.composite import parts, struct, trimmed, where
from rowlift.engine.lift.primitives.readers import (
    Reader,
    Remembering,
    in_turn,
    per_distinct,
    read_decimals,
)
from rowlift.engine.lift.registry import Bools, Floats, Ints, Texts, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import (
    BOOL,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    TEXT,
)
from rowlift.model.spelling import moments, numbers, words
from rowlift.model.spelling.numbers import EXACT_FLOATS, GROUP_MARKS, OTHER_MARK

Dates = Annotated[pl.Series, date]
Datetimes = Annotated[pl.Series, datetime]
Decimals = Annotated[pl.Series, Decimal]

_CLOCK = pl.Datetime("us")


def _vouch(rows: Rows, given: pl.Series, result: pl.Series) -> pl.Series:
    if result.null_count() > given.null_count():
        unread = result.is_null() & given.is_not_null()
        if given.dtype == TEXT:
            blank = given.filter(unread).str.strip_chars() == ""
            if blank.any():
                unread = unread.scatter(unread.arg_true().filter(blank), False)
        rows.doubt(unread)
    return result


# Numbers


def _ungrouped(text: pl.Series, mark: str | None) -> pl.Series:
    """Digits with a decimal point and no other mark. Text that may be ambiguous gives null."""
    groups = GROUP_MARKS + (OTHER_MARK[mark] if mark else "")
    grouped = "|".join(f"(?:[{group}][0-9]{{3}})+" for group in groups)
    text = text.str.strip_chars()
    form = rf"^-?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouped}))(?:[{mark or '.'}][0-9]+)?$"
    plain = dict.fromkeys(groups, "") | ({",": "."} if mark == "," else {})
    return where(text, text.str.contains(form)).str.replace_many(plain)


def _pointed(text: pl.Series, mark: str | None) -> pl.Series:
    """Change the decimal mark to a point, which is all that a cast understands."""
    if mark != ",":
        return text
    ungrouped = where(text, ~text.str.contains(".", literal=True))
    return ungrouped.str.replace(",", ".", literal=True)


def _ints(text: pl.Series) -> pl.Series:
    return text.cast(INT, strict=False)


def _floats(text: pl.Series) -> pl.Series:
    floats = text.cast(FLOAT, strict=False)
    least: Any = floats.min()
    total: Any = floats.sum()
    if least is not None and least > 0 and total < EXACT_FLOATS:
        return floats
    sizes = floats.abs()
    # No text of five characters is so small that it vanishes. NaN is above every bound.
    return where(floats, (sizes < EXACT_FLOATS) & ((sizes > 0) | (text.str.len_bytes() <= 5)))


@primitive(numbers.to_int)
def text_to_int(rows: Rows, value: Texts, mark: str | None) -> pl.Series:
    def spelt(text: pl.Series) -> pl.Series:
        return _ints(_ungrouped(text, mark).str.replace(r"\.00?$", ""))

    return _vouch(
        rows, value, in_turn(value, _ints, spelt, per_distinct(INT, numbers.to_int, mark))
    )


def _fractions(
    text: pl.Series, mark: str | None, cast: Reader, dtype: pl.DataType, convert: Callable[..., Any]
) -> pl.Series:
    return in_turn(
        text,
        lambda text: cast(_pointed(text, mark)),
        lambda text: cast(_ungrouped(text, mark)),
        per_distinct(dtype, convert, mark),
    )


@primitive(numbers.to_float)
def text_to_float(rows: Rows, value: Texts, mark: str | None) -> pl.Series:
    return _vouch(rows, value, _fractions(value, mark, _floats, FLOAT, numbers.to_float))


@primitive(numbers.to_decimal)
def text_to_decimal(rows: Rows, value: Texts, mark: str | None) -> pl.Series:
    return _vouch(rows, value, _fractions(value, mark, read_decimals, DECIMAL, numbers.to_decimal))


@primitive(numbers.without_affixes)
def without_affixes(rows: Rows, value: Texts, pattern: str) -> pl.Series:
    return per_distinct(TEXT, numbers.without_affixes, pattern)(value)


@primitive(numbers.to_int)
def int_to_int(rows: Rows, value: Ints, mark: str | None) -> pl.Series:
    return value


@primitive(numbers.to_int)
def float_to_int(rows: Rows, value: Floats, mark: str | None) -> pl.Series:
    whole = (value.abs() <= EXACT_FLOATS) & (value == value.floor())
    return _vouch(rows, value, where(value, whole).cast(INT, strict=False))


@primitive(numbers.to_float)
def float_to_float(rows: Rows, value: Floats, mark: str | None) -> pl.Series:
    return value


@primitive(numbers.to_float)
def int_to_float(rows: Rows, value: Ints, mark: str | None) -> pl.Series:
    rows.doubt(~value.is_between(-EXACT_FLOATS, EXACT_FLOATS))
    return value.cast(FLOAT)


@primitive(numbers.to_decimal)
def decimal_to_decimal(rows: Rows, value: Decimals, mark: str | None) -> pl.Series:
    return value


@primitive(numbers.to_decimal)
def int_to_decimal(rows: Rows, value: Ints, mark: str | None) -> pl.Series:
    return struct(DECIMAL, value, 0)


@primitive(numbers.to_decimal)
def float_to_decimal(rows: Rows, value: Floats, mark: str | None) -> pl.Series:
    # In this range Polars and `repr` both write the shortest digits, with no exponent.
    sizes = value.abs()
    positional = where(value, sizes.is_between(1e-4, 1e11) | (sizes == 0))
    return _vouch(rows, value, read_decimals(positional.cast(TEXT)))


def _significant(rows: Rows, value: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A number's units and scale, without the zeros that end its fraction."""
    return trimmed(*parts(float_to_decimal(rows, value, None) if value.dtype == FLOAT else value))


@primitive(numbers.decimal_places)
def decimal_places(rows: Rows, value: Decimals | Floats) -> pl.Series:
    return _significant(rows, value)[1]


@primitive(numbers.digit_count)
def digit_count(rows: Rows, value: Decimals | Floats) -> pl.Series:
    units, scale = _significant(rows, value)
    digits = units.cast(TEXT).str.strip_chars_start("-0").str.len_bytes().cast(INT)
    return digits.zip_with((digits > scale).fill_null(False), scale)


# Text and booleans


@primitive(words.to_text)
def to_text(rows: Rows, value: Texts | Ints | Bools) -> pl.Series:
    return value.cast(TEXT)


@lru_cache(maxsize=64)
def _boolean_reader(trues: tuple[str, ...], falses: tuple[str, ...]) -> Reader:
    return Remembering(BOOL, per_distinct(BOOL, words.to_boolean, trues, falses))


@primitive(words.to_boolean)
def to_boolean(
    rows: Rows, value: Texts | Ints | Bools, trues: tuple[str, ...], falses: tuple[str, ...]
) -> pl.Series:
    if value.dtype == BOOL:
        return value
    return _vouch(rows, value, _boolean_reader(trues, falses)(value.cast(TEXT)))


# Dates and times


def _midnights(value: pl.Series) -> pl.Series:
    local = value.struct.field("local")
    days = local.dt.date()
    return where(days, local == days.cast(_CLOCK))


@lru_cache(maxsize=64)
def _date_reader(pattern: str | None, strict: bool) -> Reader:
    def native(text: pl.Series) -> pl.Series:
        return _midnights(commonest_shape(text, pattern, strict))

    return Remembering(DATE, native, per_distinct(DATE, moments.to_date, pattern, strict))


@primitive(moments.to_date)
def to_date(
    rows: Rows, value: Texts | Dates | Datetimes, pattern: str | None, strict: bool
) -> pl.Series:
    if value.dtype == DATE:
        return value
    read = _date_reader(pattern, strict) if value.dtype == TEXT else _midnights
    return _vouch(rows, value, read(value))


@primitive(moments.to_datetime)
def to_datetime(
    rows: Rows,
    value: Texts | Dates | Datetimes,
    pattern: str | None,
    strict: bool,
    zone: str | None,
) -> pl.Series:
    if value.dtype == TEXT:
        native = [partial(commonest_shape, pattern=pattern, strict=strict)] * SHAPES_TRIED
        last = per_distinct(DATETIME, moments.to_datetime, pattern, strict, None)
        value = _vouch(rows, value, in_turn(value, *native, last))
    elif value.dtype == DATE:
        value = struct(DATETIME, value, None)
    if zone is None:
        return value
    local, offset = value.struct.unnest().get_columns()
    offset = offset.fill_null(per_distinct(INT, _offset_all_day, zone)(local.dt.date()))
    rows.doubt(offset.is_null() & local.is_not_null())
    return struct(DATETIME, local, offset)


@lru_cache(maxsize=1 << 16)
def _offset_all_day(day: date | None, zone: str) -> int | None:
    """The zone's offset, if it holds all day. Python's rules are used, as Polars' may be older."""
    if day is None:
        return None
    ends = (moments.offset_in(zone, datetime.combine(day, at)) for at in (time.min, time.max))
    first, last = (offset_seconds(end) for end in ends)
    return first if first == last else None
