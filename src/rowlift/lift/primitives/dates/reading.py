"""`strptime` and `fromisoformat`, through the readers that a schema's dates go through."""

import _strptime  # type: ignore[import-not-found]
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache, partial

import polars as pl

from rowlift.columns.values import DATE, DATETIME
from rowlift.lift.errors import NoForm
from rowlift.lift.masks import flags_of
from rowlift.lift.primitives.composite import per_distinct, settle_unread, where
from rowlift.lift.primitives.parsers import Reader, _commonest_shape, _in_turn, _Remembering
from rowlift.lift.primitives.regex.dialect import translated
from rowlift.lift.registry import Texts, primitive
from rowlift.lift.rows import Rows
from rowlift.spelling.patterns import parser

_DAY_LETTERS = {"Y": "yyyy", "y": "yy", "m": "MM", "b": "MMM", "B": "MMMM", "d": "dd"}
_CLOCK_LETTERS = {"H": "HH", "I": "hh", "M": "mm", "S": "ss", "f": "SSSSSS", "p": "a", "z": "XXX"}
_OTHER_DIRECTIVES = "aAj%"
_ISO_FORM = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[+-][0-9]{2}:[0-9]{2})?)?$"
)
_ANY_OFFSET = r"(?:Z|[+-][\d:.]+)"
_SHAPES_TRIED = 4


def _in_python(dtype: pl.DataType, parse: Callable[[str], object]) -> Reader:
    return per_distinct(dtype, lambda text: None if text is None else parse(text))


def _strptime_with(text: str, form: str) -> datetime:
    return datetime.strptime(text, form)


def _java_pattern(form: str) -> str | None:
    """The same format in the letters that schemas use, if they can say it."""
    letters = _DAY_LETTERS | _CLOCK_LETTERS
    with suppress(KeyError, ValueError):
        if re.fullmatch(r"(?:%[^%]|[-/.,: T])+Z?", form):
            pieces = re.findall("%.|.", form)
            pattern = "".join(
                letters[piece[1]] if piece[0] == "%" else f"'{piece}'" if piece in "TZ" else piece
                for piece in pieces
            )
            parser(pattern)
            return pattern
    return None


@lru_cache(maxsize=64)
def _strptime_reader(form: str) -> tuple[str, Reader]:
    """A regular expression that every readable text matches, and a reader for those that do."""
    directives = set(re.findall("%(.?)", form))
    if unknown := directives - {*_DAY_LETTERS, *_CLOCK_LETTERS, *_OTHER_DIRECTIVES}:
        raise NoForm(f"%{min(unknown)} in a date format has no lifted form")
    patterns = _strptime.TimeRE()
    patterns["z"] = _ANY_OFFSET
    try:
        _strptime.TimeRE().compile(form)
    except re.error:
        raise NoForm("a date format that repeats a part has no lifted form") from None
    # A schema reads `Z` as an offset, and here it is only a letter.
    ending = "Z" if form.endswith("Z") else ""
    java = _java_pattern(form.removesuffix(ending))

    def native(text: pl.Series) -> pl.Series:
        text = where(text, text.str.ends_with("Z")).str.strip_suffix("Z") if ending else text
        return _commonest_shape(text, java, True)

    readers: list[Reader] = [native] * (2 if "z" in directives else 1) if java else []
    readers.append(_in_python(DATETIME, partial(_strptime_with, form=form)))
    if directives.isdisjoint(_CLOCK_LETTERS):
        return patterns.pattern(form), _Remembering(DATETIME, *readers)
    return patterns.pattern(form), lambda text: _in_turn(text, *readers)


@primitive(datetime.strptime)
def parse(rows: Rows, text: Texts, form: str, /) -> pl.Series:
    shape, read = _strptime_reader(form)
    source, unsure = translated(re.compile(shape, re.IGNORECASE)).source_for(rows, text)
    rows.doubt(unsure)
    candidates = where(text, text.str.contains(rf"\A{source}\z"))
    if rows.active is not True:
        candidates = where(candidates, flags_of(rows.active, rows.height))
    in_python = partial(_strptime_with, form=form)
    return settle_unread(rows, candidates, read(candidates), in_python, ValueError)


def _common_iso(text: pl.Series) -> pl.Series:
    return _commonest_shape(text, None, False)


def _may_be_iso(text: pl.Series) -> pl.Series:
    return where(text, text.str.contains("^[0-9]{4}"))


@primitive(datetime.fromisoformat)
def parse_iso_datetime(rows: Rows, text: Texts, /) -> pl.Series:
    def native(text: pl.Series) -> pl.Series:
        usual = where(text, text.str.contains(_ISO_FORM))
        return _in_turn(usual, *[_common_iso] * _SHAPES_TRIED, last)

    last = _in_python(DATETIME, datetime.fromisoformat)
    result = _in_turn(text, native, lambda rest: last(_may_be_iso(rest)))
    candidates = _may_be_iso(text) if result.has_nulls() else text
    return settle_unread(rows, candidates, result, datetime.fromisoformat, ValueError)


@lru_cache(maxsize=1)
def _iso_date_reader() -> Reader:
    def native(text: pl.Series) -> pl.Series:
        usual = where(text, text.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$"))
        return _common_iso(usual).struct.field("local").dt.date()

    last = _in_python(DATE, date.fromisoformat)
    return _Remembering(DATE, native, last)


@primitive(date.fromisoformat)
def parse_iso_date(rows: Rows, text: Texts, /) -> pl.Series:
    result = _iso_date_reader()(text)
    # Whatever Python can read here has a column form.
    rows.fail(result.is_null(), ValueError)
    return result
