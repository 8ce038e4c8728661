"""Takes one queue of a pipeline's inbox through that pipeline, a batch at a time.

- A batch's results, and its leaving the inbox, are one transaction. Until that commits the batch
  has not happened, however often its functions were called.
- Once one of a device's messages has hung or crashed a call, all of them go on to the quarantine
  queue, which runs in another worker. The device returns only when none of its messages waits
  there, so its order holds and the other devices do not wait for its timeouts.
- A batch that outlasts two timeouts is given up, and its messages are run one at a time.
- A batch that fails with no message to blame is given up, and batches are halved until the message
  fails on its own.
- While the service that a function calls is down, its batch is tried again, and none is rejected.
- The steps' state is saved with the batch, so one that is given up leaves no trace there either.
"""

from __future__ import annotations

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from typing import NamedTuple

from rowlift.engine.received import start_after
from rowlift.model.backoff import backoff
from rowlift.model.errors import PipelineError, Problem, ServiceDown
from rowlift.model.flow import Replay
from rowlift.model.messages import Message, Route
from rowlift.model.progress import TICK_SECONDS
from rowlift.model.rejects import Reject
from rowlift.runtime.workers.pool import Overdue
from rowlift.server.hub.committer import Committer, Transaction, is_outage
from rowlift.server.hub.errors import Abandoned, WorkerFailed
from rowlift.server.hub.inbox import InboxBatch
from rowlift.server.hub.on_demand import OnDemandThread
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.reporting import Redactor, log, log_fault
from rowlift.server.hub.results import Results
from rowlift.server.hub.version import Version

_FIRST_BATCH, _LARGEST_BATCH = 8, 4096
_BATCH_SECONDS = 0.5
_GATHER_SECONDS = 0.04
"""The least time between batches that are not full, since each batch has a fixed cost."""
_IDLE_SECONDS = 0.5
"""How long a consumer's thread waits for a message, so that a busy pipeline keeps its thread."""
_SECONDS_TO_START = 5.0
_TRIES = 3
_COSTLY = ("timeout", "crash")

_GONE = Problem(None, "pipeline_gone", "its pipeline was removed or turned off while it waited")
_WINDOW_GONE = Problem(
    None, "step_gone", "it is a closed window, and its step is gone; give the step its old name"
)
_REROUTED = Problem(None, "filter_changed", "its pipeline's filter no longer matches it")


class _Some(NamedTuple):
    messages: list[Message]
    replays: dict[int, Replay]

    def split(self, test: Callable[[Message], bool]) -> tuple[_Some, _Some]:
        """Split into the messages that fail the test, and those that pass."""
        sides = _Some([], {}), _Some([], {})
        for at, message in enumerate(self.messages):
            side = sides[test(message)]
            if at in self.replays:
                side.replays[len(side.messages)] = self.replays[at]
            side.messages.append(message)
        return sides


_NONE = _Some([], {})


class InboxConsumer:
    def __init__(
        self, pipeline: ServedPipeline, quarantine: bool, results: Results, committer: Committer
    ) -> None:
        self._pipeline, self._quarantine = pipeline, quarantine
        self._results, self._committer = results, committer
        self._inbox = pipeline.inboxes[quarantine]
        self._name = "quarantine" if quarantine else "main"
        self._size = 1 if quarantine else _FIRST_BATCH
        self._singly = 0
        """How many of the next messages go one at a time."""
        self._halving = False
        """Whether batches are being halved, to find the message that makes them fail."""
        self._failures = 0
        self._idle_at = self._tick_at = 0.0
        self._last_version: Version | None = None
        self._thread = OnDemandThread("consumer", self._serve)
        self._stop = self._thread.stopping
        pipeline.wakers[quarantine] = self._thread.wake

    def stop(self) -> None:
        self._thread.stop()

    def join(self) -> None:
        self._thread.join()

    def _serve(self) -> float | None:
        version = self._pipeline.version
        ticks = version and version.has_windows and not self._quarantine
        if ticks and not self._inbox.count and self._has_open_windows(version):
            if (wait := self._tick_at - time.monotonic()) > 0:
                return wait
        elif not self._inbox.count or (version is None and self._pipeline.wanted):
            if (wait := self._idle_at - time.monotonic()) > 0:
                return wait
            if version and self._quarantine:
                version.runner.close_quarantine()
            return None
        try:
            self._step(version)
        except Abandoned:
            return 0
        except Exception as error:
            self._failures += 1
            # A worker may have died while it had nothing to do, so one failure proves nothing.
            if self._failures > 1 or not isinstance(error, WorkerFailed):
                self._note((version.mask if version else Redactor()).error(error))
            return backoff(self._failures)
        self._note(None)
        self._idle_at = time.monotonic() + _IDLE_SECONDS
        self._tick_at, self._last_version = time.monotonic() + TICK_SECONDS, version
        return 0

    def _has_open_windows(self, version: Version | None) -> bool:
        """If so, empty batches bring them the time that passes. A new version may have some."""
        return version is not self._last_version or self._pipeline.open_windows != 0

    def _note(self, fault: str | None) -> None:
        if fault is None:
            self._pipeline.faults.pop(self._name, None)
        elif fault != self._pipeline.faults.get(self._name):
            self._pipeline.faults[self._name] = fault
            log(logging.ERROR, "pipeline stalled", pipeline=self._pipeline.name, error=fault)

    def _step(self, version: Version | None) -> None:
        if version is None:
            self._reject(self._inbox.head(_LARGEST_BATCH), _GONE)
            return
        least = 1 if self._halving else version.runner.least_batch
        self._size = min(max(self._size, least), _LARGEST_BATCH)
        began, size = time.monotonic(), 1 if self._singly else self._size
        batch = self._inbox.head(size)
        if any(it.after for it in batch.messages):
            # Replayed windows start after their step, so they share a batch with nothing else.
            after, alike = next(groupby(it.after for it in batch.messages))
            batch = self._inbox.head(len(list(alike)))
            if after and not start_after(version.runner.plan, after):
                self._reject(batch, _WINDOW_GONE)
                return
        count = len(batch.messages)
        try:
            with self._pipeline.state_lock if version.state_owners else nullcontext():
                self._process(version, batch)
        except Overdue:
            log(logging.WARNING, "batch overdue", pipeline=self._pipeline.name, count=count)
            self._singly = count
            if count == 1:
                self._commit(partial(self._suspect, {batch.messages[0].device}))
            return
        except ServiceDown:
            # Later messages may show that only the first ones make the calls fail.
            self._size *= 2
            raise
        except Exception as error:
            if isinstance(error, PipelineError | OSError) or is_outage(error) or not count:
                raise
            if count > 1:
                self._size, self._halving = count // 2, True
                return
            self._reject_alone(version, batch, error)
        self._failures, self._singly = 0, max(self._singly - count, 0)
        self._halving = False
        took = time.monotonic() - began
        if took > 2 * _BATCH_SECONDS:
            self._size = max(int(count * _BATCH_SECONDS / took), 1)
        elif count == self._size and took < _BATCH_SECONDS / 2:
            self._size = min(2 * self._size, _LARGEST_BATCH)
        if count < size and not self._inbox.is_behind:
            self._stop.wait(_GATHER_SECONDS - took)

    def _reject_alone(self, version: Version, batch: InboxBatch, error: Exception) -> None:
        """Reject a message that keeps failing in a batch of its own, or else raise the error."""
        crashed = isinstance(error, WorkerFailed)
        if self._failures < (1 if crashed else _TRIES):
            raise error
        if not crashed:
            log_fault(error, pipeline=self._pipeline.name)
            self._reject(batch, Problem(None, "internal", version.mask.error(error)))
            return
        self._reject(batch, Problem(None, "crash", version.mask.text(str(error))), version)
        if not version.runner.stateful:
            self._commit(partial(self._suspect, {batch.messages[0].device}))

    def _process(self, version: Version, batch: InboxBatch) -> None:
        pipeline, route = self._pipeline, version.spec.route
        work, moved, strays = _Some(batch.messages, batch.replays), _NONE, _NONE
        if pipeline.quarantined and not self._quarantine:
            suspects = set(pipeline.quarantined)
            work, moved = work.split(lambda it: it.device in suspects)
        # What a filter leaves out of a broker's topic was never meant for the pipeline.
        windows = bool(work.messages and work.messages[0].after)
        if route != Route() and not (version.spec.input or windows):
            ways = {(it.path, it.content_type) for it in work.messages}
            if lost := {way for way in ways if not route.matches(*way)}:
                work, strays = work.split(lambda it: (it.path, it.content_type) in lost)
        # A function's state cannot be shared with a second worker.
        may_move = not (self._quarantine or version.runner.stateful)
        # Retries and a rate make a batch last for longer than any of its calls.
        bounded = (may_move or len(work.messages) > 1) and not version.runner.plan.limited
        seconds = 2 * version.timeout + _SECONDS_TO_START if bounded else math.inf
        progress = result = None
        if version.has_windows and not (self._quarantine or windows):
            drained = len(batch.messages) == self._inbox.count and not pipeline.inboxes[True].count
            progress = pipeline.idle_clock.take(drained, has_broker=bool(version.spec.input))
        if work.messages or progress:
            result = version.run(self._quarantine, *work, seconds, progress)
        costly = {
            work.messages[origin].device
            for origin, it in (result.dropped if result else ())
            if any(problem.code in _COSTLY for problem in it.errors)
        }

        def write(transaction: Transaction) -> list[Reject]:
            rejects = (
                self._results.write(transaction, version, work.messages, result) if result else []
            )
            if strays.messages:
                rejects += self._results.reject_whole(transaction, *strays, _REROUTED)
            if moved.messages:
                pipeline.inboxes[True].add(transaction, *moved)
                devices = [it.device for it in moved.messages]
                transaction.after(partial(pipeline.quarantined.update, devices))
            self._finish(transaction, batch, costly)
            return rejects + self._suspect(costly if may_move else (), transaction)

        self._commit(write, version)
        if costly and may_move:
            self._singly = 0

    def _reject(self, batch: InboxBatch, problem: Problem, version: Version | None = None) -> None:
        def write(transaction: Transaction) -> list[Reject]:
            self._finish(transaction, batch, ())
            return self._results.reject_whole(transaction, batch.messages, batch.replays, problem)

        self._commit(write, version)

    def _commit(
        self, write: Callable[[Transaction], list[Reject]], version: Version | None = None
    ) -> None:
        if rejects := self._committer.insist(write, self._stop):
            step, errors = rejects[0].step, rejects[0].errors
            log(
                logging.WARNING,
                "messages rejected",
                pipeline=self._pipeline.name,
                step=step,
                count=len(rejects),
                error="; ".join(version.told(step, it) if version else it.message for it in errors),
            )

    def _suspect(self, devices: Collection[str | None], transaction: Transaction) -> list[Reject]:
        transaction.after(partial(self._pipeline.quarantined.update, dict.fromkeys(devices, 0)))
        return []

    def _finish(
        self, transaction: Transaction, batch: InboxBatch, costly: Collection[str | None]
    ) -> None:
        def let_back() -> None:
            for device, count in Counter(it.device for it in batch.messages).items():
                quarantine[device] -= count
                if not quarantine[device] and device not in costly:
                    del quarantine[device]

        quarantine = self._pipeline.quarantined
        self._inbox.finish(transaction, batch)
        if self._quarantine:
            transaction.after(let_back)
