"""Deletes what has expired, a little at a time so that no message waits long for the store."""

from __future__ import annotations

import threading
import time

from rowlift.io.store import embedded, idempotency, rejects
from rowlift.server.hub.committer import Committer, Transaction

_AT_A_TIME = 2000


def sweep(committer: Committer, retention: float | None, stop: threading.Event) -> None:
    """Raises StoreError."""

    def expire(transaction: Transaction) -> int:
        connection, now = transaction.connection, time.time_ns()
        if committer.error:
            # Only a write can show that the store has recovered.
            idempotency.probe(connection)
        deleted = idempotency.expire(connection, now, _AT_A_TIME)
        if retention is not None:
            before = max(now - int(min(retention * 1e9, now)), 0)
            deleted += embedded.expire(connection, before, _AT_A_TIME)
            deleted += rejects.expire(connection, before, _AT_A_TIME)
        return deleted

    while committer.submit(expire).result() >= _AT_A_TIME and not stop.is_set():
        pass
