"""Dates, times and durations as counts of nanoseconds, and as Python values that lose none."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from rowlift.model.spelling.nanoseconds import NanoDatetime, NanoDuration, NanoTime

Kind = Literal["date", "time", "datetime", "duration"]

SECOND = 10**9
DAY = 86_400 * SECOND
UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ERA = 146_097 * DAY
"""400 years, after which the calendar repeats."""
_FRACTION = re.compile(r"\.(\d+)")


class Distant(str):
    """The ISO text of a value that Python cannot hold, such as a date in the year 10000."""

    __slots__ = ()
    kind: ClassVar[Kind]


class DistantDate(Distant):
    kind = "date"


class DistantTime(Distant):
    kind = "time"


class DistantDatetime(Distant):
    kind = "datetime"


class DistantDuration(Distant):
    kind = "duration"


@cache
def zone_named(name: str) -> tzinfo:
    if name[0] in "+-":
        offset = datetime.strptime(name.ljust(5, "0"), "%z").utcoffset()
        return timezone(offset) if offset else UTC
    try:
        return UTC if name in ("UTC", "Etc/UTC") else ZoneInfo(name)
    # Arrow counts from UTC whatever the zone, so the instant is right even for an unknown name.
    except (KeyError, OSError, ValueError):
        return UTC


def has_offset(value: date | time | Distant) -> bool:
    if isinstance(value, datetime | time):
        return value.utcoffset() is not None
    return isinstance(value, Distant) and value.endswith("+00:00")


def name_of_zone(value: datetime | Distant) -> str | None:
    """Arrow's name for the value's zone: empty if it is naive, None if Arrow has no name."""
    if isinstance(value, Distant):
        return "UTC" if has_offset(value) else ""
    offset = value.utcoffset()
    if offset is None:
        return ""
    if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return value.tzinfo.key
    return name_of_offset(offset.total_seconds())


def name_of_offset(seconds: float) -> str | None:
    if seconds % 60:
        return None
    hours, minutes = divmod(int(abs(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "UTC"


def from_nanos(kind: Kind, nanos: int, zone: tzinfo | None = None) -> Any:
    micros, extra = divmod(nanos, 1000)
    try:
        span = timedelta(0, 0, micros)
        if kind == "datetime":
            value = (_UTC_EPOCH + span).astimezone(zone) if zone else _EPOCH + span
            if not extra:
                return value
            fine: Any = NanoDatetime.combine(value, value.timetz())
        elif kind == "date":
            return (_EPOCH + span).date()
        elif kind == "time":
            if span.days:
                return DistantTime(_clock_text(nanos))
            at = (_EPOCH + span).time()
            if not extra:
                return at
            fine = NanoTime(at.hour, at.minute, at.second, at.microsecond)
        elif extra:
            fine = NanoDuration(0, 0, micros)
        else:
            return span
    except OverflowError:
        return _distant(kind, nanos, zone)
    fine.nanosecond = extra
    return fine


def to_nanos(value: date | time | timedelta | Distant) -> int:
    """A value in nanoseconds.

    Dates and datetimes count from 1970, in UTC if they have an offset.
    """
    if isinstance(value, Distant):
        return parse_nanos(value.kind, value)
    if isinstance(value, datetime):
        span = datetime.__sub__(value, _EPOCH if value.utcoffset() is None else _UTC_EPOCH)
    elif isinstance(value, date):
        return (value.toordinal() - _EPOCH.toordinal()) * DAY
    elif isinstance(value, time):
        span = datetime.combine(_EPOCH, value, None) - _EPOCH
    else:
        span = value
    # pandas has both spellings: one on Timestamp and one on Timedelta.
    extra: int = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    return span // _MICROSECOND * 1000 + extra


def is_distant(nanos: int) -> bool:
    """Whether no datetime in UTC holds this instant, though one with an offset may."""
    return not to_nanos(date.min) <= nanos < to_nanos(date.max) + DAY


def duration_text(nanos: int) -> str:
    seconds, fraction = divmod(abs(nanos), SECOND)
    return f"{'-' if nanos < 0 else ''}PT{seconds}{_fraction_text(fraction)}S"


def parse_nanos(kind: Kind, text: str) -> int:
    """Read what `isoformat`, `duration_text` or `Distant` wrote. Raises ValueError."""
    found = _FRACTION.search(text)
    fraction = int(found[1][:9].ljust(9, "0")) if found else 0
    text = _FRACTION.sub("", text, count=1)
    if kind in ("time", "duration"):
        unsigned = text.removeprefix("-")
        if kind == "time":
            hours, minutes, seconds = map(int, unsigned.split(":"))
            seconds += hours * 3600 + minutes * 60
        else:
            seconds = int(unsigned.removeprefix("PT").removesuffix("S"))
        return (seconds * SECOND + fraction) * (1 if unsigned == text else -1)
    year_end = text.index("-", 1)
    eras, year = divmod(int(text[:year_end]) - 2000, 400)
    read = date.fromisoformat if kind == "date" else datetime.fromisoformat
    return to_nanos(read(f"{2000 + year}{text[year_end:]}")) + eras * _ERA + fraction


def _distant(kind: Kind, nanos: int, zone: tzinfo | None) -> Distant:
    if kind == "time":
        return DistantTime(_clock_text(nanos))
    if kind == "duration":
        return DistantDuration(duration_text(nanos))
    eras, rest = divmod(nanos, _ERA)
    near = from_nanos(kind, rest, zone and UTC)
    year = near.year + 400 * eras
    text = format(year, "04" if 0 <= year <= 9999 else "+05") + near.isoformat()[4:]
    return DistantDate(text) if kind == "date" else DistantDatetime(text)


def _clock_text(nanos: int) -> str:
    seconds, fraction = divmod(abs(nanos), SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{'-' if nanos < 0 else ''}{clock}{_fraction_text(fraction)}"


def _fraction_text(nanos: int) -> str:
    return f".{nanos:09}".rstrip("0") if nanos else ""
