"""A courier for each destination that a pipeline names, or that a message still waits for."""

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
        self._started = threading.Event()
        self._by_id = {it.destination.id: self._courier(it) for it in backlogs}

    def _courier(self, backlog: Backlog) -> OutboxSender:
        return OutboxSender(backlog, self._catalog, self._committer, self._started)

    def start(self) -> None:
        """Call it once the pipelines have loaded, since an address may have been mended."""
        self._started.set()

    def all(self) -> list[OutboxSender]:
        with self._lock:
            return list(self._by_id.values())

    def get(self, destination: str) -> OutboxSender | None:
        return self._by_id.get(destination)

    def hire(self, destination: Destination, count: int = 0, size: int = 0) -> None:
        """For a version that has just loaded or, with a count, for messages that were added."""
        with self._lock:
            if destination.id not in self._by_id:
                backlog = Backlog(destination, 0, 0, 0, None)
                self._by_id[destination.id] = self._courier(backlog)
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
        if courier := self.get(destination.id):
            destination = courier.destination
        outbox.add(transaction.connection, destination, deliveries)
        size = sum(len(delivery[0].payload) for delivery in deliveries)
        transaction.after(partial(self.hire, destination, len(deliveries), size))

    def stop(self, deadline: float) -> None:
        for courier in self.all():
            courier.stop()
        self.start()
        for courier in self.all():
            courier.join(deadline)

    def dismiss_all_but(self, current: Collection[str]) -> None:
        """Those that have something left to deliver stay."""
        with self._lock:
            done = [key for key, it in self._by_id.items() if key not in current and not it.count]
            for key in done:
                self._by_id.pop(key).stop()
                self._committer.submit(partial(_forget, key))


def _forget(destination: str, transaction: Transaction) -> None:
    outbox.forget(transaction.connection, destination)
