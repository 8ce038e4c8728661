"""Date patterns in Java's letters, such as `dd/MM/yyyy`. Names are English in every locale."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple

from rowlift.model.spelling.nanoseconds import nanoseconds_of, with_nanoseconds

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FIRST_SHORT_YEAR = 1969
"""`yy` reads as a year in the century that starts here."""

MONTH_NAME = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|Sept"
WEEKDAY_NAME = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in WEEKDAYS)
MERIDIEM = r"[AP]M|[AP]\.M\."
OFFSET = r"(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|Z|UTC|GMT"
SPACE = "[ \t\u00a0\u202f]"

# Each letter's part of a moment, and how often it may be repeated.
_LETTERS = {
    "y": ("year", 4),
    "u": ("year", 4),
    "M": ("month", 4),
    "L": ("month", 4),
    "d": ("day", 2),
    "D": ("day_of_year", 3),
    "E": ("weekday", 4),
    **dict.fromkeys("HkhK", ("hour", 2)),
    "a": ("meridiem", 1),
    "m": ("minute", 2),
    "s": ("second", 2),
    "S": ("fraction", 9),
    **dict.fromkeys("XxZz", ("offset", 3)),
}
_CALENDAR_PARTS = frozenset({"year", "month", "day", "day_of_year", "weekday"})
_HOURS = {"H": range(24), "k": range(1, 25), "h": range(1, 13), "K": range(12)}
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}
_TOKEN = re.compile(r"([A-Za-z])\1*|'((?:[^']|'')*)'|[^A-Za-z']")


class Token(NamedTuple):
    """A run of one letter, or literal text, whose `part` is empty."""

    part: str
    text: str

    @property
    def numeric(self) -> bool:
        named = self.part == "month" and len(self.text) > 2
        return not named and self.part not in ("", "weekday", "meridiem", "offset")


@lru_cache(maxsize=512)
def tokens_of(pattern: str) -> tuple[Token, ...]:
    """Split a pattern into tokens. Raises ValueError, with the cause, for a bad pattern."""
    if re.search("%[A-Za-z]", pattern):
        raise ValueError("patterns use letters such as dd/MM/yyyy, not % codes")
    if pattern.count("'") % 2:
        raise ValueError("a quote is never closed")
    tokens = []
    for match in _TOKEN.finditer(pattern):
        text, letter, quoted = match[0], match[1], match[2]
        if letter == "Y":
            raise ValueError('"Y" is the year of a numbered week; write the year as yyyy')
        if letter and letter not in _LETTERS:
            raise ValueError(f"\"{letter}\" is not a pattern letter; quote text, as in '{letter}'")
        if letter and len(text) > _LETTERS[letter][1]:
            raise ValueError(f'"{text}" has too many letters')
        if text in "[]":
            raise ValueError("optional sections are not supported; quote a bracket, as in '['")
        if quoted is not None:
            text = quoted.replace("''", "'") or "'"
        tokens.append(Token(_LETTERS[letter][0] if letter else "", text))
    parts = {token.part for token in tokens}
    if parts <= {""}:
        raise ValueError("it has no pattern letters")
    if {"month", "day_of_year"} <= parts:
        raise ValueError('"D" is the day of the year; write the day of the month as dd')
    return tuple(tokens)


def formatter(pattern: str) -> Callable[[date | datetime | time], str]:
    """Make a formatter. It writes a date as its midnight, and a naive value with no offset."""
    tokens = tokens_of(pattern)
    writers = [_writer(token) for token in tokens]
    needs_date = any(token.part in _CALENDAR_PARTS for token in tokens)

    def write(value: date | datetime | time) -> str:
        if isinstance(value, time):
            if needs_date:
                raise ValueError(f"a time of day has no date to write as {pattern}")
        elif not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
        return "".join([writer(value) for writer in writers])

    return write


# Functions rather than attribute names, so that the lifter can follow them.
_NUMBERS: dict[str, Callable[[Any], int]] = {
    "year": lambda value: value.year,
    "month": lambda value: value.month,
    "day": lambda value: value.day,
    "minute": lambda value: value.minute,
    "second": lambda value: value.second,
}


def _writer(token: Token) -> Callable[[Any], str]:
    part, text = token
    width = len(text)
    letters = 3 if width < 4 else None
    match part:
        case "":
            return lambda value: text
        case "year" if width == 2:
            return lambda value: f"{value.year % 100:02}"
        case "month" if width > 2:
            return lambda value: MONTHS[value.month - 1][:letters]
        case "weekday":
            return lambda value: WEEKDAYS[value.weekday()][:letters]
        case "day_of_year":
            return lambda value: str(value.timetuple().tm_yday).zfill(width)
        case "hour":
            hours = _HOURS[text[0]]
            return lambda value: str(hours[(value.hour - hours.start) % len(hours)]).zfill(width)
        case "meridiem":
            return lambda value: "AM" if value.hour < 12 else "PM"
        case "fraction":
            return lambda v: f"{v.microsecond:06}{nanoseconds_of(v):03}"[:width]
        case "offset":
            return lambda value: _write_offset(value, text)
    number = _NUMBERS[part]
    return lambda value: str(number(value)).zfill(width)


def _write_offset(value: datetime | time, letters: str) -> str:
    offset = value.utcoffset()
    if offset is None:
        return ""
    if letters[0] == "z":
        return value.tzname() or ""
    if letters[0] == "X" and not offset:
        return "Z"
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    start = f"{'-' if offset < timedelta() else '+'}{hours:02}"
    if letters in ("X", "x") and not minutes:
        return start
    return f"{start}{':' if letters in ('XXX', 'xxx') else ''}{minutes:02}"


class Parser:
    """Reads text by a pattern. It forgives missing zeros and case, but no impossible value."""

    def __init__(self, pattern: str) -> None:
        self.tokens = tokens_of(pattern)
        self.letters = {token.part: token.text for token in self.tokens if token.part}
        """The letters that stand for each part that the pattern has."""
        self.has_date = not _CALENDAR_PARTS.isdisjoint(self.letters)
        self._check()
        self._match = re.compile(self._regex(), re.IGNORECASE | re.ASCII).fullmatch

    def _check(self) -> None:
        letters = self.letters
        parts = [token.part for token in self.tokens if token.part]
        if repeated := next((part for part in letters if parts.count(part) > 1), None):
            raise ValueError(f"it has the {repeated} twice; MM is the month and mm the minute")
        if "minute" in letters and "hour" not in letters:
            raise ValueError('"m" is the minute; write the month as MM, or add the hour')
        if self.has_date and "year" not in letters:
            raise ValueError("it has no year; MM is the month and mm the minute")
        if "day" in letters and "month" not in letters:
            raise ValueError("it has a day but no month")
        if "fraction" in letters and "second" not in letters:
            raise ValueError('"S" is a fraction of a second; write the second as ss')
        if letters.get("hour", "H")[0] in "hK" and "meridiem" not in letters:
            raise ValueError('"h" is the hour on a 12-hour clock; write HH, or add "a" for AM/PM')
        if "meridiem" in letters and letters.get("hour", "H")[0] in "Hk":
            raise ValueError('"a" is AM or PM, so write the hour as hh')

    def _regex(self) -> str:
        numeric = [False, *(token.numeric for token in self.tokens), False]
        pieces = []
        for index, token in enumerate(self.tokens):
            if token.part:
                crowded = numeric[index] or numeric[index + 2]
                pieces.append(f"(?P<{token.part}>{_part_regex(token, crowded)})")
            else:
                pieces += [f"{SPACE}*+" if it == " " else re.escape(it) for it in token.text]
        # A space in the pattern stands for one or more, so digits cannot run together.
        return re.sub(rf"(?:{re.escape(SPACE)}\*\+)+", f"{SPACE}++", "".join(pieces))

    def __call__(self, text: str) -> datetime | None:
        """None if the text is not of this shape, ValueError if it names no real moment.

        Without a date in the pattern, the day is the first of year 1.
        """
        match = self._match(text)
        if match is None:
            return None
        found = match.groupdict()
        fraction = found.get("fraction", "").ljust(9, "0")
        month = found.get("month", "1")
        moment = datetime(
            _year(found.get("year", "1")),
            int(month) if month.isdigit() else _MONTH_NUMBERS[month[:3].lower()],
            int(found.get("day", 1)),
            self._hour(found),
            int(found.get("minute", 0)),
            int(found.get("second", 0)),
            int(fraction[:6]),
            zone_of(found["offset"].upper()) if "offset" in found else None,
        )
        if "day_of_year" in found:
            day = int(found["day_of_year"])
            if not 1 <= day <= date(moment.year, 12, 31).timetuple().tm_yday:
                raise ValueError("day is out of range for year")
            moment += timedelta(day - 1)
        if "weekday" in found and found["weekday"][:3].title() != WEEKDAYS[moment.weekday()][:3]:
            raise ValueError(f"that day is a {WEEKDAYS[moment.weekday()]}")
        return with_nanoseconds(moment, int(fraction[6:]))

    def _hour(self, found: dict[str, str]) -> int:
        if "hour" not in found:
            return 0
        hour, hours = int(found["hour"]), _HOURS[self.letters["hour"][0]]
        if hour not in hours:
            raise ValueError(f"hour must be in {hours[0]}..{hours[-1]}")
        return hour % len(hours) + (12 if found.get("meridiem", "a")[0] in "Pp" else 0)


parser = lru_cache(maxsize=512)(Parser)


def _part_regex(token: Token, crowded: bool) -> str:
    """The regex for one token. Adjacent numbers must have exactly the pattern's widths."""
    part, width = token.part, len(token.text)
    if not token.numeric:
        names = {"month": MONTH_NAME, "weekday": WEEKDAY_NAME, "meridiem": MERIDIEM}
        return names.get(part, OFFSET)
    if part == "year":
        return r"\d\d" if width == 2 else r"\d{4}"
    widest = {"fraction": 9, "day_of_year": 3}.get(part, 2)
    if crowded:
        return rf"\d{{{width if part == 'fraction' else widest}}}"
    return rf"\d{{1,{widest}}}"


def _year(digits: str) -> int:
    if len(digits) == 2:
        return FIRST_SHORT_YEAR + (int(digits) - FIRST_SHORT_YEAR) % 100
    return int(digits)


@lru_cache(maxsize=256)
def zone_of(text: str) -> timezone:
    signed = text.lstrip("UTCGMZ")
    if not signed:
        return UTC
    digits = signed[1:].replace(":", "")
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    if hours > 23 or minutes > 59:
        raise ValueError("offset is out of range")
    offset = timedelta(hours=hours, minutes=minutes)
    return timezone(-offset if signed[0] == "-" else offset) if offset else UTC
