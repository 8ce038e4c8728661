"""Where tasks run: in supervised worker processes, or in the calling thread."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import CancelledError, Future
from typing import Any, Literal, NamedTuple, Protocol

from msgspec.structs import replace

from rowlift.engine.plan import Plan
from rowlift.engine.result import Result
from rowlift.model.errors import Diverged
from rowlift.runtime.workers.process import Environment, WorkerProcess
from rowlift.runtime.workers.supervisor import Supervisor

Task = Literal["survey", "reshape", "sources", "warm", "execute", "refuse"]
"""A method of `rowlift.engine.execute.Engine`."""


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        """The tasks of a stateful plan run in one process, in the order given."""


class _Job(NamedTuple):
    task: Task
    plan: Plan
    arguments: tuple[Any, ...]
    future: Future[Any]
    diverged: str | None = None
    """Why another worker handed it back."""

    @property
    def needs_first_worker(self) -> bool:
        # A survey loads the functions, and so begins whatever state they keep.
        return self.task in ("survey", "sources") or self.plan.stateful or bool(self.diverged)


class WorkerPool:
    """Starts workers only as tasks queue up, each with a thread here that supervises it."""

    def __init__(
        self, size: int, environment: Environment, started: list[WorkerProcess] | None = None
    ) -> None:
        """`started` are processes that the caller launched early, to overlap their start-up."""
        self.size, self._environment = size, environment
        self._started = started or []
        self._jobs: deque[_Job] = deque()
        self._changed = threading.Condition()
        self._workers: list[tuple[threading.Thread, Supervisor]] = []
        self._idle = 0
        self._closed = False

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        job = _Job(task, plan, arguments, Future())
        with self._changed:
            if self._closed:
                job.future.cancel()
                return job.future
            self._jobs.append(job)
            useful = 1 if job.needs_first_worker else self.size
            if len(self._jobs) > self._idle and len(self._workers) < useful:
                self._add_worker()
            self._changed.notify_all()
        return job.future

    def _add_worker(self) -> None:
        supervisor = Supervisor(self._environment, self._started.pop(0) if self._started else None)
        thread = threading.Thread(
            target=self._serve, args=(supervisor, not self._workers), daemon=True
        )
        self._workers.append((thread, supervisor))
        self._idle += 1
        thread.start()

    def _serve(self, supervisor: Supervisor, first: bool) -> None:
        barred = None
        while job := self._next_job(first, barred):
            try:
                result = self._perform(supervisor, job)
                if job.diverged and isinstance(result, Result):
                    result = replace(result, diverged=job.diverged)
                job.future.set_result(result)
            except Diverged as error:
                barred = None if first else job.plan.run
                self._hand_back(job, error, first)
            except BaseException as error:
                job.future.set_exception(error)
        supervisor.close()

    def _hand_back(self, job: _Job, error: Diverged, first: bool) -> None:
        """The first worker has the surveyed load, unless it has had to start again."""
        with self._changed:
            if first or self._closed:
                return job.future.set_exception(error)
            self._jobs.appendleft(job._replace(diverged=error.cause))
            return self._changed.notify_all()

    def _perform(self, supervisor: Supervisor, job: _Job) -> Any:
        try:
            return supervisor.perform(job.task, job.plan, job.arguments)
        finally:
            # Before the caller wakes, or its next task would start a worker needlessly.
            with self._changed:
                self._idle += 1

    def _next_job(self, first: bool, barred: str | None) -> _Job | None:
        """`barred` is a run for which this worker has loaded other values than the first has."""
        with self._changed:
            while not self._closed:
                jobs = (it for it in self._jobs if it.plan.run != barred)
                job = next((it for it in jobs if first or not it.needs_first_worker), None)
                if job is None:
                    self._changed.wait()
                    continue
                self._jobs = deque(it for it in self._jobs if it is not job)
                if job.diverged or job.future.set_running_or_notify_cancel():
                    self._idle -= 1
                    return job
        return None

    def close(self) -> None:
        """End every worker. Those still at work are killed."""
        with self._changed:
            self._closed = True
            busy = self._idle < len(self._workers)
            for job in self._jobs:
                # One that was handed back has started, and so cannot be cancelled.
                if not job.future.cancel() and not job.future.done():
                    job.future.set_exception(CancelledError())
            self._changed.notify_all()
        for _, supervisor in self._workers if busy else ():
            supervisor.cancel()
        while self._started:
            self._started.pop().end()
        for thread, _ in self._workers:
            thread.join()

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class InlinePool:
    """Runs each task at once in the calling process, with no timeout or shelter from a crash."""

    size = 1

    def __init__(self) -> None:
        from rowlift.engine.execute import Engine

        self._engine = Engine()

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        from rowlift.engine.watch import unwatched

        future: Future[Any] = Future()
        try:
            future.set_result(getattr(self._engine, task)(plan, unwatched(), *arguments))
        except Exception as error:
            future.set_exception(error)
        return future
