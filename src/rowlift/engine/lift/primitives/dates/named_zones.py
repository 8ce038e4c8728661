"""Datetimes in a `ZoneInfo`, held with the offset that they have there.

Python's rules give each day's offset. Near a change of offset, Python takes each value itself.
"""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift import library
from rowlift.engine.lift.dispatch import apply
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import mask_of
from rowlift.engine.lift.objects import map_except
from rowlift.engine.lift.primitives.composite import parts, struct, where
from rowlift.engine.lift.primitives.dates.counts import (
    DAY,
    DURATION,
    EPOCH,
    FIRST_DAY,
    LAST_DAY,
    SECOND,
)
from rowlift.engine.lift.primitives.dates.zones import Stamps, microseconds_of
from rowlift.engine.lift.primitives.readers import per_distinct
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Const, Unmade, Value, Vec, value_of
from rowlift.model.columns.values import DATETIME, INT

DatetimeColumn = Annotated[Vec, datetime]

_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")
_MARGIN = 3
"""How many days on each side must have the same offset, which covers any time of the local day."""


class Zoned(Unmade):
    """Datetimes in a named zone. The source has the same clock and offset."""

    def arguments(self) -> Vec:
        # Adding to a datetime in the zone is the quickest way to make another.
        return Vec(timedelta, parts(self.source.series)[0].cast(DURATION))


@lru_cache(maxsize=1 << 16)
def _offset_on(day: int, zone: Any) -> int:
    return int(zone.utcoffset(datetime.fromordinal(day + EPOCH)) // timedelta(seconds=1))


@lru_cache(maxsize=1 << 16)
def _steady_offset(day: int | None, zone: Any) -> int | None:
    if day is None or not FIRST_DAY + _MARGIN < day < LAST_DAY - _MARGIN:
        return None
    offsets = {_offset_on(it, zone) for it in range(day - _MARGIN + 1, day + _MARGIN)}
    return offsets.pop() if len(offsets) == 1 else None


def _offsets(clock: pl.Series, zone: object) -> pl.Series:
    """The zone's offset around each time, whether that is local or in UTC. Null near a change."""
    if library.qualified_name(type(zone)) != "zoneinfo.ZoneInfo":
        raise NoForm("")
    return per_distinct(INT, _steady_offset, zone)(clock // DAY)


def _zoned(
    rows: Rows,
    clock: pl.Series,
    offset: pl.Series,
    zone: Any,
    call: Callable[..., Any],
    given: Value,
) -> Value:
    source = Vec(datetime, struct(DATETIME, clock, offset), nullable=False)
    usual = partial(Zoned, datetime, datetime(1970, 1, 1, tzinfo=zone).__add__, source)
    return map_except(rows, mask_of(clock.is_not_null()), usual, call, given)


@primitive(datetime.astimezone)
def in_named_zone(rows: Rows, moment: DatetimeColumn, /, tz: Any) -> Value:
    clock, own = parts(moment.series)
    offset = _offsets(instant := clock - own * SECOND, tz)
    call = partial(datetime.astimezone, tz=tz)
    return _zoned(rows, instant + offset * SECOND, offset, tz, call, moment)


@primitive(datetime.fromtimestamp)
def from_timestamp_in_zone(rows: Rows, timestamp: Stamps, /, tz: Any) -> Value:
    _offsets(timestamp.clear(), tz)
    offset = _offsets(instant := microseconds_of(rows, timestamp), tz)
    call = partial(datetime.fromtimestamp, tz=tz)
    return _zoned(rows, instant + offset * SECOND, offset, tz, call, value_of(timestamp))


@primitive(datetime.replace)
def with_named_zone(rows: Rows, moment: DatetimeColumn, /, *, tzinfo: Any) -> Value:
    offset = _offsets(clock := parts(moment.series)[0], tzinfo)
    call = partial(datetime.replace, tzinfo=tzinfo)
    return _zoned(rows, where(clock, offset.is_not_null()), offset, tzinfo, call, moment)


@primitive(datetime.replace)
def with_other_zone(rows: Rows, moment: Zoned, /, *, tzinfo: Const) -> Value:
    return apply(rows, datetime.replace, moment.source, tzinfo=tzinfo)


def _register_as_offset(key: Any) -> None:
    @primitive(key)
    def as_offset(rows: Rows, moment: Zoned, /, *given: Const, **named: Const) -> Value:
        texts = [it.value for it in (*given, *named.values()) if it.kind is str]
        # Only the zone knows its abbreviation, which `%Z` writes.
        if any("%Z" in text for text in texts):
            raise NoForm("")
        return apply(rows, key, moment.source, *given, **named)


for _key in (
    *(datetime.date, date.weekday, date.isoweekday, date.isocalendar, date.toordinal, str, format),
    *(datetime.isoformat, date.strftime, datetime.timestamp, datetime.astimezone),
    datetime.utcoffset,
):
    _register_as_offset(_key)


@primitive("builtins.getattr")
def field(rows: Rows, moment: Zoned, name: str, /) -> Value:
    if name not in _FIELDS:
        raise NoForm("")
    return apply(rows, getattr(datetime, name), moment.source)
