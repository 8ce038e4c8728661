"""A generator of the user's as a source."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import cast

from rowlift.model.defaults import CALL_SECONDS
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Chunk, Position, Sample, Wanted
from rowlift.model.specs import Limits
from rowlift.runtime.hosted.host import Host, UserFunction
from rowlift.runtime.hosted.positions import GeneratorState
from rowlift.runtime.hosted.records import Cut, Cutter, PickledChunk, chunk_bytes, pickles_from


class GeneratorSource:
    def __init__(self, code: UserFunction, incremental: bool, limits: Limits) -> None:
        self.incremental = incremental
        self.previewed = False
        """Set before `probe` for a dry run, which does not wait long for a record."""
        self._code, self._limits = code, limits
        self._host: Host | None = None
        self._saved: Mapping[str, bytes] | None = None
        self._reached: Callable[[Position], None] = lambda position: None
        self._cuts = self._read()

    def resume(self, saved: Mapping[str, bytes], reached: Callable[[Position], None]) -> bool:
        self._saved, self._reached = dict(saved), reached
        return self._has_records()

    def _has_records(self) -> bool:
        for cut in self._cuts:
            if cut.data:
                self._cuts = chain([cut], self._cuts)
                return True
            if cut.position:
                self._reached(cut.position)
        return False

    def _read(self) -> Iterator[Cut]:
        label, seconds = self._code.label, CALL_SECONDS if self.previewed else math.inf
        self._host = host = Host(label, "preview" if self.previewed else "production")
        arguments = self._code, self.incremental, self._saved, chunk_bytes(self._limits)
        try:
            host.start(_cutter, *arguments, seconds=seconds)
            while not (cut := host.call(Cutter.next, seconds=seconds)).last:
                yield cut
        except TimeoutError as error:
            raise RunError(str(error), "have it yield its records sooner", Place(label)) from None
        yield cut

    def probe(self, wanted: Wanted) -> Sample:
        # A generator that cannot start fails here, before any destination is opened.
        self._has_records()
        return Sample(self._code.label, stream=True)

    def chunks(self) -> Iterator[Chunk | Sample]:
        for cut in self._cuts:
            if cut.data:
                yield PickledChunk(cut.data, self._limits.nesting)
            if cut.position:
                self._reached(cut.position)

    def ack(self, count: int) -> None:
        """The state is saved with each commit, so the generator is told nothing."""

    def close(self) -> None:
        if self._host:
            self._host.close()


def _cutter(
    code: UserFunction, incremental: bool, saved: Mapping[str, bytes] | None, most_bytes: int
) -> Cutter:
    state = GeneratorState(saved or {}, code.label)
    generator = cast("partial[object]", code.load((), state=state.value))
    if incremental and "state" not in generator.keywords:
        cause = f"{code.name} takes no state, so each incremental run would repeat its records"
        raise PipelineError(cause, "add an argument named state", code.place)
    records = pickles_from(code, generator)
    return Cutter(records if saved is None else state.marking(records, most_bytes // 2), most_bytes)
