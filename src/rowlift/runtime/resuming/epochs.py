"""Cuts a run into epochs, and commits each."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from rowlift.engine.result import Result
from rowlift.model.flow import Commit, EpochSink, Position, Sample, Shape, Sink, Source
from rowlift.model.rejects import RejectSink
from rowlift.runtime.delivery.parts import Receipt
from rowlift.runtime.dispatch import Control, Dispatch
from rowlift.runtime.report import Report
from rowlift.runtime.resuming.checkpoints import Checkpoints, Pending, packed
from rowlift.runtime.resuming.recovery import Destination, conclude, copy_for
from rowlift.runtime.resuming.staging import StagedRejects
from rowlift.runtime.tapped_source import Items
from rowlift.runtime.verdicts import Verdict, judge_rejects
from rowlift.runtime.workers.pool import Pool

_MOST_CHANGED_BYTES = 32 << 20
"""An epoch holds its changes of state in memory, so this much ends it early."""
_BYTES_FOR_A_CHANGE = 150


def _size(value: object) -> int:
    return _BYTES_FOR_A_CHANGE + (len(value) if isinstance(value, bytes) else 0)


class Positions:
    """The positions that a source has reached, which is ahead of what has been written."""

    def __init__(self) -> None:
        self._chunks = 0
        self._ahead: deque[tuple[int, Position]] = deque()
        self._passed: dict[str, bytes | None] = {}
        self._at = 0

    def counting(self, items: Items) -> Items:
        for item in items:
            self._chunks += not isinstance(item, Sample)
            yield item

    def reached(self, position: Position) -> None:
        self._ahead.append((self._chunks, position))

    def has(self, chunks: int) -> bool:
        """Whether there is a position just after this many chunks."""
        while self._ahead and self._ahead[0][0] <= chunks:
            self._at, position = self._ahead.popleft()
            self._passed.update(position)
        return self._at == chunks

    def take(self, chunks: int | None) -> Position:
        """The changes since the last call, up to this many chunks or else to the end."""
        self.has(self._chunks if chunks is None else chunks)
        passed, self._passed = self._passed, {}
        return passed


class Resumed(Struct):
    """What the epochs of a run work with."""

    checkpoints: Checkpoints
    destinations: Sequence[Destination]
    positions: Positions
    shapes: dict[str, Shape] = {}
    """By key, what each destination was last opened with."""


class Epochs(Dispatch):
    def __init__(
        self,
        resumed: Resumed,
        source: Source,
        sinks: list[Sink],
        rejects: RejectSink,
        report: Report,
        pool: Pool,
        control: Control,
    ) -> None:
        super().__init__(source, sinks, rejects, report, pool, control)
        self._resumed, self._checkpoints = resumed, resumed.checkpoints
        self._keys = [it.key for it in resumed.destinations]
        found = {at: it for at, it in enumerate(sinks) if isinstance(it, EpochSink)}
        # The first to commit needs no copy of its parts, nor does one that keeps what it prepared.
        order = sorted(found, key=lambda at: found[at].keeps_prepared)
        self._committing = {at: found[at] for at in order if not found[at].immediate}
        self._copies = {
            at: copy_for(self._checkpoints, resumed.destinations[at])
            for at in list(self._committing)[1:]
            if not found[at].keeps_prepared
        }
        self._seconds = min((it.epoch_seconds for it in self._committing.values()), default=0)
        self._between_chunks = True
        self._begin()

    def _begin(self) -> None:
        self._commit = Commit(self._checkpoints.head.last.number + 1, os.urandom(4).hex())
        self._changes: dict[str, dict[bytes, Any]] = {}
        self._changed_bytes = 0
        self._writers: set[int] = set()
        self._since: float | None = None
        """When the epoch's first result came."""
        for sink in self._committing.values():
            sink.begin(self._commit)

    def _written(self, result: Result, receipts: dict[int, Receipt]) -> None:
        self._between_chunks = result.last
        self._since = self._since or time.monotonic()
        for owner, changes in result.changes.items():
            latest = self._changes.setdefault(owner, {})
            for key, value in changes:
                self._changed_bytes += _size(value) - (_size(latest[key]) if key in latest else 0)
                latest[key] = value
        for port, receipt in receipts.items():
            if receipt.taken and port in self._committing:
                self._writers.add(port)
            if port in self._copies:
                shape, refused = self._resumed.shapes[self._keys[port]], dict(receipt.refused)
                self._copies[port].add(shape, result.parts[port], set(refused))

    @property
    def may_stop(self) -> bool:
        return super().may_stop and self._between_chunks

    def tick(self) -> None:
        if self._is_due():
            with self._control.deadline.uninterrupted():
                self.midway = True
                self._prepare_sinks()
                self._end(self._chunks)
                self._begin()
                self.midway = False

    def _is_due(self) -> bool:
        if self._since is None or not self._between_chunks:
            return False
        if self._plan.collects or any(stage.waits for stage in self._plan.stages):
            return False
        late = time.monotonic() - self._since >= self._seconds
        late |= self._changed_bytes > _MOST_CHANGED_BYTES
        if not (late or any(it.due() for it in self._committing.values())):
            return False
        if not self._plan.endless:
            # A run that would fail if it ended here commits nothing more for now.
            try:
                judge_rejects(self._report, self._control.tolerance, final=True)
            except Verdict:
                return False
        return self._resumed.positions.has(self._chunks)

    def commit(self) -> None:
        self._end(self._chunks if self._plan.endless else None)
        self._rejects.close(retire=True)
        for port, (name, sink) in enumerate(self._named):
            if port in self._committing:
                self._report.published.append(name)
                sink.abort()
            else:
                sink.commit()
        self._report.committed = True

    def _end(self, chunks: int | None) -> None:
        """Commit the prepared epoch, at the position after this many chunks, or else the last."""
        position, checkpoints = self._resumed.positions.take(chunks), self._checkpoints
        if self._since is None and not position:
            return
        rejects = self._rejects if isinstance(self._rejects, StagedRejects) else None
        self._rejects.sync()
        for copy in self._copies.values():
            copy.prepare()
        writers = [self._keys[port] for port in self._writers]
        at = rejects.prepare() if rejects else None
        changes = {owner: list(it.items()) for owner, it in self._changes.items()}
        pending = Pending(self._commit, packed(position), changes, writers, at)
        if self._committing or at is not None:
            checkpoints.intend(pending)
        for port, sink in self._committing.items():
            sink.commit()
            name = self._named[port][0]
            self._report.saved[name] = self._report.destinations[name].written
        checkpoints.count(self._report)
        conclude(checkpoints, pending, rejects)
        for copy in self._copies.values():
            copy.clear()
        self._report.commits += 1
        self._source.ack(self._chunks)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.close()
