"""Deletes what has expired, a little at a time so that no message waits long for the store."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from rowlift.io.store import embedded, idempotency, rejects, step_state
from rowlift.server.hub.committer import Committer, Transaction

_AT_A_TIME = 2000
_UNOWNED_STATE_SECONDS = 24 * 3600
"""How long state with no step is kept if no retention is set, so that an edit can be undone."""
_SECONDS_BETWEEN_LISTINGS = 60


class Retention:
    def __init__(self, committer: Committer, seconds: float | None, stop: threading.Event) -> None:
        self._committer, self._seconds, self._stop = committer, seconds, stop
        self._unowned: dict[str, float] = {}
        """When this process first found each saved state to have no step."""
        self._next_listing = 0.0

    def sweep(self, in_use: Callable[[str], bool]) -> None:
        """Delete what has expired. `in_use` says if a step owns a state. Raises StoreError."""
        expired = self._expired_states(in_use)

        def expire(transaction: Transaction) -> int:
            connection, now = transaction.connection, time.time_ns()
            if self._committer.error:
                # Only a write can show that the store has recovered.
                idempotency.probe(connection)
            deleted = idempotency.expire(connection, now, _AT_A_TIME)
            deleted += sum(step_state.delete(connection, it, _AT_A_TIME) for it in expired)
            if self._seconds is not None:
                before = max(now - int(min(self._seconds * 1e9, now)), 0)
                deleted += embedded.expire(connection, before, _AT_A_TIME)
                deleted += rejects.expire(connection, before, _AT_A_TIME)
            return deleted

        while self._committer.submit(expire).result() >= _AT_A_TIME and not self._stop.is_set():
            pass

    def _expired_states(self, in_use: Callable[[str], bool]) -> list[str]:
        now = time.monotonic()
        kept = _UNOWNED_STATE_SECONDS if self._seconds is None else self._seconds
        owners = list(self._unowned)
        if now >= self._next_listing:
            self._next_listing = now + min(kept, _SECONDS_BETWEEN_LISTINGS)
            with self._committer.database.read() as connection:
                owners = list(step_state.owners(connection))
        self._unowned = {it: self._unowned.get(it, now) for it in owners if not in_use(it)}
        return [owner for owner, since in self._unowned.items() if now - since > kept]
