"""The location store: each device's latest position."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from sys import float_info
from typing import Any

from msgspec import Raw

from rowlift.io.formats.json.codec import ENCODER
from rowlift.io.store.content import device_of, fields_of, take_each
from rowlift.io.store.state_times import unordered
from rowlift.io.store.times import time_text
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Message

# The numbers are JSON text, which keeps their digits.
TABLES = """
CREATE TABLE locations (
    device TEXT PRIMARY KEY,
    time INTEGER NOT NULL,
    latitude TEXT NOT NULL,
    longitude TEXT NOT NULL,
    accuracy TEXT NOT NULL
) WITHOUT ROWID;
"""

_KEEP_IF_LATEST = """
REPLACE INTO locations SELECT :device, :time, :latitude, :longitude, :accuracy
WHERE NOT EXISTS (SELECT 1 FROM locations WHERE device = :device AND time > :time)
"""
_ANOTHER_AT_THAT_TIME = """
SELECT 1 FROM locations WHERE device = :device AND time = :time
    AND (latitude, longitude, accuracy) != (:latitude, :longitude, :accuracy)
"""
_LONGEST_NUMBER = 100


def update(
    connection: sqlite3.Connection, config: object, messages: Sequence[Message]
) -> list[Refusal]:
    written: set[tuple[str | None, int]] = set()

    def take(message: Message) -> None:
        position = fields_of(message, "latitude and longitude")
        row = {
            "device": device_of(message),
            "time": message.time,
            "latitude": _number(position, "latitude", -90, 90, "degrees from -90 to 90"),
            "longitude": _number(position, "longitude", -180, 180, "degrees from -180 to 180"),
            "accuracy": "null",
        }
        if position.get("accuracy") is not None:
            row["accuracy"] = _number(position, "accuracy", 0, float_info.max, "metres, 0 or more")
        # The elements of a batch share one time, and come here together and in order.
        if message.replayed and (key := (message.device, message.time)) not in written:
            if connection.execute(_ANOTHER_AT_THAT_TIME, row).fetchone():
                raise unordered(None)
            written.add(key)
        connection.execute(_KEEP_IF_LATEST, row)

    return take_each(messages, take)


def _number(position: dict[str, Any], key: str, least: float, most: float, unit: str) -> str:
    if (value := position.get(key)) is None:
        raise Invalid(Problem(key, "required", f"{key} is missing; give a number of {unit}"))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Invalid(Problem(key, "type", f"{key} must be a number of {unit}"))
    if not least <= value <= most:
        raise Invalid(Problem(key, "range", f"{key} must be a number of {unit}"))
    if len(text := ENCODER.encode(value).decode()) > _LONGEST_NUMBER:
        raise Invalid(Problem(key, "range", f"{key} has more than {_LONGEST_NUMBER} digits"))
    return text


def latest(
    connection: sqlite3.Connection, devices: Sequence[str], after: str, limit: int
) -> list[tuple[str, bytes]]:
    """Each device with its position as JSON, in order. With no `devices`, all are listed."""
    only = f"AND device IN ({', '.join('?' * len(devices))})" if devices else ""
    rows = connection.execute(
        f"SELECT * FROM locations WHERE device > ? {only} ORDER BY device LIMIT ?",
        (after, *devices, limit),
    )
    return [(row[0], _show(*row)) for row in rows]


def _show(device: str, time: int, latitude: str, longitude: str, accuracy: str) -> bytes:
    numbers = {"latitude": Raw(latitude), "longitude": Raw(longitude), "accuracy": Raw(accuracy)}
    return ENCODER.encode({"time": time_text(time), "device_id": device, **numbers})
