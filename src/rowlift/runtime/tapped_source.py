"""A source whose items pass through a function on their way to the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from rowlift.model.flow import Chunk, Sample, Source, Wanted

Items = Iterator[Chunk | Sample]


class TappedSource:
    def __init__(
        self,
        source: Source,
        tap: Callable[[Items], Items],
        *,
        incremental: bool = False,
        acknowledges: bool = True,
    ) -> None:
        """Without `acknowledges`, the source hears nothing of the run's commits."""
        self._source, self._tap = source, tap
        self._incremental, self._acknowledges = incremental, acknowledges

    def probe(self, wanted: Wanted) -> Sample:
        return self._marked(self._source.probe(wanted))

    def chunks(self) -> Items:
        for item in self._tap(self._source.chunks()):
            yield self._marked(item) if isinstance(item, Sample) else item

    def _marked(self, sample: Sample) -> Sample:
        return replace(sample, incremental=True) if self._incremental else sample

    def ack(self, count: int) -> None:
        if self._acknowledges:
            self._source.ack(count)

    def close(self) -> None:
        self._source.close()
