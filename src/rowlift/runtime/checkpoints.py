"""Saves the state of a run's steps together with its position, at the end of each epoch.

- An epoch's records and rejects are safe before its checkpoint, and the broker hears of it after.
- What the broker sends again after a kill is left out if a checkpoint has it, so the state neither
  forgets a record nor counts it twice. Only Kafka gives the positions that this needs.
- State belongs to the pipeline's name, source and destinations. One run at a time may use it.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from rowlift.engine.plan import SavedState
from rowlift.io.formats.messages import MessageChunk
from rowlift.io.store import positions, step_state
from rowlift.io.store.positions import Positioned
from rowlift.model.flow import Chunk, Sample, Source, Wanted
from rowlift.model.functions import Change
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint
from rowlift.runtime.state_file import StateFile, digest, place_of

FORMAT = 1
FILE = "state.db"


class Checkpoints:
    """Wraps a source, and saves its position together with the steps' state."""

    def __init__(self, folder: str, name: str, endpoints: Sequence[Endpoint], source: Source):
        owner = digest(name, *map(place_of, endpoints)).hex()
        self._file = StateFile(
            os.path.join(folder, FILE),
            FORMAT,
            step_state.TABLES + positions.TABLES,
            lock=owner,
            busy="this pipeline is running already, and two runs would split its state",
        )
        self.saved = SavedState(os.path.abspath(self._file.path), owner)
        self._source = source
        self._positioned = source if isinstance(source, Positioned) else None
        self._unsaved: deque[list[Message]] = deque()

    def probe(self, wanted: Wanted) -> Sample:
        return self._source.probe(wanted)

    def chunks(self) -> Iterator[Chunk | Sample]:
        for item in self._source.chunks():
            if self._positioned and isinstance(item, MessageChunk):
                with self._file.transaction() as database:
                    new = positions.unseen(database, self.saved.owner, item.messages)
                self._unsaved.append(new)
                item = replace(item, messages=new)
            yield item

    def save(self, changes: Mapping[str, Sequence[Change]]) -> None:
        """Ends the epoch of the next chunk."""
        with self._file.transaction() as database:
            step_state.save(database, changes)
            if self._positioned:
                positions.accept(database, self.saved.owner, self._unsaved.popleft())
                positions.forget(database, self.saved.owner, self._positioned.committed)

    def ack(self, count: int) -> None:
        self._source.ack(count)

    def close(self) -> None:
        self._source.close()
        if self._positioned:
            # Forget committed positions, or a group that is rewound on purpose would skip its last
            # records.
            with self._file.transaction() as database:
                positions.forget(database, self.saved.owner, self._positioned.committed)
        self._file.close()
