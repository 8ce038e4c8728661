"""The last hour of throughput, kept in memory so that a chart is full as soon as it opens."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator

from msgspec import Struct

from rowlift.server.hub.status import Status

SAMPLE_SECONDS = 5
KEPT_SECONDS = 3600


class ThroughputSample(Struct, frozen=True):
    """What happened in the `seconds` before `time`, which counts from 1970."""

    time: float
    seconds: float
    accepted: int = 0
    delivered: int = 0
    rejected: int = 0


class Throughput:
    def __init__(self) -> None:
        self._samples: deque[ThroughputSample] = deque(maxlen=KEPT_SECONDS // SAMPLE_SECONDS)
        self._counts: dict[tuple[str, ...], int] = {}

    def record(self, status: Status, time: float, seconds: float) -> None:
        """Add a sample.

        Each counter is tracked alone, since the sum falls when a destination goes.
        """
        added: Counter[str] = Counter()
        for key, count in _counters(status):
            before, self._counts[key] = self._counts.get(key, 0), count
            added[key[0]] += count - before if count >= before else count
        self._samples.append(ThroughputSample(round(time, 3), round(seconds, 3), **added))

    def since(self, time: float) -> list[ThroughputSample]:
        return [sample for sample in self._samples if sample.time > time]


def _counters(status: Status) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each counter with a key that starts with the field of `ThroughputSample` that it adds to."""
    yield ("accepted",), status.accepted
    yield ("rejected",), status.unmatched
    # A second file that claims a name has no counts, and a file may be renamed.
    rejected: Counter[str] = Counter()
    for pipeline in status.pipelines:
        rejected[pipeline.name] += pipeline.rejected
    for name, count in rejected.items():
        yield ("rejected", name), count
    for it in status.destinations:
        yield ("delivered", it.id, it.pipeline, it.name), it.delivered
        # What an embedded store refuses is among its pipeline's rejects already.
        if it.id:
            yield ("rejected", it.id, it.pipeline, it.name), it.rejected
