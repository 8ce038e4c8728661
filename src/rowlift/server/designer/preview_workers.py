"""Warm workers for previews, which never keep a user waiting for long.

A call has its full timeout once. From then on, or once the whole preview has had its time, every
call is interrupted at once, and the preview is valid only up to the first interrupted record.
"""

from __future__ import annotations

import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from rowlift.engine.plan import Plan
from rowlift.engine.watch import IDLE, LOADING, OP, RECORD, Call, overtime
from rowlift.model.errors import RunError
from rowlift.runtime.workers.pool import Pool, Task, Worker
from rowlift.runtime.workers.process import WorkerProcess
from rowlift.runtime.workers.supervisor import Supervisor
from rowlift.runtime.workers.warm import WarmCache
from rowlift.server.designer.beginning import Beginning

CALL_SECONDS = 10.0
PREVIEW_SECONDS = 20.0

_SECONDS_TO_WIND_UP = 10.0
_GLANCE_SECONDS = 0.002
_MOST_IDLE = 2

Hurry = Literal["timeout", "slow"]


class _PreviewProcess(WorkerProcess):
    def __init__(self) -> None:
        super().__init__("preview")
        self.deadline = float("inf")
        self.hurry: Hurry | None = None
        self.late_op: int | None = None
        self.lost = False
        self.on_loss: Callable[[], None] | None = None

    def interrupt(self, record: int, op: int) -> None:
        if not self.hurry:
            self.hurry, self.late_op = "timeout", op
        super().interrupt(record, op)

    def answers_within(self, seconds: float) -> bool:
        if not self.hurry and time.monotonic() > self.deadline:
            self.hurry = "slow"
        if not self.hurry:
            return super().answers_within(seconds)
        end, seen = time.monotonic() + seconds, (LOADING, IDLE)
        while not super().answers_within(_GLANCE_SECONDS):
            call: Call = self.mark[RECORD], self.mark[OP]
            if call == seen and call[1] != IDLE:
                self.interrupt(*call)
            seen = call
            if time.monotonic() > end:
                return False
        return True

    def end(self, grace: float = 0) -> str:
        self.lost = True
        # A call that cannot be interrupted would take as long again on each later record.
        if self.hurry and self.on_loss:
            self.on_loss()
        return super().end()


class PreviewWorker(Worker):
    def __init__(self) -> None:
        self._process = _PreviewProcess()
        self._supervisor = Supervisor("preview", self._process)
        self._process.on_loss = self.cancel
        self._cancelled = False
        self._working = threading.Lock()
        self.beginning = Beginning()
        self.pool = Pool(1, lambda: self, inline=True)

    @property
    def hurry(self) -> Hurry | None:
        """Why calls are being cut short, if they are."""
        return self._process.hurry

    @property
    def reusable(self) -> bool:
        return not (self._cancelled or self._process.lost or self.hurry)

    @property
    def alive(self) -> bool:
        # An idle worker's channel becomes readable only if the worker has died.
        return not WorkerProcess.answers_within(self._process, 0)

    def begin(self, seconds: float) -> None:
        self._process.deadline = time.monotonic() + seconds

    def perform(self, task: Task) -> Any:
        try:
            with self._working:
                return self._supervisor.perform(task)
        except (ImportError, AttributeError, pickle.UnpicklingError) as error:
            self.cancel()
            cause = f"a function gave a value that cannot be shown: {error}"
            raise RunError(cause, "return text, a number, a list or a dict") from None
        except Exception:
            if self._cancelled and task.plan:
                raise self._stopped(task.plan) from None
            raise

    def _stopped(self, plan: Plan) -> RunError:
        if (op := self._process.late_op) is None:
            return RunError("the preview took too long, and was stopped", "use a smaller sample")
        late = overtime(plan.policy.timeout).message
        cause = f'step "{plan.ops[op].step}": {late}, and would not stop'
        return RunError(cause, "look for an endless loop, or a regular expression that backtracks")

    def cancel(self) -> None:
        """Cancel the preview in progress. Any thread may call this."""
        self._cancelled = True
        self._supervisor.cancel()

    def close(self) -> None:
        self.cancel()
        with self._working:
            self._supervisor.close()
        self.beginning.release()


class PreviewWorkers:
    def __init__(self) -> None:
        self._cache = WarmCache[PreviewWorker](_MOST_IDLE)

    @contextmanager
    def lend(self, seconds: float = PREVIEW_SECONDS) -> Iterator[PreviewWorker]:
        worker = self._cache.take(PreviewWorker, lambda it: it.alive)
        worker.begin(seconds)
        last_resort = threading.Timer(seconds + _SECONDS_TO_WIND_UP, worker.cancel)
        last_resort.daemon = True
        last_resort.start()
        try:
            yield worker
        finally:
            last_resort.cancel()
            reusable = worker.reusable
            self._cache.give_back(worker, reusable=reusable)
            if not reusable:
                self.warm()

    def forget_samples(self) -> None:
        """Have idle workers drop their samples, which would otherwise outlive a file's removal."""
        with self._cache.lock:
            for worker in self._cache.idle:
                worker.beginning.release()

    def warm(self) -> None:
        self._cache.warm(PreviewWorker)

    def close(self) -> None:
        self._cache.close(PreviewWorker.cancel)
