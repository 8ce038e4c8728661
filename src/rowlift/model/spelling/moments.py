"""Dates and times from text and from each other.

A `strict` pattern is one that the schema gives, and all text must follow it. Otherwise it was
settled from the file, and fixes only whether the day or the month leads: text whose shape has one
reading under that order is taken too. With no pattern, text must be in an ISO 8601 form.
"""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timezone
from typing import Any

from rowlift.model.spelling.faults import Ambiguous, Unfit
from rowlift.model.spelling.nanoseconds import nanoseconds_of, with_nanoseconds
from rowlift.model.spelling.patterns import FIRST_SHORT_YEAR, parser
from rowlift.model.spelling.shapes import has_short_year, is_iso, order_of, patterns_of

_PLAIN_TIME = "(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){1,2}"
_MIDNIGHT = r"[ T](?:0?0:00(?::00(?:\.0{1,9})?)?|12:00(?::00)?\sAM)$"
"""What a spreadsheet or a database may add to a date."""


def to_date(value: Any, pattern: str | None, strict: bool) -> date | None:
    if type(value) is date:
        return value
    moment = _moment(value, pattern, strict, "date")
    if moment is None:
        return None
    if moment.time() != time.min or nanoseconds_of(moment):
        raise Unfit("has a time of day", "use the type datetime")
    return moment.date()


def to_datetime(value: Any, pattern: str | None, strict: bool, zone: str | None) -> datetime | None:
    """Convert to a datetime, keeping any offset. A naive value takes the offset of `zone`."""
    moment = _moment(value, pattern, strict, "datetime")
    if moment is None or zone is None or moment.tzinfo is not None:
        return moment
    return with_nanoseconds(moment.replace(tzinfo=offset_in(zone, moment)), nanoseconds_of(moment))


def offset_in(zone: str, clock: datetime) -> timezone:
    from zoneinfo import ZoneInfo

    rules = ZoneInfo(zone)
    before, after = (rules.utcoffset(clock.replace(fold=fold)) for fold in (0, 1))
    assert before is not None and after is not None
    if before != after:
        raise Unfit(f"is a time that clocks in {zone} {'skip' if before < after else 'repeat'}")
    return timezone(before) if before else UTC


def to_time(value: Any, pattern: str | None) -> time | None:
    if value is None or isinstance(value, time):
        return value
    if isinstance(value, str):
        if not (text := value.strip()):
            return None
        if pattern is None and re.fullmatch(_PLAIN_TIME, text):
            return time.fromisoformat(text)
        for candidate in (pattern,) if pattern else patterns_of(text):
            if not parser(candidate).has_date and (moment := _read(text, candidate, "time")):
                return with_nanoseconds(moment.timetz(), nanoseconds_of(moment))
    raise Unfit(f"is not a time of the form {pattern or 'HH:mm:ss'}")


def _moment(value: Any, pattern: str | None, strict: bool, kind: str) -> datetime | None:
    if strict and type(value) is int and 0 <= value < 10**17:
        value = str(value)
    if isinstance(value, str):
        if not (text := value.strip()):
            return None
        if pattern and (moment := _read(text, pattern, kind)):
            return moment
        if not strict and (moment := _by_shape(text, pattern, kind)):
            return moment
        bare = strict and re.sub(_MIDNIGHT, "", text)
        if pattern and bare and bare != text and (moment := _read(bare, pattern, kind)):
            return moment
        hint = "" if strict else "set pattern if the whole column is written another way"
        raise Unfit(f"is not a {kind} of the form {pattern or 'yyyy-MM-dd'}", hint)
    if value is None or isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    raise Unfit(f"is not a {kind}")


def _read(text: str, pattern: str, kind: str) -> datetime | None:
    try:
        return parser(pattern)(text)
    except ValueError as error:
        raise Unfit(f"is not a valid {kind} of the form {pattern}: {error}") from None


def readings_of(text: str) -> dict[str, datetime]:
    """Each pattern in which the text is a real date, with what it then means."""
    readings = {}
    for pattern in patterns_of(text):
        try:
            if parser(pattern).has_date and (moment := parser(pattern)(text)):
                readings[pattern] = moment
        except ValueError:
            continue
    return readings


def _by_shape(text: str, settled: str | None, kind: str) -> datetime | None:
    candidates = patterns_of(text)
    if not candidates or not parser(candidates[0]).has_date:
        return None
    first = candidates[0]
    if has_short_year(first):
        # In a column that is otherwise sound, or in an ISO-like date, a short year is just a bad
        # value.
        if not settled and not first.startswith("dd-MM-") and (readings := readings_of(text)):
            years = f"which reads yy as {FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}"
            raise Ambiguous(text, "in more than one century", f"{_set_pattern(readings)}, {years}")
        return None
    if len(candidates) == 1:
        return _read(text, first, kind) if settled or is_iso(first) else None
    if order := settled and order_of(settled):
        return _read(text, candidates[order == "month"], kind)
    readings = readings_of(text)
    if len(readings) < 2:
        return None
    day_first, month_first = readings.values()
    if day_first != month_first:
        either = f"{day_first.date()} or {month_first.date()}"
        raise Ambiguous(text, either, _set_pattern(readings))
    return day_first


def _set_pattern(readings: dict[str, datetime]) -> str:
    return "set " + " or ".join(f'pattern: "{pattern}"' for pattern in readings) + " on the field"
