"""Reading values from text, in stages.

Text goes through readers in turn, cheapest first. A reader gives null for whatever it is not sure
of, and the next sees only those rows. The last is the Python conversion itself, once for each
distinct text.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

import polars as pl

from rowlift.engine.lift.primitives.composite import nulls_of, struct, where
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import BOOL, DECIMAL, INT, MAX_SCALE, to_series

Reader = Callable[[pl.Series], pl.Series]

_REMEMBERED_TEXTS = 1 << 16
_FEW_ROWS = 200
"""Python reads this many texts in the time that a reader takes to start."""


def in_turn(text: pl.Series, *readers: Reader) -> pl.Series:
    result = readers[0](text)
    if len(readers) == 1 or result.null_count() == text.null_count():
        return result
    unread = result.is_null() & text.is_not_null()
    rest = text.filter(unread)
    late = in_turn(rest, *(readers[1:] if len(rest) > _FEW_ROWS else readers[-1:]))
    if len(rest) == len(text):
        return late
    if late.null_count() == len(late):
        return result
    if not result.dtype.is_nested():
        return result.scatter(unread.arg_true(), late)
    places = unread.cum_sum().clip(lower_bound=1) - 1
    return late.gather(places).zip_with(unread, result)


def _has_column_form(value: Any) -> bool:
    if isinstance(value, Decimal):
        sign, digits, exponent = value.as_tuple()
        small = len(digits) <= MAX_SCALE and 0 <= -int(exponent) <= MAX_SCALE
        return small and bool(value or not sign)
    if type(value) is int:
        return value.bit_length() < 64
    return type(value) in (str, float, bool, date, datetime)


def per_distinct(dtype: pl.DataType, convert: Callable[..., Any], *settings: Any) -> Reader:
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
            return nulls_of(dtype, len(given))
        places = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
        return answers.gather(given.replace_strict(distinct, places, return_dtype=pl.UInt32))

    return read


class Remembering:
    """Reads each distinct text once across tables. Looking one up is quicker than parsing it."""

    def __init__(self, dtype: pl.DataType, *readers: Reader) -> None:
        self._readers = readers
        self._nothing = self._known = (pl.Enum([]), pl.Series([], dtype=dtype))

    def recall(self, text: pl.Series) -> pl.Series | None:
        """The values, if every text has been read before and has one."""
        texts, answers = self._known
        # Try a few rows first, to fail cheaply on a table in another spelling.
        for some in (text.head(_FEW_ROWS), text):
            found = answers.gather(some.cast(texts, strict=False).to_physical())
            if found.null_count() > some.null_count():
                return None
        return found

    def __call__(self, text: pl.Series) -> pl.Series:
        texts, answers = self._known
        places = text.cast(texts, strict=False).to_physical()
        if places.null_count() > text.null_count():
            new = text.filter(places.is_null()).drop_nulls().unique()
            texts = pl.Enum(pl.concat([texts.categories, new], rechunk=True))
            answers = pl.concat([answers, in_turn(new, *self._readers)], rechunk=True)
            places = text.cast(texts, strict=False).to_physical()
            small = texts.categories.str.len_bytes().sum() < 16 * _REMEMBERED_TEXTS
            self._known = (texts, answers) if small else self._nothing
        return answers[places]


def read_decimals(text: pl.Series) -> pl.Series:
    point = text.str.find(".", literal=True)
    scale = (text.str.len_bytes() - point - 1).fill_null(0)
    units = text.str.replace(".", "", literal=True).cast(INT, strict=False)
    # A leading point could hide a sign after it.
    sound = (scale <= MAX_SCALE) & point.ne_missing(0)
    if (zero := units == 0).any():
        sound &= ~(zero & text.str.starts_with("-"))
    return struct(DECIMAL, where(units, sound), scale.clip(upper_bound=MAX_SCALE))


def _raises(text: str, parse: Callable[[str], object], error: type[Exception]) -> bool:
    try:
        parse(text)
    except error:
        return True
    return False


def settle_unread(
    rows: Rows,
    candidates: pl.Series,
    result: pl.Series,
    parse: Callable[[str], object],
    error: type[Exception],
) -> pl.Series:
    """Fail or doubt the rows with no result. Those that were not even candidates are errors."""
    if not result.has_nulls() and not rows.trial:
        return result
    refused = result.is_null()
    if rows.catcher and result.null_count() > candidates.null_count():
        # Python may give a value that no column holds, such as a decimal NaN.
        ask = per_distinct(BOOL, partial(_raises, parse=parse, error=error))
        unread = refused & candidates.is_not_null()
        rows.doubt(unread & ~ask(candidates.zip_with(unread, pl.Series([""])).fill_null("")))
    rows.fail(refused, error)
    return result
