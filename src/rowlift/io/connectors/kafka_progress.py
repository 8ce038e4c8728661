"""Whether a Kafka consumer is caught up, for the sake of windows.

The consumer asks where the partitions end, which also proves that their leaders answer. Once it
has read that far, it has all that was sent by the time it asked.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from rowlift.model.progress import TICK_SECONDS, Progress, Stopwatch


class KafkaProgress:
    def __init__(self) -> None:
        self._watch, self._asked, self._reported = Stopwatch(), 0.0, 0.0
        self._ends: dict[int, int] = {}
        self._given: dict[int, int] = {}
        self._read: dict[int, int] = {}
        """By partition, the next offset. It passes `_given` at the markers of transactions."""

    def restart(self) -> None:
        """Call this when the partitions change hands."""
        self._watch.stop()
        self._ends, self._asked = {}, 0.0

    def at_end(self, partition: int, offset: int) -> None:
        self._read[partition] = offset

    def report(
        self, chunks: list[dict[int, int]], ask: Callable[[], dict[int, int]]
    ) -> Progress | None:
        """The progress after chunks that end at these offsets, if a report is due.

        `ask` gives the partitions' ends, or nothing if it fails.
        """
        for offsets in chunks:
            self._given |= offsets
            self._read |= {part: max(it, self._read.get(part, 0)) for part, it in offsets.items()}
        now = time.monotonic()
        if now > self._asked + TICK_SECONDS / 2 and not self._unread():
            self._ends, self._asked = ask(), now
            if not self._ends:
                self._watch.stop()
        unread = self._unread()
        if self._ends and not unread:
            self._watch.caught_up(self._asked)
        if not chunks and now < self._reported + TICK_SECONDS:
            return None
        self._reported = now
        ends = dict.fromkeys(self._ends, 0) | self._given | unread
        return Progress(self._watch.take(), ends)

    def _unread(self) -> dict[int, int]:
        return {part: end for part, end in self._ends.items() if self._read.get(part, 0) < end}
