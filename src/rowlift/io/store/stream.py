"""The stream store: every message as it came, by time."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence

from msgspec import Raw

from rowlift.io.formats.json.codec import ENCODER, dumps, loads
from rowlift.io.store.bulk import insert_many
from rowlift.io.store.content import sound_text, take_each
from rowlift.io.store.scans import Selection, TimeSpan
from rowlift.io.store.times import time_text
from rowlift.model.delivery import Refusal
from rowlift.model.messages import Message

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

_CHECKED_TOGETHER = 128


def append(
    connection: sqlite3.Connection, config: object, messages: Sequence[Message]
) -> list[Refusal]:
    now = time.time_ns()
    values: list[object] = []

    def take(message: Message) -> None:
        value = loads(payload := message.payload)
        if _has_other_spellings(payload):
            payload = dumps(value)
        values.extend((now, message.time, message.device or "", payload.decode()))

    refusals: list[Refusal] = []
    for start in range(0, len(messages), _CHECKED_TOGETHER):
        some = messages[start : start + _CHECKED_TOGETHER]
        if (text := sound_text(some)) and not _has_other_spellings(text):
            for it in some:
                values += now, it.time, it.device or "", it.payload.decode()
        else:
            refusals += take_each(some, take, start)
    insert_many(connection, "stream (stored, time, device, data)", 4, values)
    return refusals


def _has_other_spellings(text: bytes) -> bool:
    """Whether JSON has escapes to normalise. SQLite matches keys as they are written."""
    return b"\\u" in text or b"\\/" in text


def select(devices: Sequence[str], span: TimeSpan) -> Selection:
    return Selection("stream", "data", show, devices, span)


def show(time: int, device: str, data: str) -> bytes:
    return ENCODER.encode({"time": time_text(time), "device_id": device or None, "data": Raw(data)})
