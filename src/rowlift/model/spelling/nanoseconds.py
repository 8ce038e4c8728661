"""Moments that are finer than the microseconds which Python's own classes hold."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, SupportsIndex, TypeVar, cast

Moment = TypeVar("Moment", datetime, time, timedelta)


def _exact(name: str) -> Callable[[Any, object], bool]:
    """A comparison in which the nanoseconds decide between values that are otherwise equal."""

    def compare(self: Any, other: object) -> Any:
        if isinstance(self, timedelta):
            coarse, plain = _coarse(self), _coarse(other)
        else:
            coarse, plain = super(Fine, self), other
        if coarse.__eq__(plain) is True:
            return getattr(self.nanosecond, name)(nanoseconds_of(other))
        return getattr(coarse, name)(plain)

    return compare


def _summing(name: str, own: int, others: int) -> Callable[[Any, object], Any]:
    """An addition or a subtraction, in which the nanoseconds of each side have these signs."""

    def add(self: Any, other: object) -> Any:
        result = getattr(_coarse(self), name)(_coarse(other))
        if result is NotImplemented or not isinstance(result, datetime | timedelta):
            return result
        carry, rest = divmod(own * nanoseconds_of(self) + others * nanoseconds_of(other), 1000)
        total: Any = result + timedelta(microseconds=carry)
        return with_nanoseconds(total, rest)

    return add


def _coarse(value: Any) -> Any:
    if isinstance(value, datetime):
        return datetime.combine(value, value.timetz())
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    return value


def _count(duration: timedelta | NanoDuration) -> int:
    """The duration's length in nanoseconds."""
    seconds = duration.days * 86_400 + duration.seconds
    return seconds * 10**9 + duration.microseconds * 1000 + nanoseconds_of(duration)


def _duration(nanoseconds: int) -> timedelta:
    microseconds, rest = divmod(nanoseconds, 1000)
    return with_nanoseconds(timedelta(microseconds=microseconds), rest)


def _scaled(duration: Any, numerator: int, denominator: int) -> int:
    """Scale a duration to the nearest nanosecond, rounding half to even as timedelta does."""
    from fractions import Fraction

    return round(Fraction(_count(duration) * numerator, denominator))


def _reflected(divide: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: (
        divide(other, self) if isinstance(other, timedelta) else NotImplemented
    )


class Fine:
    nanosecond = 0
    """The nanoseconds beyond the microseconds, from 0 to 999."""

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(
        _exact, ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
    )

    def __hash__(self) -> int:
        coarse = super().__hash__()
        return hash((coarse, self.nanosecond)) if self.nanosecond else coarse

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return (*super().__reduce_ex__(protocol)[:2], vars(self))

    def _extended(self, text: str) -> str:
        end = text.index(".") + 7
        return f"{text[:end]}{self.nanosecond:03}{text[end:]}"


class _Summable(Fine):
    __add__ = __radd__ = _summing("__add__", 1, 1)
    __sub__, __rsub__ = _summing("__sub__", 1, -1), _summing("__rsub__", -1, 1)


class NanoDuration(_Summable):
    """Passes for a timedelta in Python, but is no subclass of it.

    A datetime adds a subclass by itself and reads only its microseconds. It leaves any other class
    to do the sum.
    """

    def __init__(self, days: int, seconds: int, microseconds: int) -> None:
        span = timedelta(days, seconds, microseconds)
        self.days, self.seconds, self.microseconds = span.days, span.seconds, span.microseconds

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return timedelta

    def __hash__(self) -> int:
        return hash((_coarse(self), self.nanosecond))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _duration, (_count(self),)

    def __repr__(self) -> str:
        return f"{_coarse(self)!r} + {self.nanosecond} ns"

    def __str__(self) -> str:
        whole = timedelta(self.days, self.seconds)
        return f"{whole}.{self.microseconds:06}{self.nanosecond:03}"

    def __add__(self, other: Any) -> Any:
        return _Summable.__add__(other, self) if isinstance(other, date) else super().__add__(other)

    __radd__ = __add__

    def __rsub__(self, other: Any) -> Any:
        is_ours = isinstance(other, date | timedelta)
        return _Summable.__sub__(other, self) if is_ours else NotImplemented

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return timedelta() - self

    def __abs__(self) -> Any:
        return -self if self.days < 0 else self

    def __bool__(self) -> bool:
        return bool(_count(self))

    def __mul__(self, factor: Any) -> Any:
        if not isinstance(factor, int | float):
            return NotImplemented
        return _duration(_scaled(self, *factor.as_integer_ratio()))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, int | float):
            return _duration(_scaled(self, *reversed(other.as_integer_ratio())))
        return _count(self) / _count(other) if isinstance(other, timedelta) else NotImplemented

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int):
            return _duration(_count(self) // other)
        return _count(self) // _count(other) if isinstance(other, timedelta) else NotImplemented

    def __mod__(self, other: Any) -> Any:
        return (
            _duration(_count(self) % _count(other))
            if isinstance(other, timedelta)
            else NotImplemented
        )

    def __divmod__(self, other: Any) -> Any:
        if not isinstance(other, timedelta):
            return NotImplemented
        quotient, rest = divmod(_count(self), _count(other))
        return quotient, _duration(rest)

    __rtruediv__, __rfloordiv__ = _reflected(__truediv__), _reflected(__floordiv__)
    __rmod__, __rdivmod__ = _reflected(__mod__), _reflected(__divmod__)

    def total_seconds(self) -> float:
        return _count(self) / 10**9


class NanoDatetime(_Summable, datetime):
    def replace(self, *parts: Any, **named: Any) -> Any:
        """Setting the microseconds sets the whole fraction of a second."""
        kept = len(parts) < 7 and "microsecond" not in named
        return with_nanoseconds(_coarse(self).replace(*parts, **named), self.nanosecond * kept)

    def astimezone(self, tz: tzinfo | None = None) -> Any:
        return with_nanoseconds(_coarse(self).astimezone(tz), self.nanosecond)

    def time(self) -> Any:
        return with_nanoseconds(super().time(), self.nanosecond)

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(sep, timespec)
        return self._extended(super().isoformat(sep, "microseconds"))


class NanoTime(Fine, time):
    def replace(self, *parts: Any, **named: Any) -> Any:
        kept = len(parts) < 4 and "microsecond" not in named
        coarse = datetime.combine(datetime.min, self).timetz()
        return with_nanoseconds(coarse.replace(*parts, **named), self.nanosecond * kept)

    def isoformat(self, timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(timespec)
        return self._extended(super().isoformat("microseconds"))


def nanoseconds_of(value: object) -> int:
    # pandas has both spellings: one on Timestamp and one on Timedelta.
    return getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)


def with_nanoseconds(value: Moment, nanoseconds: int) -> Moment:
    if not nanoseconds:
        return value
    if isinstance(value, datetime):
        fine: Any = NanoDatetime.combine(value, value.timetz())
    elif isinstance(value, timedelta):
        fine = NanoDuration(value.days, value.seconds, value.microseconds)
    else:
        fine = NanoTime(value.hour, value.minute, value.second, value.microsecond, value.tzinfo)
    fine.nanosecond = nanoseconds
    return cast(Moment, fine)
