"""Positions for brokers, which send again whatever they have not had acknowledged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec import msgpack

from rowlift.io.formats.messages import MessageChunk
from rowlift.io.store.positions import Positioned
from rowlift.model.flow import Position, Source
from rowlift.model.messages import Message, partition_and_offset
from rowlift.runtime.resuming.checkpoints import Checkpoints
from rowlift.runtime.tapped_source import Items

_Record = tuple[int, str]
"""An offset and an id. An offset alone would skip the records of a topic that was made anew."""
Reached = Callable[[Position], None]


class SeenRecords:
    """Leaves out what Kafka sends again. A record is remembered until its offset is committed."""

    def __init__(self, source: Positioned, saved: Mapping[str, bytes], reached: Reached) -> None:
        self._source, self._reached = source, reached
        self._entries = {
            key: msgpack.decode(it, type=tuple[int, list[_Record]]) for key, it in saved.items()
        }
        self._seen = defaultdict[int, set[_Record]](set)
        for part, records in self._entries.values():
            self._seen[part].update(records)

    def tap(self, chunks: Items) -> Items:
        for chunk in chunks:
            assert isinstance(chunk, MessageChunk)
            position = dict(self.outdated())
            for key in position:
                part, records = self._entries.pop(key)
                self._seen[part].difference_update(records)
            new, parts = [], defaultdict[int, list[_Record]](list)
            for message in chunk.messages:
                part, offset = partition_and_offset(message.position)
                if (record := (offset, message.id)) not in (seen := self._seen[part]):
                    seen.add(record)
                    parts[part].append(record)
                    new.append(message)
            for part, records in parts.items():
                key = f"{part} {records[-1]}"
                self._entries[key] = part, records
                position[key] = msgpack.encode(self._entries[key])
            yield MessageChunk(new, progress=chunk.progress)
            self._reached(position)

    def outdated(self) -> Position:
        """Deletes what Kafka will not send again, unless its group is rewound on purpose."""
        committed, entries = self._source.committed, list(self._entries.items())
        return {key: None for key, (part, it) in entries if it[-1][0] < committed.get(part, 0)}


def saved_on_arrival(
    source: Source, checkpoints: Checkpoints, reached: Reached, chunks: Items
) -> Items:
    """Keep messages in the state until their commit, and acknowledge them at once.

    An MQTT broker stops after a few unacknowledged messages, and soon drops the rest.
    """
    saved, last = checkpoints.entries(), 0
    for last in sorted(map(int, saved)):
        yield MessageChunk(msgpack.decode(saved.pop(str(last)), type=list[Message]))
        reached({str(last): None})
    for count, chunk in enumerate(chunks, 1):
        assert isinstance(chunk, MessageChunk)
        checkpoints.move({str(last + count): msgpack.encode(chunk.messages)})
        source.ack(count)
        yield chunk
        reached({str(last + count): None})
