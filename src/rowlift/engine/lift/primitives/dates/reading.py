"""`strptime` and `fromisoformat`, through the readers that a schema's dates go through."""

import _strptime  # type: ignore[import-not-found]
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache, partial

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import flags_of
from rowlift.engine.lift.primitives.clock_shapes import SHAPES_TRIED, commonest_shape, strptime_form
from rowlift.engine.lift.primitives.composite import (
    parts,
    struct,
    where,
)
from rowlift.engine.lift.primitives.dates.counts import DAY
from rowlift.engine.lift.primitives.readers import (
    Reader,
    Remembering,
    in_turn,
    per_distinct,
    settle_unread,
)
from rowlift.engine.lift.primitives.regex.dialect import translated
from rowlift.engine.lift.registry import Texts, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import DATE, DATETIME

_OF_DAY, _OF_CLOCK = set("YymbBdaAj%"), set("HIMSfpz")
_LETTERS = {"Y": "yyyy", "m": "MM", "b": "MMM", "d": "dd", "H": "HH", "I": "hh", "M": "mm"}
_LETTERS |= {"S": "ss", "f": "SSSSSS", "p": "a", "z": "XXX"}
_ISO_FORM = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[+-][0-9]{2}:[0-9]{2})?)?$"
)
_ANY_OFFSET = r"(?:Z|[+-][\d:.]+)"


def _in_python(dtype: pl.DataType, parse: Callable[[str], object]) -> Reader:
    return per_distinct(dtype, lambda text: None if text is None else parse(text))


def _strptime_with(text: str, form: str) -> datetime:
    return datetime.strptime(text, form)


def _directives(form: str) -> set[str]:
    return set(re.findall("%(.?)", form))


def _native(form: str) -> Reader | None:
    """A schema's column reader for this format, if pattern letters can express it."""
    # A schema reads `Z` as an offset, and here it is only a letter.
    bare = form.removesuffix("Z")
    if not re.fullmatch(r"(?:%[YmbdHIMSfpz]|[-/.,: T])+", bare):
        return None
    pattern = re.sub("%(.)", lambda directive: _LETTERS[directive[1]], bare.replace("T", "'T'"))
    try:
        if strptime_form(pattern) is None:
            return None
    except ValueError:
        return None

    def read(text: pl.Series) -> pl.Series:
        if bare != form:
            text = where(text, text.str.ends_with("Z")).str.strip_suffix("Z")
        return commonest_shape(text, pattern, True)

    return read


def _clock_alone(form: str) -> Reader | None:
    read = _native("%Y-%m-%d " + form) if _directives(form) <= _OF_CLOCK else None
    return read and (lambda text: read("1900-01-01 " + text))


def _day_then_clock(form: str) -> Reader | None:
    """Read the day and the clock separately. Days repeat, so Python reads each only once."""
    halves = re.fullmatch(r"(.*\S) (%[HI]\S*(?: \S+)*)", form)
    if not halves or not _directives(halves[1]) <= _OF_DAY:
        return None
    read_day, read_clock = _strptime_reader(halves[1])[1], _clock_alone(halves[2])
    cut = rf"^(.*\S) (\S+(?: \S+){{{halves[2].count(' ')}}})$"
    if read_clock is None:
        return None

    def read(text: pl.Series) -> pl.Series:
        day, rest = text.str.extract_groups(cut).struct.unnest().get_columns()
        clock, offset = parts(read_clock(rest))
        return struct(DATETIME, parts(read_day(day))[0] + clock % DAY, offset)

    return read


@lru_cache(maxsize=64)
def _strptime_reader(form: str) -> tuple[str, Reader]:
    """A regular expression that every readable text matches, and a reader for those that do."""
    directives = _directives(form)
    if unknown := directives - _OF_DAY - _OF_CLOCK:
        raise NoForm(f"%{min(unknown)} in a date format has no lifted form")
    patterns = _strptime.TimeRE()
    try:
        patterns.compile(form)
    except re.error:
        raise NoForm("a date format that repeats a part has no lifted form") from None
    # From Python 3.15 on, the offset may be left out.
    patterns["z"] = _ANY_OFFSET + ("?" if re.fullmatch(patterns["z"], "") else "")
    last = _in_python(DATETIME, partial(_strptime_with, form=form))
    if directives <= _OF_DAY:
        return patterns.pattern(form), Remembering(DATETIME, *filter(None, (_native(form), last)))
    first = _native(form) or _clock_alone(form) or _day_then_clock(form)
    if first is None:
        raise NoForm(f"reading a date and time as {form} has no lifted form")
    # Each pass reads offsets of one shape.
    turns = [first] * (2 if "z" in directives else 1)
    return patterns.pattern(form), lambda text: in_turn(text, *turns, last)


@primitive(datetime.strptime)
def parse(rows: Rows, text: Texts, form: str, /) -> pl.Series:
    shape, read = _strptime_reader(form)
    if (
        isinstance(read, Remembering)
        and not rows.trial
        and (known := read.recall(text)) is not None
    ):
        return known
    source, unsure = translated(re.compile(shape, re.IGNORECASE)).source_for(rows, text)
    rows.doubt(unsure)
    candidates = where(text, text.str.contains(rf"\A{source}\z"))
    if rows.active is not True:
        candidates = where(candidates, flags_of(rows.active, rows.height))
    in_python = partial(_strptime_with, form=form)
    return settle_unread(rows, candidates, read(candidates), in_python, ValueError)


def _common_iso(text: pl.Series) -> pl.Series:
    return commonest_shape(text, None, False)


def _may_be_iso(text: pl.Series) -> pl.Series:
    return where(text, text.str.contains("^[0-9]{4}"))


@primitive(datetime.fromisoformat)
def parse_iso_datetime(rows: Rows, text: Texts, /) -> pl.Series:
    def native(text: pl.Series) -> pl.Series:
        usual = where(text, text.str.contains(_ISO_FORM))
        return in_turn(usual, *[_common_iso] * SHAPES_TRIED, last)

    last = _in_python(DATETIME, datetime.fromisoformat)
    result = in_turn(text, native, lambda rest: last(_may_be_iso(rest)))
    candidates = _may_be_iso(text) if result.has_nulls() else text
    return settle_unread(rows, candidates, result, datetime.fromisoformat, ValueError)


@lru_cache(maxsize=1)
def _iso_date_reader() -> Reader:
    def native(text: pl.Series) -> pl.Series:
        usual = where(text, text.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$"))
        return _common_iso(usual).struct.field("local").dt.date()

    last = _in_python(DATE, date.fromisoformat)
    return Remembering(DATE, native, last)


@primitive(date.fromisoformat)
def parse_iso_date(rows: Rows, text: Texts, /) -> pl.Series:
    result = _iso_date_reader()(text)
    # Every date that Python can read here fits a column, so a null means that it raises.
    rows.fail(result.is_null(), ValueError)
    return result
