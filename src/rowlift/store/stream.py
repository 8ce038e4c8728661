"""The stream store: every message as it came, by time."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence

from msgspec import Raw

from rowlift.formats.json.codec import ENCODER, dumps, loads
from rowlift.model.delivery import Refusal
from rowlift.model.messages import Message
from rowlift.store.bulk import insert_many
from rowlift.store.content import take_each
from rowlift.store.scans import Selection, Span
from rowlift.store.times import time_text

# Live feeds follow `id`, so none is used twice. A message from no device has an empty `device`.
TABLES = """
CREATE TABLE stream (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stored INTEGER NOT NULL,
    time INTEGER NOT NULL,
    device TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX stream_by_time ON stream (time);
CREATE INDEX stream_by_device ON stream (device, time);
"""


def append(
    connection: sqlite3.Connection, config: object, messages: Sequence[Message]
) -> list[Refusal]:
    now = time.time_ns()
    values: list[object] = []

    def take(message: Message) -> None:
        value = loads(payload := message.payload)
        if b"\\u" in payload or b"\\/" in payload:
            # SQLite matches keys as they are written, so each text must have one spelling.
            payload = dumps(value)
        values.extend((now, message.time, message.device or "", payload.decode()))

    refusals = take_each(messages, take)
    insert_many(connection, "stream (stored, time, device, data)", 4, values)
    return refusals


def select(devices: Sequence[str], span: Span) -> Selection:
    return Selection("stream", "data", show, devices, span)


def show(time: int, device: str, data: str) -> bytes:
    return ENCODER.encode({"time": time_text(time), "device_id": device or None, "data": Raw(data)})
