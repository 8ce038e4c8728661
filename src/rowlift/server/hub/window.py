"""The part of one destination's outbox that its sender holds in memory.

- Every row up to `_after` has been handed over, unless its device is in `_skipped`.
- A device's rows are handed over in order. Only a few of a held device's are, so that its
  backlog, however long, leaves room for the others.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from sqlite3 import Connection

from rowlift.io.store import outbox
from rowlift.io.store.database import Database
from rowlift.io.store.outbox import Waiting
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

_BYTES_BESIDE_PAYLOAD = 2048
_FREE_BYTES = 16 * MIB
"""The memory for the messages of devices that are not held."""
_ALL_BYTES = 128 * MIB
_OF_A_HELD_DEVICE = 5
"""How many messages of a held device are read: enough for the retry policy to try later ones."""


class Window:
    def __init__(self, database: Database, destination: str) -> None:
        self._database, self._destination = database, destination
        self._after = 0
        self._skipped: dict[str | None, int] = {}
        """For each skipped device, the id after which its rows were passed over."""
        self._rows: dict[int, tuple[str | None, int]] = {}
        self._counts: Counter[str | None] = Counter()
        self._weights: Counter[str | None] = Counter()
        self._weight = self._room = 0
        self._taken: list[tuple[int, Message]] = []

    def more(self, held: Collection[str | None], backlog: int) -> list[tuple[int, Message]]:
        """The next messages, each with its row's id."""
        if backlog <= len(self._rows):
            return []
        free = self._weight - sum(self._weights[device] for device in held)
        self._room = min(_FREE_BYTES - free, _ALL_BYTES - self._weight)
        self._taken = []
        if self._room > 0:
            with self._database.read() as connection:
                for device in list(self._skipped):
                    self._catch_up(connection, device, device in held)
                self._scan(connection, held)
        return self._taken

    def _catch_up(self, connection: Connection, device: str | None, held: bool) -> None:
        if self._room <= 0 or (held and self._has_enough(device)):
            return
        after = self._skipped[device]
        for row in outbox.read_device(connection, self._destination, device, after, self._after):
            self._take(row)
            self._skipped[device] = row.id
            if self._room <= 0 or (held and self._has_enough(device)):
                return
        del self._skipped[device]

    def _scan(self, connection: Connection, held: Collection[str | None]) -> None:
        for row in outbox.read(connection, self._destination, self._after):
            if self._room <= 0:
                return
            if row.device in held and self._has_enough(row.device):
                self._skipped.setdefault(row.device, self._after)
            elif row.device not in self._skipped:
                self._take(row)
            self._after = row.id

    def _has_enough(self, device: str | None) -> bool:
        return self._counts[device] >= _OF_A_HELD_DEVICE

    def _take(self, row: Waiting) -> None:
        weight = row.size + _BYTES_BESIDE_PAYLOAD
        self._rows[row.id] = row.device, row.size
        self._counts[row.device] += 1
        self._weights[row.device] += weight
        self._weight += weight
        self._room -= weight
        self._taken.append((row.id, row.message))

    def release(self, ids: Collection[int]) -> int:
        """Forget rows that are settled, and give the bytes of their payloads."""
        total = 0
        for number in ids:
            device, size = self._rows.pop(number)
            total += size
            self._weight -= size + _BYTES_BESIDE_PAYLOAD
            self._weights[device] -= size + _BYTES_BESIDE_PAYLOAD
            self._counts[device] -= 1
            if not self._counts[device]:
                del self._counts[device], self._weights[device]
        return total
