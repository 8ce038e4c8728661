"""The chunks in which a step's result goes back to the workers, who decode them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.formats.messages import original_of
from rowlift.io.rejects.typed import AFTER, typed_original
from rowlift.model.errors import Problem
from rowlift.model.flow import Original, Replay
from rowlift.model.messages import Message

if TYPE_CHECKING:
    from rowlift.steps.sets.decoding import Made


class ResultChunk(Struct, frozen=True):
    data: Any
    """An Arrow IPC stream."""
    decoder: str
    """The name of a function of `decoding`, which takes the data and then `arguments`."""
    arguments: tuple[Any, ...]
    after: str = ""
    """The step after which a replay of these records starts."""

    @property
    def size(self) -> int:
        return len(self.data)

    def made(self) -> Made:
        from rowlift.steps.sets import decoding

        decode: Callable[..., Made] = getattr(decoding, self.decoder)
        return decode(bytes(self.data), *self.arguments)

    def decode(self, columnar: bool) -> Results:
        return Results(self, columnar)

    def __reduce__(self) -> tuple[Any, ...]:
        return ResultChunk, (PickleBuffer(self.data), self.decoder, self.arguments, self.after)


class Results:
    """A `Decoded`. The original of a record is the record as the step gave it."""

    unreadable: Sequence[tuple[Original, Problem]] = ()
    skipped = 0
    replays: Mapping[int, Replay] = {}

    def __init__(self, chunk: ResultChunk, columnar: bool) -> None:
        self._chunk, made = chunk, chunk.made()
        self.places, self.devices, self.records = made.places, made.devices, made.records
        if not (columnar or isinstance(self.records, list)):
            self.records = self.records.rows()
        self.line_count = len(self.records)

    def originals(self, origins: Sequence[int]) -> list[Original]:
        import polars as pl

        # Steps have changed the first copy's rows, and the lists and dicts within its columns.
        records, positions = self._chunk.made().records, pl.Series(origins, dtype=pl.UInt32)
        if isinstance(records, list):
            chosen = [records[at] for at in origins]
        else:
            chosen = records.take(positions).rows()
        places: Any = [(None, at) for at in origins]
        if self.places is not None:
            places = self.places()[positions].rows()
        after = {AFTER: self._chunk.after} if self._chunk.after else {}
        originals = (
            (original_of if isinstance(record, Message) else typed_original)(record, line, source)
            for record, (source, line) in zip(chosen, places, strict=True)
        )
        return [replace(it, context=(it.context or {}) | after) for it in originals]
