"""Counts the silence after which a window's contributor goes idle.

It runs only while the inbox is empty but for the batch in hand, and any broker is caught up.
"""

from __future__ import annotations

import threading

from rowlift.model.progress import Progress, Stopwatch

_MOST_AHEAD = 10**6
"""The microseconds that either of the two may have counted and the other has not."""


class IdleClock:
    def __init__(self) -> None:
        self._watch, self._lock = Stopwatch(), threading.Lock()
        self._own = self._brokers = 0
        self.ends: dict[int, int] = {}
        """The broker's `Progress.ends`, which is set before its messages reach the inbox."""

    def stored(self, progress: Progress) -> None:
        """Call this once the messages that came with the progress are in the inbox."""
        with self._lock:
            self._brokers += progress.caught_up

    def take(self, drained: bool, has_broker: bool) -> Progress:
        """The progress for a batch. `drained` says that it leaves the inbox empty."""
        if not drained:
            return Progress(0, self.ends)
        self._watch.caught_up()
        self._own += self._watch.take()
        with self._lock:
            counted = min(self._own, self._brokers) if has_broker else self._own
            self._own = min(self._own - counted, _MOST_AHEAD)
            self._brokers = min(max(self._brokers - counted, 0), _MOST_AHEAD)
        return Progress(counted, self.ends)
