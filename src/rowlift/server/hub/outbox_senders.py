"""A sender for each destination that a pipeline names, or that a message still waits for."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from functools import partial

from rowlift.catalog import Catalog
from rowlift.io.store import outbox
from rowlift.io.store.outbox import Backlog, Delivery, Destination
from rowlift.server.hub.committer import Committer, Transaction
from rowlift.server.hub.outbox_sender import OutboxSender


class OutboxSenders:
    def __init__(self, catalog: Catalog, committer: Committer) -> None:
        self._catalog, self._committer = catalog, committer
        self._lock = threading.Lock()
        with committer.database.read() as connection:
            backlogs = outbox.backlogs(connection)
        self._released = threading.Event()
        self._by_id = {it.destination.id: self._new_sender(it) for it in backlogs}

    def _new_sender(self, backlog: Backlog) -> OutboxSender:
        return OutboxSender(backlog, self._catalog, self._committer, self._released)

    def release(self) -> None:
        """Let the senders start.

        Call this once the pipelines have loaded, which may fix an address.
        """
        self._released.set()
        for sender in self.all():
            sender.wake()

    def all(self) -> list[OutboxSender]:
        with self._lock:
            return list(self._by_id.values())

    def get(self, destination: str) -> OutboxSender | None:
        return self._by_id.get(destination)

    def start(self, destination: Destination, count: int = 0, size: int = 0) -> None:
        """Give the destination a sender, and tell it of a new version or of added messages."""
        with self._lock:
            if destination.id not in self._by_id:
                backlog = Backlog(destination, 0, 0, 0, None)
                self._by_id[destination.id] = self._new_sender(backlog)
            if count:
                self._by_id[destination.id].added(count, size)
            else:
                self._by_id[destination.id].redirect(destination)

    def add(
        self,
        transaction: Transaction,
        destination: Destination,
        deliveries: Sequence[Delivery],
    ) -> None:
        # The batch may have begun under a version that has been replaced since.
        if sender := self.get(destination.id):
            destination = sender.destination
        outbox.add(transaction.connection, destination, deliveries)
        size = sum(len(delivery[0].payload) for delivery in deliveries)
        transaction.after(partial(self.start, destination, len(deliveries), size))

    def stop(self, deadline: float) -> None:
        for sender in self.all():
            sender.stop()
        for sender in self.all():
            sender.join(deadline)

    def stop_all_but(self, current: Collection[str]) -> None:
        """Stop the senders of other destinations, except those that still have a backlog."""
        with self._lock:
            done = [key for key, it in self._by_id.items() if key not in current and not it.count]
            for key in done:
                self._by_id.pop(key).stop()
                self._committer.submit(partial(_forget, key))


def _forget(destination: str, transaction: Transaction) -> None:
    outbox.forget(transaction.connection, destination)
