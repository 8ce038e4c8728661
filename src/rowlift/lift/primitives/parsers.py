"""Column forms of the conversions in `rowlift.spelling`.

Text goes through readers in turn, cheapest first. A reader gives null for whatever it is not sure
of, and the next sees only those rows. The last is the Python conversion itself, once for each
distinct text. What is still unread then, and is not blank, is in doubt.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import lru_cache, partial
from typing import Annotated, Any

import polars as pl

from rowlift.columns.values import (
    BOOL,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    MAX_SCALE,
    TEXT,
    to_series,
)
from rowlift.lift.registry import Bools, Floats, Ints, Texts, primitive
from rowlift.lift.rows import Rows
from rowlift.spelling import moments, numbers, words
from rowlift.spelling.numbers import EXACT_FLOATS, GROUP_MARKS, OTHER_MARK
from rowlift.spelling.patterns import MONTHS, Token, parser, zone_of
from rowlift.spelling.shapes import patterns_of

Dates = Annotated[pl.Series, date]
Datetimes = Annotated[pl.Series, datetime]
Decimals = Annotated[pl.Series, Decimal]
Reader = Callable[[pl.Series], pl.Series]

_ISO = "yyyy-MM-dd"
_CLOCK = pl.Datetime("us")
_REMEMBERED_TEXTS = 1 << 16
_SHAPES_TRIED = 4
_EXAMPLES = 9
_FEW_ROWS = 200
"""Python reads this many texts in the time that a reader takes to start."""


def _nulls(dtype: pl.DataType, height: int) -> pl.Series:
    return pl.Series([None], dtype=dtype).new_from_index(0, height)


def _where(series: pl.Series, keep: pl.Series) -> pl.Series:
    if keep.all():
        return series
    return series.zip_with(keep.fill_null(False), _nulls(series.dtype, 1))


def _struct(dtype: pl.Struct, first: pl.Series, second: pl.Series | int | None) -> pl.Series:
    """Null where `first` is."""
    if not isinstance(second, pl.Series):
        second = pl.Series([second]).new_from_index(0, len(first))
    named = zip(dtype.fields, (first, second), strict=True)
    frame = pl.DataFrame([part.cast(field.dtype).alias(field.name) for field, part in named])
    return _where(frame.to_struct(), first.is_not_null())


def _in_turn(text: pl.Series, *readers: Reader) -> pl.Series:
    result = readers[0](text)
    if len(readers) == 1 or result.null_count() == text.null_count():
        return result
    unread = result.is_null() & text.is_not_null()
    rest = text.filter(unread)
    late = _in_turn(rest, *(readers[1:] if len(rest) > _FEW_ROWS else readers[-1:]))
    if len(rest) == len(text):
        return late
    if late.null_count() == len(late):
        return result
    if not result.dtype.is_nested():
        return result.scatter(unread.arg_true(), late)
    places = unread.cum_sum().clip(lower_bound=1) - 1
    return late.gather(places).zip_with(unread, result)


def _vouch(rows: Rows, given: pl.Series, result: pl.Series) -> pl.Series:
    if result.null_count() > given.null_count():
        unread = result.is_null() & given.is_not_null()
        if given.dtype == TEXT:
            blank = given.filter(unread).str.strip_chars() == ""
            if blank.any():
                unread = unread.scatter(unread.arg_true().filter(blank), False)
        rows.doubt(unread)
    return result


def _has_column_form(value: Any) -> bool:
    if isinstance(value, Decimal):
        sign, digits, exponent = value.as_tuple()
        small = len(digits) <= MAX_SCALE and 0 <= -int(exponent) <= MAX_SCALE
        return small and bool(value or not sign)
    if type(value) is int:
        return value.bit_length() < 64
    return type(value) in (str, float, bool, date, datetime)


def _python(dtype: pl.DataType, convert: Callable[..., Any], *settings: Any) -> Reader:
    """A reader for any column whose distinct values Polars gives to Python unchanged."""

    def attempt(given: Any) -> Any:
        try:
            value = convert(given, *settings)
        except ValueError:
            return None
        return value if _has_column_form(value) else None

    def read(given: pl.Series) -> pl.Series:
        distinct = given.unique()
        answers = to_series([attempt(each) for each in distinct.to_list()])
        if answers is None or answers.dtype == pl.Null:
            return _nulls(dtype, len(given))
        places = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
        return answers.gather(given.replace_strict(distinct, places, return_dtype=pl.UInt32))

    return read


class _Remembering:
    """Reads each distinct text once across tables. Looking one up is quicker than parsing it."""

    def __init__(self, dtype: pl.DataType, *readers: Reader) -> None:
        self._readers = readers
        self._nothing = self._known = (pl.Enum([]), pl.Series([], dtype=dtype))

    def __call__(self, text: pl.Series) -> pl.Series:
        texts, answers = self._known
        places = text.cast(texts, strict=False).to_physical()
        if places.null_count() > text.null_count():
            new = text.filter(places.is_null()).drop_nulls().unique()
            texts = pl.Enum(pl.concat([texts.categories, new], rechunk=True))
            answers = pl.concat([answers, _in_turn(new, *self._readers)], rechunk=True)
            places = text.cast(texts, strict=False).to_physical()
            small = texts.categories.str.len_bytes().sum() < 16 * _REMEMBERED_TEXTS
            self._known = (texts, answers) if small else self._nothing
        return answers.gather(places)


# Numbers


def _ungrouped(text: pl.Series, mark: str | None) -> pl.Series:
    """Digits with a decimal point and no other mark. Text that may be ambiguous gives null."""
    groups = GROUP_MARKS + (OTHER_MARK[mark] if mark else "")
    grouped = "|".join(f"(?:[{group}][0-9]{{3}})+" for group in groups)
    text = text.str.strip_chars()
    form = rf"^-?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouped}))(?:[{mark or '.'}][0-9]+)?$"
    plain = dict.fromkeys(groups, "") | ({",": "."} if mark == "," else {})
    return _where(text, text.str.contains(form)).str.replace_many(plain)


def _pointed(text: pl.Series, mark: str | None) -> pl.Series:
    """For a cast, which knows only the decimal point."""
    if mark != ",":
        return text
    ungrouped = _where(text, ~text.str.contains(".", literal=True))
    return ungrouped.str.replace(",", ".", literal=True)


def _ints(text: pl.Series) -> pl.Series:
    return text.cast(INT, strict=False)


def _floats(text: pl.Series) -> pl.Series:
    floats = text.cast(FLOAT, strict=False)
    sizes = floats.abs()
    # No text of five characters is so small that it vanishes. NaN is above every bound.
    return _where(floats, (sizes < EXACT_FLOATS) & ((sizes > 0) | (text.str.len_bytes() <= 5)))


def _decimals(text: pl.Series) -> pl.Series:
    point = text.str.find(".", literal=True)
    scale = (text.str.len_bytes() - point - 1).fill_null(0)
    units = _ints(text.str.replace(".", "", literal=True))
    # A leading point could hide a sign after it.
    sound = (scale <= MAX_SCALE) & point.ne_missing(0)
    if (zero := units == 0).any():
        sound &= ~(zero & text.str.starts_with("-"))
    return _struct(DECIMAL, _where(units, sound), scale.clip(upper_bound=MAX_SCALE))


@primitive(numbers.to_int)
def text_to_int(rows: Rows, value: Texts, mark: str | None) -> pl.Series:
    def spelt(text: pl.Series) -> pl.Series:
        return _ints(_ungrouped(text, mark).str.replace(r"\.00?$", ""))

    return _vouch(rows, value, _in_turn(value, _ints, spelt, _python(INT, numbers.to_int, mark)))


def _fractions(
    text: pl.Series, mark: str | None, cast: Reader, dtype: pl.DataType, convert: Callable[..., Any]
) -> pl.Series:
    return _in_turn(
        text,
        lambda text: cast(_pointed(text, mark)),
        lambda text: cast(_ungrouped(text, mark)),
        _python(dtype, convert, mark),
    )


@primitive(numbers.to_float)
def text_to_float(rows: Rows, value: Texts, mark: str | None) -> pl.Series:
    return _vouch(rows, value, _fractions(value, mark, _floats, FLOAT, numbers.to_float))


@primitive(numbers.to_decimal)
def text_to_decimal(rows: Rows, value: Texts, mark: str | None) -> pl.Series:
    return _vouch(rows, value, _fractions(value, mark, _decimals, DECIMAL, numbers.to_decimal))


@primitive(numbers.without_affixes)
def without_affixes(rows: Rows, value: Texts, pattern: str) -> pl.Series:
    return _python(TEXT, numbers.without_affixes, pattern)(value)


@primitive(numbers.to_int)
def int_to_int(rows: Rows, value: Ints, mark: str | None) -> pl.Series:
    return value


@primitive(numbers.to_int)
def float_to_int(rows: Rows, value: Floats, mark: str | None) -> pl.Series:
    whole = (value.abs() <= EXACT_FLOATS) & (value == value.floor())
    return _vouch(rows, value, _where(value, whole).cast(INT, strict=False))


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
    return _struct(DECIMAL, value, 0)


@primitive(numbers.to_decimal)
def float_to_decimal(rows: Rows, value: Floats, mark: str | None) -> pl.Series:
    # In this range Polars and `repr` both write the shortest digits, with no exponent.
    sizes = value.abs()
    positional = _where(value, sizes.is_between(1e-4, 1e11) | (sizes == 0))
    return _vouch(rows, value, _decimals(positional.cast(TEXT)))


def _trimmed(value: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A decimal's units and scale, without the zeros that end its fraction."""
    units, scale = value.struct.unnest().get_columns()
    while (spare := ((scale > 0) & (units % 10 == 0)).fill_null(False)).any():
        units, scale = (units // 10).zip_with(spare, units), scale - spare.cast(scale.dtype)
    return units, scale.cast(INT)


@primitive(numbers.decimal_places)
def decimal_places(rows: Rows, value: Decimals | Floats) -> pl.Series:
    return _trimmed(float_to_decimal(rows, value, None) if value.dtype == FLOAT else value)[1]


@primitive(numbers.digit_count)
def digit_count(rows: Rows, value: Decimals | Floats) -> pl.Series:
    units, scale = _trimmed(float_to_decimal(rows, value, None) if value.dtype == FLOAT else value)
    digits = units.cast(TEXT).str.strip_chars_start("-0").str.len_bytes().cast(INT)
    return digits.zip_with((digits > scale).fill_null(False), scale)


# Text and booleans


@primitive(words.to_text)
def to_text(rows: Rows, value: Texts | Ints | Bools) -> pl.Series:
    return value.cast(TEXT)


@lru_cache(maxsize=64)
def _boolean_reader(trues: tuple[str, ...], falses: tuple[str, ...]) -> Reader:
    return _Remembering(BOOL, _python(BOOL, words.to_boolean, trues, falses))


@primitive(words.to_boolean)
def to_boolean(
    rows: Rows, value: Texts | Ints | Bools, trues: tuple[str, ...], falses: tuple[str, ...]
) -> pl.Series:
    if value.dtype == BOOL:
        return value
    return _vouch(rows, value, _boolean_reader(trues, falses)(value.cast(TEXT)))


# Dates and times

_DIRECTIVES = {
    "year": ("%Y", "[1-9][0-9]{3}"),
    "month": ("%m", "[0-9]{2}"),
    "day": ("%d", "[0-9]{2}"),
    "hour": ("%H", "[0-9]{2}"),
    "minute": ("%M", "[0-9]{2}"),
    # Polars takes a leap second.
    "second": ("%S", "[0-5][0-9]"),
    "meridiem": ("%p", "[AP]M"),
}
_TRAILING_OFFSET = re.compile(r"(?:Z|[+-][0-9]{2}:?[0-9]{2})$")


@lru_cache(maxsize=256)
def _strptime_form(pattern: str) -> tuple[str, str] | None:
    """A format for Polars, and a regular expression for the texts that it reads as Python does.

    Both leave out an offset that ends the pattern.
    """
    letters, tokens = parser(pattern).letters, parser(pattern).tokens
    if "day" not in letters or ("hour" in letters and "minute" not in letters):
        return None
    tokens = tokens[:-1] if tokens[-1].part == "offset" else tokens
    edge = Token("", "")
    form = regex = ""
    for before, token, after in zip((edge, *tokens), tokens, (*tokens[1:], edge), strict=False):
        part, text = token
        if not part and re.fullmatch(r"[-/.,:_ T]+", text):
            directive, shape = text, text.replace(".", r"\.")
        elif part == "fraction" and before.text == "." and not after.numeric:
            form, directive, shape = form[:-1], "%.f", "[0-9]{1,6}"
        elif part == "month" and not token.numeric:
            directive, shape = "%b", f"(?:{'|'.join(name[:3] for name in MONTHS)})"
        elif part in _DIRECTIVES and text[0] not in "kK" and text not in ("yy", "uu"):
            directive, shape = _DIRECTIVES[part]
            directive = "%I" if text[0] == "h" else directive
            if part in ("month", "day", "hour") and not (before.numeric or after.numeric):
                shape = "[0-9]{1,2}"
        else:
            return None
        form, regex = form + directive, regex + shape
    return form, regex


def _seconds_east(zone: timezone) -> int:
    return zone.utcoffset(None) // timedelta(seconds=1)


def _written_offset(text: str | None) -> int | None:
    return None if text is None else _seconds_east(zone_of(text))


def _shape_of(text: str, pattern: str | None, strict: bool) -> tuple[str, str, str] | None:
    """The format and regular expression for texts like this, and the shape of their offset."""
    if not strict:
        pattern = next((it for it in patterns_of(text) if it.startswith(_ISO)), pattern)
    if pattern is None or (native := _strptime_form(pattern)) is None:
        return None
    if "offset" not in parser(pattern).letters:
        return *native, ""
    offset = _TRAILING_OFFSET.search(text)
    return offset and (*native, re.sub("[0-9]", "0", offset[0]).replace("-", "+"))


def _commonest_shape(text: pl.Series, pattern: str | None, strict: bool) -> pl.Series:
    """The datetimes that are written as most of a few examples are."""
    present = text.drop_nulls()
    examples = present.gather_every(len(present) // _EXAMPLES + 1).to_list()
    shapes = Counter(filter(None, (_shape_of(each, pattern, strict) for each in examples)))
    if not shapes:
        return _nulls(DATETIME, len(text))
    form, regex, tail = shapes.most_common(1)[0][0]
    regex += tail.replace("0", "[0-9]").replace("+", "[+-]")
    text = _where(text, text.str.contains(f"^{regex}$"))
    clock = text.str.head(-len(tail)) if tail else text
    local = clock.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    if tail in ("", "Z"):
        return _struct(DATETIME, local, 0 if tail else None)
    east = _python(INT, _written_offset)(text.str.tail(len(tail)))
    return _struct(DATETIME, _where(local, east.is_not_null()), east)


def _midnights(value: pl.Series) -> pl.Series:
    local = value.struct.field("local")
    days = local.dt.date()
    return _where(days, local == days.cast(_CLOCK))


@lru_cache(maxsize=64)
def _date_reader(pattern: str | None, strict: bool) -> Reader:
    def native(text: pl.Series) -> pl.Series:
        return _midnights(_commonest_shape(text, pattern, strict))

    return _Remembering(DATE, native, _python(DATE, moments.to_date, pattern, strict))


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
        native = [partial(_commonest_shape, pattern=pattern, strict=strict)] * _SHAPES_TRIED
        last = _python(DATETIME, moments.to_datetime, pattern, strict, None)
        value = _vouch(rows, value, _in_turn(value, *native, last))
    elif value.dtype == DATE:
        value = _struct(DATETIME, value, None)
    if zone is None:
        return value
    local, offset = value.struct.unnest().get_columns()
    offset = offset.fill_null(_python(INT, _offset_all_day, zone)(local.dt.date()))
    rows.doubt(offset.is_null() & local.is_not_null())
    return _struct(DATETIME, local, offset)


@lru_cache(maxsize=_REMEMBERED_TEXTS)
def _offset_all_day(day: date | None, zone: str) -> int | None:
    """Python's zone rules are asked, since those built into Polars may be of another year."""
    if day is None:
        return None
    ends = (moments.offset_in(zone, datetime.combine(day, at)) for at in (time.min, time.max))
    first, last = (_seconds_east(end) for end in ends)
    return first if first == last else None
