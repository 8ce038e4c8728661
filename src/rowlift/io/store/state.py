"""The state store: one JSON object for each device, with no history.

A path is keys between slashes. It leads through objects only, so an array is one value.
"""

from __future__ import annotations

import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from rowlift.io.formats.json.codec import ENCODER, NESTING, RECORD, dumps, loads, too_deep
from rowlift.io.store.content import EARLIEST, device_of, take_each
from rowlift.io.store.state_times import History
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

# `version` counts the changes. A row outlives its content, so that the count never starts again.
# `times` and `since` are its History.
TABLES = """
CREATE TABLE state (
    device TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    data TEXT NOT NULL,
    times BLOB NOT NULL DEFAULT x'',
    since INTEGER NOT NULL DEFAULT -9223372036854775808
);
"""

DOCUMENT_BYTES = MIB


def update(
    connection: sqlite3.Connection, config: Mapping[str, Any] | None, messages: Sequence[Message]
) -> list[Refusal]:
    """Merge messages into state. Each device's document is read and written only once."""
    path = (config or {}).get("path")
    positions = defaultdict(list)
    for position, message in enumerate(messages):
        positions[message.device].append(position)
    refusals = [
        Refusal(own[refusal.position], refusal.problem)
        for own in positions.values()
        for refusal in _update_device(connection, path, [messages[at] for at in own])
    ]
    return sorted(refusals, key=lambda refusal: refusal.position)


def _update_device(
    connection: sqlite3.Connection, path: str | None, messages: Sequence[Message]
) -> list[Refusal]:
    document: StateDocument | None = None

    def take(message: Message) -> None:
        nonlocal document
        document = document or StateDocument(connection, device_of(message))
        patch = patch_of(message.path if path is None else path, message.payload)
        if message.replayed:
            document.merge_late(patch, message.time)
        else:
            document.merge(patch, message.time)

    refusals = take_each(messages, take)
    if document:
        document.save()
    return refusals


def patch_of(path: str, payload: bytes) -> dict[str, Any]:
    """The payload under the path's keys."""
    if len(keys := _keys(path)) > NESTING:
        raise too_deep(NESTING)
    if not isinstance(patch := _under(keys, loads(payload)), dict):
        cause = "the top of a device's state must be an object; give a path for this value"
        raise Invalid.because("not_a_record", cause)
    dumps(patch)  # Check the result: the path's keys may make it too deep or unwritable.
    return patch


def version_of(connection: sqlite3.Connection, device: str) -> int:
    row = connection.execute("SELECT version FROM state WHERE device = ?", (device,)).fetchone()
    return int(row[0]) if row else 0


class StateDocument:
    """One device's state, within a transaction. A change that raises leaves it as it was."""

    def __init__(self, connection: sqlite3.Connection, device: str) -> None:
        self._connection, self._device = connection, device
        row = connection.execute("SELECT version, data FROM state WHERE device = ?", (device,))
        found: tuple[int, str] = row.fetchone() or (0, "{}")
        self.version, self._written = found[0], False
        self._text = found[1].encode()
        self._tree = RECORD.decode(self._text)

    @cached_property
    def _history(self) -> History:
        query = "SELECT times, since FROM state WHERE device = ?"
        row = self._connection.execute(query, (self._device,)).fetchone()
        return History(*row or (b"", EARLIEST))

    def get(self, path: str) -> bytes | None:
        """The JSON at the path, or None if there is nothing there."""
        if not (keys := _keys(path)):
            return self._text if self.version else None
        parent = self._parent(keys)
        return ENCODER.encode(parent[keys[-1]]) if keys[-1] in parent else None

    def merge(self, patch: dict[str, Any], when: int | None = None) -> None:
        """Merge a patch.

        Objects merge at every depth, and any other value replaces what was there.
        """
        tree = _merged(self._tree, patch)
        if len(text := ENCODER.encode(tree)) > DOCUMENT_BYTES:
            raise Invalid.because(
                "too_large",
                f"the device's state would pass {DOCUMENT_BYTES // MIB} MiB;"
                " delete part of it, or send history to lightdb-stream",
            )
        self._become(tree, text)
        self._note(patch, when)

    def merge_late(self, patch: dict[str, Any], when: int) -> None:
        """Merge only the parts that nothing has written or deleted since that time."""
        # The elements of a batch share one time. Noting an earlier one lets the next element in.
        self.merge(self._history.not_overtaken(self._tree, patch, when), max(when - 1, EARLIEST))

    def delete(self, path: str) -> None:
        """Delete the value at a path. Its parent stays, even if it is left empty."""
        if keys := _keys(path):
            self._parent(keys).pop(keys[-1], None)
        else:
            self._tree.clear()
        if (text := ENCODER.encode(self._tree)) != self._text:
            self._become(self._tree, text)
            self._note(_under(keys, None), None)

    def save(self) -> None:
        if self._written:
            row = self._device, self.version, self._text.decode(), *self._history.packed()
            self._connection.execute("REPLACE INTO state VALUES (?, ?, ?, ?, ?)", row)

    def _note(self, value: Any, when: int | None) -> None:
        self._history.times.note(value, time.time_ns() if when is None else when)
        self._written = True

    def _become(self, tree: dict[str, Any], text: bytes) -> None:
        if text != self._text or not self.version:
            self._tree, self._text, self.version = tree, text, self.version + 1

    def _parent(self, keys: list[str]) -> dict[str, Any]:
        node: dict[str, Any] = self._tree
        for key in keys[:-1]:
            node = child if isinstance(child := node.get(key), dict) else {}
        return node


def _keys(path: str) -> list[str]:
    return [key for key in path.split("/") if key]


def _under(keys: list[str], value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value}
    return value


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
