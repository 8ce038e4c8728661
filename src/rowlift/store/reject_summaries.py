"""Rejects without their messages, newest first: light enough to browse whatever their size."""

from __future__ import annotations

from sqlite3 import Connection

from msgspec import Struct, msgpack

from rowlift.store.rejects import Reason
from rowlift.store.times import time_text


class Summary(Struct, frozen=True):
    id: int
    time: str
    pipeline: str | None
    device_id: str | None
    reason: Reason


def newest(
    connection: Connection, pipeline: str | None, device: str | None, before: int | None, limit: int
) -> list[Summary]:
    where, values = _where(pipeline, device, before)
    rows = connection.execute(
        f"SELECT id, time, pipeline, device, reason FROM rejects {where} ORDER BY id DESC LIMIT ?",
        [*values, limit],
    )
    return [
        Summary(number, time_text(when), name, sender, msgpack.decode(reason, type=Reason))
        for number, when, name, sender, reason in rows
    ]


def count(connection: Connection, pipeline: str | None, device: str | None) -> int:
    where, values = _where(pipeline, device, None)
    return int(connection.execute(f"SELECT count(*) FROM rejects {where}", values).fetchone()[0])


def _where(
    pipeline: str | None, device: str | None, before: int | None
) -> tuple[str, list[str | int]]:
    tests = {"pipeline = ?": pipeline or None, "device = ?": device or None, "id < ?": before}
    given = {test: value for test, value in tests.items() if value is not None}
    return f"WHERE {' AND '.join(given)}" if given else "", list(given.values())
