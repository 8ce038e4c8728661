"""Moves a destination's outbox into a folder or a table, in commits of many messages.

- Messages wait in the outbox, which is durable, until there are enough or the oldest is due.
- A commit's id and its last row are saved after it is prepared, and before it is made. After a
  crash, the rows are deleted if the destination has that commit, and are otherwise written again.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import islice
from typing import Protocol

from rowlift.io.store import outbox
from rowlift.io.store.database import Database
from rowlift.io.store.outbox import Pending
from rowlift.model.delivery import Outage
from rowlift.model.errors import Problem, RunError
from rowlift.model.flow import Commit, EpochSink, MessageSink
from rowlift.model.specs import MIB

_MOST_ROWS = 200_000
"""A commit's rows are deleted in one transaction, which holds up the intake."""
_PAGE_ROWS, _PAGE_BYTES = 5000, 4 * MIB


class Settle(Protocol):
    def __call__(
        self, *, through: int, problems: dict[int, Problem], pending: Pending | None
    ) -> None:
        """In one transaction, delete the rows up to an id, reject others, and save a commit."""


class OutboxEpochs:
    def __init__(
        self, destination: str, writer: MessageSink, sink: EpochSink, database: Database
    ) -> None:
        """`writer` gives messages to `sink` as records."""
        self._destination, self._writer, self._sink = destination, writer, sink
        self._database = database
        self._last: Commit | None = None

    def seconds_left(self, count: int, size: int, waited: float) -> float:
        """How long a backlog may still wait for more messages."""
        is_full = count >= _MOST_ROWS or size >= self._sink.epoch_bytes
        return 0 if is_full else max(self._sink.epoch_seconds - waited, 0)

    def commit(self, backlog: int, settle: Settle, stopping: Callable[[], bool]) -> None:
        """Conclude the commit that a crash or a failure cut off, or else make one."""
        try:
            if self._last is None and self._recover(settle):
                return
            assert self._last
            commit = Commit(self._last.number + 1, os.urandom(4).hex())
            self._sink.begin(commit)
            through, problems = self._write(min(backlog, _MOST_ROWS), stopping)
        except Outage as outage:
            raise RunError(outage.cause) from None
        self._sink.prepare()
        settle(through=0, problems=problems, pending=(str(commit), through))
        self._sink.commit()
        self._last = commit
        settle(through=through, problems={}, pending=None)

    def _recover(self, settle: Settle) -> bool:
        with self._database.read() as connection:
            pending = outbox.pending_commit(connection, self._destination)
        if pending:
            self._sink.finish(Commit.parse(pending[0]))
        self._last = self._sink.last_commit() or Commit(0, "")
        if made := bool(pending and pending[0] == str(self._last)):
            assert pending
            settle(through=pending[1], problems={}, pending=None)
        return made

    def _write(self, left: int, stopping: Callable[[], bool]) -> tuple[int, dict[int, Problem]]:
        through, problems = 0, {}
        while rows := self._page(through, min(left, _PAGE_ROWS)):
            for refusal in self._writer.send([row.message for row in rows]):
                if refusal.retry:
                    raise Outage(refusal.problem.message)
                problems[rows[refusal.position].id] = refusal.problem
            through, left = rows[-1].id, left - len(rows)
            if self._sink.due() or stopping():
                break
        return through, problems

    def _page(self, after: int, most: int) -> list[outbox.Waiting]:
        rows, size = [], 0
        with self._database.read() as connection:
            for row in islice(outbox.read(connection, self._destination, after), most):
                rows.append(row)
                if (size := size + row.size) >= min(_PAGE_BYTES, self._sink.epoch_bytes // 4):
                    break
        return rows
