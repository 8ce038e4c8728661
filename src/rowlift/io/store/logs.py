"""The log store: what devices say about themselves."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec import Raw

from rowlift.io.formats.json.codec import ENCODER
from rowlift.io.store.bulk import insert_many
from rowlift.io.store.content import fields_of, take_each
from rowlift.io.store.scans import Selection, TimeSpan
from rowlift.io.store.times import time_text
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Message

TABLES = """
CREATE TABLE logs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stored INTEGER NOT NULL,
    time INTEGER NOT NULL,
    device TEXT NOT NULL,
    level TEXT NOT NULL,
    module TEXT NOT NULL,
    message TEXT NOT NULL,
    metadata TEXT NOT NULL
);
CREATE INDEX logs_by_time ON logs (time);
CREATE INDEX logs_by_device ON logs (device, time);
"""

Level = Literal["debug", "info", "warn", "error"]

_COLUMNS = "level, module, message, metadata"
_LEVELS = {name: name for name in get_args(Level)} | {"": "info", "warning": "warn"}


def append(
    connection: sqlite3.Connection, config: object, messages: Sequence[Message]
) -> list[Refusal]:
    now = time.time_ns()
    values: list[object] = []

    def take(message: Message) -> None:
        entry = fields_of(message, "level, module and msg")
        level, module, text = (_take_text(entry, key) for key in ("level", "module", "msg"))
        if (known := _LEVELS.get(level.lower())) is None:
            raise Invalid(Problem("level", "allowed", "level must be debug, info, warn or error"))
        metadata = ENCODER.encode(entry).decode()
        values.extend((now, message.time, message.device or "", known, module, text, metadata))

    refusals = take_each(messages, take)
    insert_many(connection, f"logs (stored, time, device, {_COLUMNS})", 7, values)
    return refusals


def _take_text(entry: dict[str, Any], key: str) -> str:
    if not isinstance(value := entry.pop(key, None), str | None):
        raise Invalid(Problem(key, "type", f"{key} must be text"))
    return value or ""


def select(
    devices: Sequence[str],
    span: TimeSpan,
    levels: Sequence[Level] = (),
    module: str | None = None,
    text: str | None = None,
) -> Selection:
    """Select log entries. `text` is sought in the message and metadata, ignoring ASCII case."""
    values: dict[str, Any] = {level: level for level in levels}
    conditions = [f"level IN ({', '.join(f':{name}' for name in values)})" if values else "1"]
    if module is not None:
        conditions.append("module = :module")
    if text:
        conditions.append(
            "(instr(lower(message), lower(:text)) OR instr(lower(metadata), lower(:text)))"
        )
    values |= {"module": module, "text": text}
    return Selection("logs", _COLUMNS, _show, devices, span, " AND ".join(conditions), values)


def _show(time: int, device: str, level: str, module: str, message: str, metadata: str) -> bytes:
    return ENCODER.encode(
        {
            "time": time_text(time),
            "device_id": device or None,
            "level": level,
            "module": module,
            "message": message,
            "metadata": Raw(metadata),
        }
    )
