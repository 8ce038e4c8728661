"""Rejects without their messages, newest first: light enough to browse whatever their size."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rowlift.io.store.queues import last_id
from rowlift.io.store.times import time_text
from rowlift.model.rejects import Reject


class Summary(Struct, frozen=True):
    id: int
    time: str
    pipeline: str | None
    device_id: str | None
    reason: Reject


class RejectSelection(NamedTuple):
    """Selects the rejects that match every given attribute."""

    ids: Sequence[int] | None = None
    pipeline: str | None = None
    device: str | None = None
    up_to: int | None = None
    """The highest id."""

    def so_far(self, connection: Connection) -> RejectSelection:
        """Limit the selection to the rejects that exist now."""
        last = last_id(connection, "rejects")
        return self._replace(up_to=last if self.up_to is None else min(self.up_to, last))


def newest(connection: Connection, selection: RejectSelection, limit: int) -> list[Summary]:
    where, values = _where(selection)
    rows = connection.execute(
        f"SELECT id, time, pipeline, device, reason FROM rejects {where} ORDER BY id DESC LIMIT ?",
        [*values, limit],
    )
    return [
        Summary(number, time_text(when), name, sender, _shown(reason))
        for number, when, name, sender, reason in rows
    ]


def _shown(packed: bytes) -> Reject:
    """Decode a reject without its digests, which mean something only to a replay."""
    return replace(msgpack.decode(packed, type=Reject), among=(), siblings=())


def oldest(connection: Connection, selection: RejectSelection, after: int, limit: int) -> list[int]:
    """The ids of the oldest selected rejects after the id `after`."""
    where, values = _where(selection, after)
    rows = connection.execute(
        f"SELECT id FROM rejects {where} ORDER BY id LIMIT ?", [*values, limit]
    )
    return [number for (number,) in rows]


def reasons(connection: Connection, selection: RejectSelection) -> Iterator[tuple[str, Reject]]:
    """Each selected reject with its pipeline's name, which is empty if none took the message."""
    where, values = _where(selection)
    for name, data in connection.execute(f"SELECT pipeline, reason FROM rejects {where}", values):
        yield name or "", msgpack.decode(data, type=Reject)


def count(connection: Connection, selection: RejectSelection) -> int:
    where, values = _where(selection)
    return int(connection.execute(f"SELECT count(*) FROM rejects {where}", values).fetchone()[0])


def _where(selection: RejectSelection, after: int | None = None) -> tuple[str, list[str | int]]:
    ids, pipeline, device, up_to = selection
    tests = {
        "id IN (SELECT value FROM json_each(?))": None if ids is None else json.dumps(ids),
        "pipeline = ?": pipeline or None,
        "device = ?": device or None,
        "id <= ?": up_to,
        "id > ?": after,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    return f"WHERE {' AND '.join(given)}" if given else "", list(given.values())
