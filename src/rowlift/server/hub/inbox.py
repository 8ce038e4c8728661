"""One queue of the inbox, with its head in memory so that a prompt pipeline never reads it back.

- Ids ascend in order of commit, and are never reused while the process lives.
- `_groups` holds exactly this queue's unfinished rows up to `_loaded`. The others are on disk.
- One thread reads it. A batch stays at the head until the transaction that finishes it commits.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator

from msgspec import Struct

from rowlift.io.store import inbox
from rowlift.io.store.database import Database
from rowlift.io.store.inbox import Address, Group
from rowlift.io.store.queues import size_of
from rowlift.model.flow import Replay
from rowlift.model.messages import Message
from rowlift.model.specs import MIB
from rowlift.server.hub.committer import Transaction
from rowlift.server.hub.recent import Recent

_GROUP_MESSAGES = 1024
_BATCH_BYTES = 4 * MIB
_MEMORY_BYTES = 8 * MIB
_BYTES_BESIDE_PAYLOAD = 400


class InboxBatch(Struct):
    messages: list[Message]
    replays: dict[int, Replay]
    bytes: int
    finished: list[int]
    """The groups that the batch uses up."""
    rest: Group | None
    """What the batch leaves of its last group."""


class Inbox:
    def __init__(
        self, address: Address, database: Database, ids: Iterator[int], on_add: Callable[[], None]
    ) -> None:
        self._address, self._database, self._ids, self._on_add = address, database, ids, on_add
        self.count = self.bytes = 0
        self.recent = Recent()
        self._lock = threading.Lock()
        self._groups: deque[Group] = deque()
        self._weight = 0
        self._loaded = self._newest = 0

    @property
    def is_behind(self) -> bool:
        return self._loaded < self._newest

    def restore(self, count: int, size: int, newest: int) -> None:
        """Take over the backlog that an earlier process left."""
        self.count, self.bytes, self._newest = count, size, newest

    def add(
        self,
        transaction: Transaction,
        messages: list[Message],
        replays: dict[int, Replay] | None = None,
    ) -> None:
        rest, groups = Group(0, messages, size_of(messages), replays or {}), []
        while len(rest.messages) > _GROUP_MESSAGES:
            first, rest = rest.split(_GROUP_MESSAGES)
            groups.append(first)
        groups.append(rest)
        for group in groups:
            group.id = next(self._ids)
            inbox.add(transaction.connection, self._address, group)
        transaction.after(lambda: self._added(groups))

    def _added(self, groups: list[Group]) -> None:
        with self._lock:
            was_empty = not self.count
            for group in groups:
                if not self.is_behind and self._weight < _MEMORY_BYTES:
                    self._keep(group)
                self._newest = group.id
                self.count += len(group.messages)
                self.bytes += group.bytes
        if was_empty:
            self._on_add()
        for group in groups:
            if not (group.replays or self._address.quarantine):
                self.recent.add(group.messages, group.bytes)

    def _keep(self, group: Group) -> None:
        self._groups.append(group)
        self._weight += _weight(len(group.messages), group.bytes)
        self._loaded = group.id

    def head(self, most: int) -> InboxBatch:
        if self.is_behind and self._weight < _MEMORY_BYTES // 2:
            self._read_back()
        batch = InboxBatch([], {}, 0, [], None)
        with self._lock:
            for group in self._groups:
                start = len(batch.messages)
                if start == most or batch.bytes >= _BATCH_BYTES:
                    break
                if len(group.messages) > most - start:
                    group, batch.rest = group.split(most - start)
                else:
                    batch.finished.append(group.id)
                batch.messages += group.messages
                batch.bytes += group.bytes
                for at, replay in group.replays.items():
                    batch.replays[start + at] = replay
        return batch

    def _read_back(self) -> None:
        with self._lock:
            after, last = self._loaded, self._newest
        if after == last:
            return
        with self._database.read() as connection:
            for group in inbox.read(connection, self._address, after, last):
                with self._lock:
                    self._keep(group)
                if self._weight >= _MEMORY_BYTES:
                    return

    def waiting(self) -> Iterator[Message]:
        """Every waiting message, read from the disk."""
        with self._database.read() as connection:
            for group in inbox.read(connection, self._address, 0, self._newest):
                yield from group.messages

    def finish(self, transaction: Transaction, batch: InboxBatch) -> None:
        inbox.advance(transaction.connection, batch.finished, batch.rest)
        transaction.after(lambda: self._finished(batch))

    def _finished(self, batch: InboxBatch) -> None:
        with self._lock:
            for _ in batch.finished:
                self._groups.popleft()
            if batch.rest:
                self._groups[0] = batch.rest
            self._weight -= _weight(len(batch.messages), batch.bytes)
            self.count -= len(batch.messages)
            self.bytes -= batch.bytes


def _weight(count: int, size: int) -> int:
    return size + count * _BYTES_BESIDE_PAYLOAD
