"""How a function that waits on a service or a model is called."""

from __future__ import annotations

from msgspec import Struct

ASYNC_CONCURRENCY = 32
CACHE_SECONDS = 30 * 24 * 3600
_WINDOW = 4
_SECONDS_AHEAD = 10


class Rate(Struct, frozen=True):
    calls: int
    seconds: int


class Cache(Struct, frozen=True):
    by: tuple[str, ...] | None
    """The fields that decide the result. None means the whole record."""
    seconds: float = CACHE_SECONDS


class Calls(Struct, frozen=True):
    """The settings that stand beside a function. None means that one is not given."""

    concurrency: int | None = None
    batch: int | None = None
    retries: int | None = None
    rate: Rate | None = None
    cache: Cache | None = None

    @property
    def given(self) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) is not None]

    @property
    def window(self) -> int:
        """How many records are under way. Those beyond the calls fill the gaps of retries."""
        concurrency = self.concurrency or 1
        return (self.batch or 1) * (_WINDOW * concurrency if concurrency > 1 else 1)

    @property
    def records_ahead(self) -> int:
        """The window, or as much of it as the rate lets through in a few seconds."""
        if not self.rate:
            return self.window
        calls = max(_SECONDS_AHEAD * self.rate.calls // self.rate.seconds, 1)
        return min(calls * (self.batch or 1), self.window)


class CallCounts(Struct):
    made: int = 0
    """Every call, including retries and the parts of a batch that was split."""
    retries: int = 0
    cached: int = 0
    """The results that cost no call, since the cache or an equal call had them."""

    def __add__(self, other: CallCounts) -> CallCounts:
        return CallCounts(
            self.made + other.made, self.retries + other.retries, self.cached + other.cached
        )
