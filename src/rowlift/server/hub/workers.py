"""A pipeline's own worker process, as a pool whose work can be given up."""

from __future__ import annotations

import math
import threading
import time
from concurrent.futures import Future
from typing import Any

from msgspec.structs import replace

from rowlift.engine.plan import Plan
from rowlift.runtime.workers.pool import Task, WorkerPool

_GLANCE_SECONDS = 0.25


class Abandoned(BaseException):
    """The task was cut short, which says nothing against its messages."""


class Overdue(Abandoned):
    pass


class Workers:
    """The process starts with the first task, and again after it has been ended."""

    size = 1

    def __init__(self) -> None:
        self.deadline = math.inf
        self.surveyed: Plan
        """The last plan whose code was loaded here, with its traits."""
        self.scout: Workers | None = None
        """Does its tasks for now, so that checking a pipeline costs no process."""
        self._pool: WorkerPool | None = None
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        """Returns only once the task has ended."""
        future = (self.scout or self)._perform(task, plan, arguments)
        if task == "survey" and not future.exception():
            self.surveyed = replace(plan, traits=future.result())
        return future

    def _perform(self, task: Task, plan: Plan, arguments: tuple[Any, ...]) -> Future[Any]:
        with self._lock:
            if self._closed:
                raise Abandoned
            self._pool = self._pool or WorkerPool(1, "production")
            future = self._pool.submit(task, plan, *arguments)
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(_GLANCE_SECONDS):
            if time.monotonic() > self.deadline:
                self.rest()
                raise Overdue
        if self._closed:
            raise Abandoned
        return future

    def rest(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.close()

    def close(self) -> None:
        """From any thread."""
        self._closed = True
        self.rest()
