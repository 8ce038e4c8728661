"""Drains one destination's outbox.

- A row is deleted only after the destination has taken it, so a crash repeats the last call.
- Nothing more is sent until that is committed, so a crash or a full disk repeats no more.
- The sender and the window are made and dropped together. A new pair starts from the disk.
"""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from contextlib import suppress
from functools import partial
from hashlib import blake2b

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.io.store import outbox
from rowlift.io.store.database import Database
from rowlift.io.store.outbox import Backlog, Destination
from rowlift.model import secrets
from rowlift.model.backoff import LONGEST_ASKED, LONGEST_WAIT, backoff
from rowlift.model.errors import PipelineError, Problem, RowliftError
from rowlift.model.flow import EpochSink
from rowlift.runtime.delivery.redaction import without_answer
from rowlift.runtime.delivery.retry import (
    AttemptOutcome,
    Sender,
)
from rowlift.runtime.delivery.writers import open_writer
from rowlift.server.hub.committer import Committer, Transaction
from rowlift.server.hub.on_demand import OnDemandThread
from rowlift.server.hub.outbox_epochs import OutboxEpochs
from rowlift.server.hub.reporting import Redactor, log, log_fault
from rowlift.server.hub.settings import PIPELINES
from rowlift.server.hub.status import DestinationState, DestinationStatus
from rowlift.server.hub.window import Window

_PROBE_SECONDS = LONGEST_WAIT
_IDLE_SECONDS = 30.0
"""How long a sender with nothing to send keeps its connection, and so its thread."""
_WAIT_WORTH_KEEPING = 1.0
"""Shorter waits are not saved, since a restart would take longer than they do."""
_ABANDONED = Problem(None, "abandoned", "it was waiting for a destination that was given up")


def _resolved(destination: Destination) -> object:
    """A destination's parameters with their secrets, or None while one cannot be read."""
    with suppress(RowliftError):
        return secrets.resolve(destination.endpoint.parameters)
    return None


class _Session:
    def __init__(self, catalog: Catalog, destination: Destination, database: Database) -> None:
        folder = os.path.join(catalog.project.folder, PIPELINES)
        endpoint = replace(destination.endpoint, folder=folder)
        own = blake2b(f"outbox {destination.id}".encode(), digest_size=8).hexdigest()
        self.writer = open_writer(
            catalog, endpoint, destination.limits, writer=own, state=database.folder
        )
        sink, self.epochs = getattr(self.writer, "wrapped", None), None
        if isinstance(sink, EpochSink) and not sink.immediate:
            self.epochs = OutboxEpochs(destination.id, self.writer, sink, database)
        self.sender = Sender(self.writer)
        self.used_at = time.monotonic()


class OutboxSender:
    def __init__(
        self, backlog: Backlog, catalog: Catalog, committer: Committer, released: threading.Event
    ) -> None:
        self.destination, self.count, self.bytes = backlog[:3]
        self._catalog, self._committer = catalog, committer
        self._released = released
        self._target = self.destination
        """The destination in use.

        The sender's thread updates it from `destination` between attempts.
        """
        self._resolved = _resolved(self._target)
        self._mask = Redactor([self._target.endpoint.parameters])
        self._error = backlog.error
        self._state: DestinationState = "retrying" if self._error else "flowing"
        wait = min(backlog.resume / 1e9 - time.time(), LONGEST_ASKED) if self._error else 0
        self._resume = time.monotonic() + wait
        self._delivered = self._retried = self._rejected = self._faults = 0
        self._session: _Session | None = None
        self._waiting_since = -math.inf if self.count else math.inf
        """For a folder or a table, when the backlog began to wait for its commit."""
        self._window = Window(committer.database, self.destination.id)
        self._reloaded = self._abandoning = False
        self._thread = OnDemandThread("sender", self._serve, self._close)
        self._stop = self._thread.stopping

    def wake(self) -> None:
        if self._released.is_set():
            self._thread.wake()

    def added(self, count: int, size: int) -> None:
        """Add to the backlog. Only the committer calls this, since it alone changes the backlog."""
        self.count += count
        self.bytes += size
        self.wake()

    def redirect(self, destination: Destination) -> None:
        """Send the backlog, in order, to the destination as it is now described."""
        self.destination = destination
        self.wake()

    def reconsider(self) -> None:
        """Check the destination again after a reload, which may have fixed its credentials."""
        self._reloaded = True
        self.wake()

    def abandon(self) -> None:
        """Turn the whole backlog into rejects."""
        self._abandoning = True
        self.wake()

    def stop(self) -> None:
        self._thread.stop()

    def join(self, deadline: float) -> None:
        self._thread.join(max(deadline - time.monotonic(), 0))

    @property
    def is_flowing(self) -> bool:
        return self._state == "flowing"

    def status(self, current: bool) -> DestinationStatus:
        return DestinationStatus(
            id=self.destination.id,
            pipeline=self.destination.pipeline,
            name=self.destination.name,
            type=self.destination.endpoint.type,
            current=current,
            state=self._state,
            error=self._error,
            backlog=self.count,
            backlog_bytes=self.bytes,
            delivered=self._delivered,
            retried=self._retried,
            rejected=self._rejected,
        )

    def _serve(self) -> float | None:
        try:
            return self._step()
        except Exception as error:
            return self._recover(error)

    def _step(self) -> float | None:
        """Do the next piece of work, and return the seconds until more is due."""
        if self._reloaded or self._target is not self.destination:
            self._follow()
        if not self.count:
            self._abandoning, self._waiting_since = False, math.inf
            return self._close_if_idle()
        if self._abandoning:
            self._close()
            ids = [number for number, _ in self._window.more((), self.count)]
            # Giving up says nothing of the destination's health, so its state and error stay.
            self._settle([], dict.fromkeys(ids, _ABANDONED), 0, self._error)
            return 0
        if (wait := self._resume - time.monotonic()) > 0:
            return wait
        self._session = self._session or _Session(
            self._catalog, self._target, self._committer.database
        )
        if self._session.epochs:
            return self._commit_if_due(self._session.epochs)
        sender = self._session.sender
        sender.add(self._window.more(sender.held, self.count))
        if not len(sender):
            return _IDLE_SECONDS
        if wait := sender.delay:
            return wait
        outcome = sender.attempt()
        self._faults, self._session.used_at = 0, time.monotonic()
        self._record(outcome, 0 if outcome.denied else sender.delay)
        if outcome.denied:
            self._pause()
        return 0

    def _commit_if_due(self, epochs: OutboxEpochs) -> float:
        now, backlog = time.monotonic(), self.count
        self._waiting_since = min(self._waiting_since, now)
        if wait := epochs.seconds_left(backlog, self.bytes, now - self._waiting_since):
            return wait
        settled = self._delivered + self._rejected
        epochs.commit(backlog, self._settle_commit, self._stop.is_set)
        if self._delivered + self._rejected - settled >= backlog:
            self._waiting_since = now
        self._faults = 0
        self._enter("flowing", None)
        return 0

    def _settle_commit(
        self, *, through: int, problems: dict[int, Problem], pending: outbox.Pending | None
    ) -> None:
        problems = {number: self._mask.problem(it) for number, it in problems.items()}

        def write(transaction: Transaction) -> None:
            connection, destination = transaction.connection, self.destination
            delivered, size = outbox.remove_through(connection, destination.id, through)
            size += outbox.bytes_of(connection, list(problems))
            outbox.reject(connection, destination, problems)
            outbox.save_pending(connection, destination.id, pending)
            transaction.after(partial(self._count, delivered, len(problems), size))

        self._committer.insist(write, self._stop)
        self._log_rejects(problems)

    def _count(self, delivered: int, rejected: int, size: int) -> None:
        self._delivered += delivered
        self._rejected += rejected
        self.count -= delivered + rejected
        self.bytes -= size

    def _close_if_idle(self) -> float | None:
        if self._session and (wait := self._session.used_at + _IDLE_SECONDS - time.monotonic()) > 0:
            return wait
        self._close()
        return None

    def _follow(self) -> None:
        """Apply what a reload has changed. A changed destination is reopened and tried at once."""
        reloaded, self._reloaded = self._reloaded, False
        before, self._target = self._target, self.destination
        target, resolved = self._target, _resolved(self._target) or self._resolved
        mended = (target.endpoint, resolved) != (before.endpoint, self._resolved)
        self._resolved, self._mask = resolved, Redactor([target.endpoint.parameters])
        if mended or target.limits != before.limits or (reloaded and self._state == "paused"):
            self._close()
            self._resume = self._faults = 0
        if mended:
            self._enter("flowing", None)

        def write(transaction: Transaction) -> None:
            outbox.describe(transaction.connection, target)
            if mended:
                outbox.postpone(transaction.connection, target.id, 0, None)

        if mended or target != before:
            self._committer.insist(write, self._stop)

    def _record(self, outcome: AttemptOutcome, wait: float) -> None:
        problems = {number: self._mask.problem(it) for number, it in outcome.rejected}
        error = outcome.error and self._told(self._mask.text(outcome.error))
        self._settle(outcome.delivered, problems, wait, error)
        if error:
            self._retried += 1
            self._enter("paused" if outcome.denied else "retrying", error)
        elif (outcome.delivered or problems) and not (self._session and self._session.sender.held):
            self._enter("flowing", None)

    def _told(self, cause: str) -> str:
        if self._session and self._target.gets_concealed:
            return without_answer(cause, self._session.writer)
        return cause

    def _settle(
        self, delivered: list[int], problems: dict[int, Problem], wait: float, error: str | None
    ) -> None:
        settled = len(delivered) + len(problems)
        size = self._window.release([*delivered, *problems])
        postponed = bool(error) and wait >= _WAIT_WORTH_KEEPING
        resume = time.time_ns() + int(wait * 1e9) if postponed else 0

        def write(transaction: Transaction) -> None:
            outbox.remove(transaction.connection, delivered)
            if problems:
                outbox.reject(transaction.connection, self.destination, problems)
            if postponed or self._error:
                outbox.postpone(transaction.connection, self.destination.id, resume, error)
            transaction.after(partial(self._count, len(delivered), len(problems), size))

        if settled or postponed:
            self._committer.insist(write, self._stop)
        self._log_rejects(problems)

    def _log_rejects(self, problems: dict[int, Problem]) -> None:
        if problems:
            # The answer may quote a value that a later step conceals, so only the reject has it.
            first = next(iter(problems.values())).code
            self._log(logging.WARNING, "messages rejected", count=len(problems), error=first)

    def _recover(self, error: Exception) -> float:
        """Handle a destination that cannot be opened, or an unexpected error from its sink."""
        if not isinstance(error, RowliftError):
            log_fault(error, pipeline=self.destination.pipeline, step=self.destination.name)
        self._retried += 1
        if isinstance(error, PipelineError):
            self._enter("paused", self._mask.error(error))
            self._pause()
            return _PROBE_SECONDS
        self._enter("retrying", self._told(self._mask.error(error)))
        self._close()
        self._faults += 1
        self._resume = time.monotonic() + (wait := backoff(self._faults))
        return wait

    def _pause(self) -> None:
        # Close the sink, so that the next attempt opens it afresh and reads its secrets again.
        self._close()
        self._resume = time.monotonic() + _PROBE_SECONDS

    def _close(self) -> None:
        if self._session:
            self._session.writer.close()
        self._session = None
        self._window = Window(self._committer.database, self.destination.id)

    def _enter(self, state: DestinationState, error: str | None) -> None:
        if state != self._state:
            self._log(
                logging.WARNING if error else logging.INFO, f"destination {state}", error=error
            )
        self._state, self._error = state, error

    def _log(self, level: int, event: str, **fields: object) -> None:
        log(level, event, pipeline=self.destination.pipeline, step=self.destination.name, **fields)
