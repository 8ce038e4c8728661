"""A pipeline's own worker process, as a pool whose work can be given up."""

from __future__ import annotations

import math
import threading
from typing import Any

from msgspec.structs import replace

from rowlift.runtime.workers.pool import Pool, Task, Worker
from rowlift.runtime.workers.supervisor import Supervisor


class Abandoned(BaseException):
    """The task was cut short, which says nothing against its messages."""


class Workers(Worker):
    """The process starts with the first task, and again after it has been ended."""

    def __init__(self) -> None:
        self.pool = Pool(1, lambda: self, inline=True)
        self.deadline = math.inf
        self.validation_worker: Workers | None = None
        """A shared worker that validates this pipeline while it loads, which saves a process."""
        self._supervisor = Supervisor("production")
        self._working = threading.Lock()
        self._closed = False

    def perform(self, task: Task) -> Any:
        if self.validation_worker:
            return self.validation_worker.perform(task)
        with self._working:
            try:
                return self._supervisor.perform(replace(task, deadline=self.deadline))
            finally:
                if self._closed:
                    raise Abandoned

    def rest(self) -> None:
        with self._working:
            self._supervisor.close()

    def close(self) -> None:
        """From any thread."""
        self._closed = True
        if self._working.locked():
            self._supervisor.cancel()
        self.rest()
        self._supervisor.cancel()
