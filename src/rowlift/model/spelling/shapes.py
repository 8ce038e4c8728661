"""The patterns that a date or time could have been written in, told from its shape."""

from __future__ import annotations

import re
from functools import lru_cache

from rowlift.model.spelling.patterns import (
    MERIDIEM,
    MONTH_NAME,
    OFFSET,
    SPACE,
    WEEKDAY_NAME,
    parser,
)

_LONGEST = 80
_ZEROED = str.maketrans("123456789", "000000000")
_FLAGS = re.IGNORECASE | re.ASCII
_YEAR = "(?P<y>0000|00)"
_NAME = f"(?P<MMM>{MONTH_NAME})"
_DAY = "(?P<dd>00?)"
_ORDINAL = f"{_DAY}(?:st|nd|rd|th)?"
_GAP = r"(?:[-/]|[.,]? ?)"
_DATES = [
    rf"(?:(?P<EEE>{WEEKDAY_NAME}),? )?{date}(?!0)"
    for date in (
        rf"(?P<y>0000)([-/.])(?P<MM>00?)\3{_DAY}",
        r"(?P<y>0000)(?P<MM>00)(?P<dd>00)",
        rf"{_DAY}([-/]|\. ?)(?P<MM>00?)\3{_YEAR}",
        rf"{_ORDINAL}{_GAP}{_NAME}{_GAP}{_YEAR}",
        rf"{_NAME}{_GAP}{_ORDINAL}(?:[-/]|,? |,){_YEAR}",
        rf"(?P<y>0000)[-/ ]{_NAME}[-/ ]{_DAY}",
    )
]
_CLOCK = (
    r"(?P<HH>00?)(?::(?P<mm>00)(?::(?P<ss>00)(?:[.,](?P<SSS>0{1,9}))?)?|(?= ?[AP]))"
    rf"(?: ?(?P<a>{MERIDIEM}))?(?: ?(?P<XXX>{OFFSET}))?"
)
_TIME_AFTER_DATE = rf"(?:[T:]|,? | at ){_CLOCK}"
_BASIC_TIME = rf"T(?P<HH>00)(?P<mm>00)(?P<ss>00)(?P<XXX>{OFFSET})?"


def patterns_of(text: str) -> tuple[str, ...]:
    """The patterns that may fit the text. If day and month could swap, day-first comes first."""
    return _patterns(text.translate(_ZEROED)) if len(text) <= _LONGEST else ()


@lru_cache(maxsize=1024)
def _patterns(shape: str) -> tuple[str, ...]:
    shape = re.sub(f"{SPACE}+", " ", shape)
    if clock := _whole(_CLOCK, shape):
        return (_spell(clock),)
    for form in _DATES:
        if not (day := re.match(form, shape, _FLAGS)):
            continue
        pattern, rest = _spell(day), shape[day.end() :]
        if clock := _whole(_TIME_AFTER_DATE, rest) or _whole(_BASIC_TIME, rest):
            pattern += _spell(clock)
        elif rest:
            continue
        if order_of(pattern):
            return pattern, re.sub(r"dd(\W+)MM", r"MM\1dd", pattern)
        return (pattern,)
    return ()


def _whole(form: str, shape: str) -> re.Match[str] | None:
    """Match the whole shape. Patterns compile on first use, so runs with ISO dates start sooner."""
    return re.fullmatch(form, shape, _FLAGS)


def _spell(match: re.Match[str]) -> str:
    """Build a date pattern from a match. Group names are its letters, and the rest is literal."""
    found = {name: text for name, text in match.groupdict().items() if text}
    pattern, position = "", 0
    for name, text in found.items():
        between = match.string[position : match.start(name)]
        pattern += re.sub("[A-Za-z]+", r"'\g<0>'", between)
        if name == "y":
            pattern += "y" * len(text)
        else:
            pattern += "hh" if name == "HH" and "a" in found else name
        position = match.end(name)
    return pattern


@lru_cache(maxsize=512)
def order_of(pattern: str) -> str | None:
    """Which of "day" and "month" leads, in a pattern whose digits alone would not tell."""
    parts = [token.part for token in parser(pattern).tokens if token.numeric]
    return parts[0] if sorted(parts[:2]) == ["day", "month"] else None


def is_iso(pattern: str) -> bool:
    return pattern.startswith(("yyyy-MM-dd", "yyyyMMdd"))


def has_short_year(pattern: str) -> bool:
    return parser(pattern).letters.get("year") == "yy"
