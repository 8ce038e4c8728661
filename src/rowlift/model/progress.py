"""What windows need to know of an endless source, beside its messages."""

from __future__ import annotations

import time
from typing import Protocol, runtime_checkable

from msgspec import Struct

TICK_SECONDS = 0.5
"""How often a silent source reports its progress."""
_LONGEST_LAPSE = 3 * 10**6


class Progress(Struct, frozen=True):
    caught_up: int = 0
    """The microseconds since the last report for which the source was connected and caught up."""
    ends: dict[int, int] = {}
    """By partition, the offset up to which records are known to be on their way."""


@runtime_checkable
class Timed(Protocol):
    """A source that can say when silence means that nothing was sent."""

    timed: bool
    """Set before `chunks`. Chunks then have a `progress`, and come even when they are empty."""


class Stopwatch:
    """Counts the time between moments of being caught up, unless they are far apart."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._counted = 0

    def caught_up(self, at: float | None = None) -> None:
        """Note that all that was sent by this `time.monotonic`, or else by now, has been given."""
        at = time.monotonic() if at is None else at
        if self._last is not None and (lapse := int((at - self._last) * 1e6)) < _LONGEST_LAPSE:
            self._counted += lapse
        self._last = at

    def stop(self) -> None:
        self._last = None

    def take(self) -> int:
        counted, self._counted = self._counted, 0
        return counted
