"""Numbers, dates and timestamps between two bounds."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from rowlift.generate.draws import MOST_CODES, Draws, Values
from rowlift.generate.literals import (
    LARGEST_FLOATS,
    dtype_of,
    largest_units,
    literal,
    to_date,
    to_timestamp,
)
from rowlift.generate.options import OptionMap, Warn, to_count, to_number
from rowlift.model.types import Type

Bound = TypeVar("Bound", int, Fraction)
Real = TypeVar("Real", int, float)
Reals = Callable[[Draws], NDArray[np.float64]]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_MS = 86_400_000
_DEFAULT_SPANS = {"byte": 127, "short": 1000}
_MOST_PLACES = 38
_REDRAWS = 16
_RELATIVE = re.compile(
    r"(?i)(?:now|current_date|current_timestamp)(?:\(\))?"
    r"(?: *([+-]) *(?:interval +)?'?([0-9]{1,9})'? *(second|minute|hour|day|week)s?)?"
)


def _bounds(
    options: OptionMap, parse: Callable[[str], Bound], low: Bound, high: Bound
) -> tuple[Bound, Bound]:
    """Read `min` and `max`.

    A default on the wrong side of the other moves, keeping its distance.
    """
    least, most = options.get("min", parse, low), options.get("max", parse, high)
    if least >= most and "max" not in options:
        most = least + high - low
    elif least > most and "min" not in options:
        least = most - high + low
    if least > most:
        raise options.error("min", '"min" is above "max"', "swap them")
    return least, most


def _whole(low: int, high: int) -> Values:
    size = high - low + 1
    if size <= MOST_CODES and -(2**63) <= low <= high < 2**63:
        return Values(lambda draws: pl.Series(draws.between(low, high)), size)
    stride = -(-size // MOST_CODES)
    half = size // stride // 2
    middle, step = (pl.Series([it], dtype=pl.Int128) for it in (low + half * stride, stride))

    def draw(draws: Draws) -> pl.Series:
        # Counted from the middle, since the whole span may not fit even in 128 bits.
        steps = pl.Series(draws.below(size // stride).view(np.int64) - half).cast(pl.Int128)
        rest = pl.Series(draws.fork("rest").below(min(stride, MOST_CODES))).cast(pl.Int128)
        return steps * step + middle + rest

    return Values(draw, size // stride, 16)


def _held(
    options: OptionMap, ends: tuple[Real, Real], widest: tuple[Real, Real]
) -> tuple[Real, Real]:
    """The bounds that clip a distribution: those that are written, and not the defaults."""
    return (ends if "min" in options else widest)[0], (ends if "max" in options else widest)[1]


def _normal(options: OptionMap, low: float, high: float) -> Reals:
    """A normal distribution. With bounds and no mean, the bell curve spans the bounds."""
    spans = "mean" not in options and ("min" in options or "max" in options)
    mean = float(options.get("mean", to_number, Decimal(low / 2 + high / 2 if spans else 0)))
    spread = float(options.get("stddev", to_number, Decimal(high / 6 - low / 6 if spans else 1)))
    if spread < 0:
        raise options.error("stddev", '"stddev" is negative', "give 0 or more")
    least, most = _held(options, (low, high), (-math.inf, math.inf))
    if not least <= mean <= most:
        raise options.error("mean", '"mean" is outside "min" and "max"', "move it between them")

    def draw(draws: Draws) -> NDArray[np.float64]:
        drawn = mean + spread * draws.normals()
        for attempt in range(_REDRAWS):
            outside = np.flatnonzero((drawn < least) | (drawn > most))
            drawn[outside] = mean + spread * draws.only(outside).fork(attempt).normals()
        return drawn

    return draw


def _distribution(options: OptionMap, low: float, high: float) -> Reals | None:
    """The distribution that the options ask for, or None for a uniform one."""
    normal = "mean" in options or "stddev" in options
    name = options.get("distribution", str.lower, "normal" if normal else "uniform")
    if name == "normal":
        return _normal(options, low, high)
    if name == "exponential":
        if (rate := float(options.get("distributionRateParam", to_number, Decimal(1)))) <= 0:
            raise options.error("distributionRateParam", "the rate must be above 0", "try 1")
        share = math.expm1(-rate * (high - low))
        return lambda draws: low - np.log1p(share * draws.fractions()) / rate
    if name != "uniform":
        fix = "use uniform, normal or exponential"
        raise options.error("distribution", f'there is no distribution "{name}"', fix)
    return None


def _number_bounds(options: OptionMap, kind: Type) -> tuple[Fraction, Fraction]:
    span = Fraction(_DEFAULT_SPANS.get(kind.kind, 100_000))
    return _bounds(options, lambda text: Fraction(to_number(text)), Fraction(0), span)


def _ends(options: OptionMap, low: Fraction, high: Fraction, places: int) -> tuple[int, int]:
    """The bounds in units of the last decimal place."""
    least, most = math.ceil(low * 10**places), math.floor(high * 10**places)
    if least > most:
        cause = f"no number of its type, with {places} decimal places, lies within its bounds"
        raise options.error("min", cause, "widen the bounds or the type")
    return least, most


def exact_numbers(options: OptionMap, kind: Type, warn: Warn) -> Values:
    """Integers and decimals."""
    scale = kind.scale if kind.kind == "decimal" else 0
    places = min(scale, options.get("round", to_count, scale))
    top = Fraction(largest_units(kind), 10**scale)
    bottom = -top if kind.kind == "decimal" else -top - 1
    low, high = _number_bounds(options, kind)
    for name, beyond in ("min", low < bottom), ("max", high > top):
        if beyond and name in options:
            options.note(warn, name, f'"{name}" is beyond its type, whose limit holds instead')
    least, most = _ends(options, max(low, bottom), min(high, top), places)
    units = _whole(least, most)
    if reals := _distribution(options, least / 10**places, most / 10**places):
        floor, ceiling = _held(options, (least, most), _ends(options, bottom, top, places))

        def draw(draws: Draws) -> pl.Series:
            rounded = np.rint(reals(draws).clip(float(bottom), float(top)) * 10.0**places)
            ends = (pl.lit(end, pl.Int128) for end in (floor, ceiling))
            return pl.Series(rounded).cast(pl.Int128).clip(*ends)

        units = Values(draw)
    if kind.kind != "decimal":
        return units.then(lambda series: series.cast(dtype_of(kind)))
    step = pl.Series([Decimal(f"1E-{places}")], dtype=pl.Decimal(38, places))
    return units.then(lambda series: (series.cast(pl.Decimal(38, 0)) * step).cast(dtype_of(kind)))


def floats(options: OptionMap, kind: Type) -> Values:
    exact_low, exact_high = _number_bounds(options, kind)
    limit, dtype = LARGEST_FLOATS[kind.kind], dtype_of(kind)
    if max(-exact_low, exact_high) > max(Fraction(limit), Fraction(repr(limit))):
        raise options.error("max", f"its bounds do not fit the type {kind.kind}", "narrow them")
    low, high = float(exact_low), float(exact_high)
    places = -1 if (rounding := places_of(options, kind)) is None else rounding
    width = np.float32 if kind.kind == "float" else np.float64
    last = np.nextafter(width(high), width(low))
    if reals := _distribution(options, low, high):
        ends = low, float(last)
        if places >= 0:
            least, most = _ends(options, exact_low, exact_high, places)
            ends = least / 10**places, most / 10**places
        ends = _held(options, ends, (-limit, limit))
        values = Values(lambda draws: pl.Series(reals(draws).clip(*ends)))
        return values.then(lambda it: (it if places < 0 else it.round(places)).cast(dtype))
    # Codes stand far enough apart for rounding to keep them different.
    gap = 8 * math.ulp(max(-low, high)) * (2**29 if kind.kind == "float" else 1)

    def fitted(drawn: NDArray[np.floating]) -> pl.Series:
        return pl.Series(drawn.astype(width).clip(width(low), last))

    if places >= 0 and max(-low, high) * 10.0**places < MOST_CODES // 2:
        least, most = _ends(options, exact_low, exact_high, places)
        most -= least < most and most == exact_high * 10**places
        size = most - least + 1 if 10.0**-places > gap else 0
        return Values(lambda draws: fitted(draws.between(least, most) / 10.0**places), size)
    size = max(1, int(high / gap - low / gap))

    def draw(draws: Draws) -> pl.Series:
        share = draws.fractions() if draws.codes is None else draws.codes / size
        return fitted(low * (1 - share) + high * share)

    return Values(draw, size)


def _milliseconds(moment: datetime) -> int:
    return -((_EPOCH - moment) // timedelta(milliseconds=1))


def moment_at(text: str, now: datetime) -> str:
    """Resolve a bound such as `now() - 30 days`. Any other is returned as it is."""
    if not (found := _RELATIVE.fullmatch(text.strip())):
        return text
    if "date" in text.lower():
        now = now.replace(hour=0, minute=0, second=0, microsecond=0)
    sign, count, unit = found.groups()
    try:
        return str(now + timedelta(**{f"{unit.lower()}s": int(sign + count)}) if unit else now)
    except OverflowError:
        raise ValueError("must lie within the years 1 to 9999") from None


def written_bounds(options: OptionMap, kind: Type, now: datetime) -> dict[str, Any]:
    """`min` and `max`, where they are written, as values of the type."""
    found: dict[str, Any] = {
        name: options.get(name, lambda text: literal(moment_at(text, now), kind), None)
        for name in ("min", "max")
        if name in options
    }
    if len(found) == 2 and found["min"] > found["max"]:
        raise options.error("min", '"min" is above "max"', "swap them")
    return found


def places_of(options: OptionMap, kind: Type) -> int | None:
    """The decimal places that the options round to, apart from a decimal's own scale."""
    name = "scale" if "round" not in options and kind.kind in LARGEST_FLOATS else "round"
    return min(options.get(name, to_count, 0), _MOST_PLACES) if name in options else None


class _Recurring(Struct, frozen=True):
    """A stretch of time that comes round, such as Monday to Friday, or 9 to 5."""

    option: str
    start: int
    length: int
    period: int

    def count(self, moment: int) -> int:
        """How much of it has passed by a moment."""
        rounds, rest = divmod(moment - self.start, self.period)
        return rounds * self.length + min(rest, self.length)

    def moments(self, counts: pl.Series) -> pl.Series:
        return counts + counts // self.length * (self.period - self.length) + self.start


def _time_of_day(text: str) -> int:
    if not (found := re.fullmatch("([01]?[0-9]|2[0-3]|24(?=(?::00)?$))(?::([0-5][0-9]))?", text)):
        raise ValueError("must be a time of day such as 9 or 17:30")
    return (int(found[1]) * 60 + int(found[2] or 0)) * 60_000


def _recurring(options: OptionMap, day: int) -> Iterator[_Recurring]:
    if options.flag("excludeWeekends"):
        # A Monday came three days before the epoch.
        yield _Recurring("excludeWeekends", -3 * day, 5 * day, 7 * day)
    for name, ends in (
        ("businessHours", ("startHour", "endHour")),
        ("timeBetween", ("start", "end")),
    ):
        if name in options:
            own = options.inner(name, ends)
            start = own.get(ends[0], _time_of_day, _time_of_day("9"))
            end = own.get(ends[1], _time_of_day, _time_of_day("17"))
            # Only hours that are both written may run past midnight.
            length = end - start + day * (end < start and all(it in own for it in ends))
            if length <= 0:
                raise options.error(name, f'"{name}" must end after it starts', "change its end")
            yield _Recurring(name, start, length, day)


def moments(options: OptionMap, kind: Type, now: datetime) -> Values:
    """Dates or timestamps. They never reach `max`, unless it equals `min`."""
    is_date = kind.kind == "date"
    day = 1 if is_date else _DAY_MS

    def parse(text: str) -> int:
        if is_date:
            return (to_date(moment_at(text, now)) - _EPOCH.date()).days
        return _milliseconds(to_timestamp(moment_at(text, now)))

    today = parse(now.isoformat())
    past, future = 0 if "futureDays" in options else 365, 0
    if "withinDays" in options:
        past = options.setting("withinDays", "days", to_count, 30)
    if "futureDays" in options:
        future = options.setting("futureDays", "days", to_count, 90)
    low, high = _bounds(options, parse, today - past * day, today + future * day)
    first, last = parse(str(date.min)), parse(str(date.max)) + day - 1
    low = min(max(low, first), last)
    stop = max(low, min(high - 1, last)) + 1
    # The draw is made on a calendar that has only the allowed times.
    stretches = list(_recurring(options, day))
    for stretch in stretches:
        if (low := stretch.count(low)) == (stop := stretch.count(stop)):
            cause = f'"{stretch.option}" leaves no time within its bounds'
            raise options.error(stretch.option, cause, "widen them")
    units = _whole(low, stop - 1)
    for stretch in reversed(stretches):
        units = units.then(stretch.moments)
    if is_date:
        return units.then(lambda days: days.cast(pl.Int32).cast(pl.Date))
    return units.then(lambda counts: (counts * 1000).cast(dtype_of(kind)))
