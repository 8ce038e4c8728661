"""Moments that are finer than the microseconds which Python's own classes hold."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, time
from typing import Any, SupportsIndex, TypeVar

Moment = TypeVar("Moment", datetime, time)


def _exact(name: str) -> Callable[[Any, object], bool]:
    """A comparison in which the nanoseconds decide between values that are otherwise equal."""

    def compare(self: Any, other: object) -> Any:
        coarse = super(Fine, self)
        if coarse.__eq__(other) is True:
            return getattr(self.nanosecond, name)(nanoseconds_of(other))
        return getattr(coarse, name)(other)

    return compare


class Fine:
    nanosecond = 0
    """From 0 to 999, after the microseconds. Arithmetic and `replace` leave it behind."""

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


class NanoDatetime(Fine, datetime):
    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(sep, timespec)
        return self._extended(super().isoformat(sep, "microseconds"))


class NanoTime(Fine, time):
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
        fine = NanoDatetime.combine(value, value.timetz())
    else:
        fine = NanoTime(value.hour, value.minute, value.second, value.microsecond, value.tzinfo)
    fine.nanosecond = nanoseconds
    return fine
