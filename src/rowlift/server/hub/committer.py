"""The one thread that writes the queues. All the work that is waiting shares a single sync.

- A job's future is settled only after its transaction has been synced or undone.
- A job changes nothing in memory. It leaves that to `Transaction.after`, whose effects run in
  order of commit, so memory never knows of a row that the disk lacks.
- A job may therefore run twice: when a shared transaction fails, each gets one of its own.
"""

from __future__ import annotations

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from rowlift.io.store.database import Database, StoreError
from rowlift.server.hub.reporting import described, log, log_fault

T = TypeVar("T")

_RETRY_SECONDS = 0.5
_SECONDS_TO_RECOVER = 2.0
"""On a disk that is nearly full, small writes succeed between the failures."""
_FAULTS_OF_A_JOB = sqlite3.DataError, sqlite3.IntegrityError, sqlite3.ProgrammingError


class Stopping(BaseException):
    """Ends a thread that was waiting when the hub stopped. What it had not committed is redone."""


class Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.effects: list[Callable[[], object]] = []

    def after(self, effect: Callable[[], object]) -> None:
        self.effects.append(effect)


class Committer:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.error: str | None = None
        """Why the store cannot be written, until a write succeeds."""
        self._failed_at = 0.0
        self._jobs: list[tuple[Callable[[Transaction], Any], Future[Any]]] = []
        self._changed = threading.Condition(threading.Lock())
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="committer", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[Transaction], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            if self._closed:
                future.set_exception(StoreError("the server is stopping", "try again shortly"))
            else:
                self._jobs.append((job, future))
                self._changed.notify()
        return future

    def insist(self, job: Callable[[Transaction], T], stop: threading.Event) -> T:
        """Commit a job, retrying for as long as the store is unavailable."""
        while True:
            try:
                return self.submit(job).result()
            except StoreError as error:
                if not is_outage(error):
                    raise
            if stop.wait(_RETRY_SECONDS):
                raise Stopping

    def close(self) -> None:
        """Stop the thread, once it has run the jobs that are waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _serve(self) -> None:
        while True:
            with self._changed:
                while not (self._jobs or self._closed):
                    self._changed.wait()
                jobs, self._jobs = self._jobs, []
            if not jobs:
                return
            self._commit(jobs)

    def _commit(self, jobs: list[tuple[Callable[[Transaction], Any], Future[Any]]]) -> None:
        try:
            with self.database.write() as connection:
                transaction, before = Transaction(connection), connection.total_changes
                results = [job(transaction) for job, _ in jobs]
                wrote = connection.total_changes != before
        except Exception as error:
            if len(jobs) > 1:
                for each in jobs:
                    self._commit([each])
                return
            if is_outage(error):
                self._failed_at = time.monotonic()
                self._note(described(error))
            jobs[0][1].set_exception(error)
            return
        if wrote and self.error and time.monotonic() > self._failed_at + _SECONDS_TO_RECOVER:
            self._note(None)
        for effect in transaction.effects:
            try:
                effect()
            except Exception as error:
                # Only log the error: the transaction has committed, and other threads depend on
                # this one.
                log_fault(error)
        for (_, future), result in zip(jobs, results, strict=True):
            future.set_result(result)

    def _note(self, error: str | None) -> None:
        if error is None:
            log(logging.INFO, "store recovered")
        elif error != self.error:
            log(logging.ERROR, "store failed", error=error)
        self.error = error


def is_outage(error: BaseException) -> bool:
    """Whether the store is at fault, rather than the job that was given to it."""
    return isinstance(error, StoreError) and not isinstance(error.__cause__, _FAULTS_OF_A_JOB)
