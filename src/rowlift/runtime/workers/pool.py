"""Shares tasks among workers, which may be processes, threads or actors on Ray.

- Each worker has a thread here, and takes the oldest task that it may run.
- Pinned tasks all go to one worker, in the order given. That worker has the first load of the
  user's code, and whatever state the code keeps.
- A task changes nothing outside its result, so another worker can repeat one that was lost.
- A worker whose top-level code made different values from the first load takes no part in the run.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from itertools import count
from typing import Any, Literal, Protocol, Self, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from rowlift.engine.plan import Plan
from rowlift.engine.result import Result
from rowlift.model.calls import CallCounts
from rowlift.model.errors import Diverged

T = TypeVar("T")

TaskName = Literal[
    "survey", "reshape", "sources", "warm", "compile", "execute", "refuse", "call", "apply", "lend"
]
"""A method of `rowlift.engine.execute.Engine`."""


class Task(Struct, frozen=True):
    name: TaskName
    plan: Plan | None
    arguments: tuple[Any, ...]
    pinned: bool = False
    deadline: float = math.inf
    """When the task becomes overdue, on the monotonic clock."""
    answer: Callable[..., Any] | None = None
    """Answers the worker's requests. It may wait for tasks that were submitted before this one.

    It is also told "lost" if the worker is.
    """


class Overdue(BaseException):
    """A task outlasted its deadline and was stopped. Its records are not at fault."""


class WorkerLost(Exception):
    """The worker went away through no fault of its task."""


class StepAside(Exception):
    """The task waits for an earlier one that has lost its worker, and so gives up its own."""


class Worker(Protocol):
    def wait_until_ready(self) -> None:
        """Called before the first task, and after `WorkerLost`. An error ends the pool's work."""
        return

    def perform(self, task: Task) -> Any: ...

    def calls(self) -> CallCounts:
        """From another thread: the counts of the task in progress, if they can be seen."""
        return CallCounts()

    def cancel(self) -> None:
        """From another thread: make the task in progress, and any later one, fail at once."""
        return

    def close(self) -> None:
        return


class _Queued(Struct):
    task: Task
    future: Future[Any]
    started: bool = False
    diverged: str | None = None
    """Why another worker handed the task back."""
    number: int = field(default_factory=count().__next__)


class Pool:
    def __init__(
        self,
        size: int,
        new_worker: Callable[[], Worker],
        *,
        inline: bool = False,
        answers: bool = False,
    ) -> None:
        """Workers are made as tasks queue up. An `inline` pool works in the thread that submits.

        `answers` says that its workers can make requests in the middle of a task.
        """
        self.answers = answers
        self.size, self._new_worker = size, new_worker
        self._inline = new_worker() if inline else None
        self._queue: deque[_Queued] = deque()
        self._changed = threading.Condition()
        self._threads: dict[Worker, threading.Thread] = {}
        self._busy: set[Worker] = set()
        self._compiled: dict[Worker, str] = {}
        """The last run that each worker has loaded ahead of a task with an `answer`."""
        self._first: Worker | None = None
        self._failure: BaseException | None = None
        self._closed = False
        self.scratch: str | None = None
        self.on_close: Callable[[], object] | None = None

    def submit(
        self,
        name: TaskName,
        plan: Plan,
        *arguments: Any,
        pinned: bool | None = None,
        deadline: float = math.inf,
        answer: Callable[..., Any] | None = None,
    ) -> Future[Any]:
        """Queue a task.

        A stateful plan's are pinned by default. Past `deadline`, it raises Overdue.
        """
        if pinned is None:
            # A survey loads the functions, and so begins whatever state they keep.
            pinned = name in ("survey", "sources") or plan.stateful
        return self._submit(Task(name, plan, arguments, pinned, deadline, answer))

    def call(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Run one of rowlift's own functions, such as a codec, in any worker."""
        return self._submit(Task("call", None, (function, *arguments)))

    def calls(self) -> CallCounts:
        """What functions that wait have done so far in the tasks that are in progress."""
        with self._changed:
            return sum((worker.calls() for worker in self._busy), CallCounts())

    def start(self) -> Self:
        """Make every worker now, where starting one takes long."""
        with self._changed:
            while len(self._threads) < self.size:
                self._add_worker()
        return self

    def _submit(self, task: Task) -> Future[Any]:
        future: Future[Any] = Future()
        if self._inline and not self._closed:
            try:
                future.set_result(self._inline.perform(task))
            except (Exception, Overdue) as error:
                future.set_exception(error)
            return future
        with self._changed:
            self._queue.append(_Queued(task, future))
            if self._closed or self._failure:
                self._fail_queued()
                return future
            waiting = sum(not it.task.pinned for it in self._queue)
            waiting += waiting < len(self._queue) and self._first not in self._busy
            if len(self._threads) < min(self.size, len(self._busy) + waiting):
                self._add_worker()
            self._changed.notify_all()
        return future

    def _add_worker(self) -> None:
        worker = self._new_worker()
        self._threads[worker] = threading.Thread(target=self._serve, args=(worker,), daemon=True)
        self._threads[worker].start()

    def _serve(self, worker: Worker) -> None:
        try:
            while not self._closed:
                worker.wait_until_ready()
                with suppress(WorkerLost):
                    self._work(worker)
        except BaseException as error:
            with self._changed:
                self._failure = self._failure or error
                self._fail_queued()
        finally:
            worker.close()

    def _work(self, worker: Worker) -> None:
        barred = None
        while queued := self._take(worker, barred):
            task, future = queued.task, queued.future
            try:
                result = self._perform(worker, task)
            except WorkerLost:
                with self._changed:
                    self._first = None if self._first is worker else self._first
                    if task.answer:
                        task.answer("lost")
                    self._hand_back(queued)
                raise
            except StepAside:
                with self._changed:
                    self._hand_back(queued)
            except Diverged as error:
                with self._changed:
                    # Later tasks may be waiting for one that has an `answer`, in every worker.
                    if self._first in (worker, None) or task.answer:
                        future.set_exception(error)
                        continue
                    barred = _run_of(queued)
                    if task.name == "compile":
                        continue
                    queued.task, queued.diverged = replace(task, pinned=True), error.cause
                    self._hand_back(queued)
            except BaseException as error:
                future.set_exception(error)
            else:
                if queued.diverged and isinstance(result, Result):
                    result = replace(result, diverged=queued.diverged)
                future.set_result(result)
                del result
            # An idle worker must not keep a chunk's bytes alive.
            del queued, task, future

    def _perform(self, worker: Worker, task: Task) -> Any:
        try:
            return worker.perform(task)
        finally:
            # This comes before the caller wakes, or its next task would start a worker needlessly.
            with self._changed:
                self._busy.discard(worker)

    def _hand_back(self, queued: _Queued) -> None:
        self._queue = deque(sorted([queued, *self._queue], key=lambda it: it.number))
        if self._closed or self._failure:
            self._fail_queued()
        self._changed.notify_all()

    def _take(self, worker: Worker, barred: str | None) -> _Queued | None:
        """Take the next task, but none of the run `barred`, whose code diverged here."""
        with self._changed:
            while not self._closed:
                pinned = (it for it in self._queue if it.task.pinned)
                # A call finishes work whose bytes are waiting in memory, so it goes before a chunk.
                others = sorted(
                    (it for it in self._queue if not it.task.pinned),
                    key=lambda it: it.task.name != "call",
                )
                # No other worker can take the pinned tasks, so they come first.
                queued = next(pinned, None) if self._first in (worker, None) else None
                queued = queued or next((it for it in others if _run_of(it) != barred), None)
                if queued is None:
                    self._changed.wait()
                    continue
                if queued.task.answer and self._compiled.get(worker) != _run_of(queued):
                    # No task should wait for a worker that is still starting, or that diverges.
                    self._compiled[worker] = _run_of(queued)
                    self._busy.add(worker)
                    return _Queued(Task("compile", queued.task.plan, ()), Future(), True)
                self._queue = deque(it for it in self._queue if it is not queued)
                if queued.started or queued.future.set_running_or_notify_cancel():
                    queued.started = True
                    self._first = worker if queued.task.pinned else self._first
                    self._busy.add(worker)
                    return queued
        return None

    def _fail_queued(self) -> None:
        while self._queue:
            future = self._queue.popleft().future
            if not future.done() and (self._failure or not future.cancel()):
                future.set_exception(self._failure or CancelledError())

    def close(self) -> None:
        """Cancel waiting tasks and kill busy workers. Any thread may call this."""
        with self._changed:
            self._closed = True
            self._fail_queued()
            self._changed.notify_all()
            workers = list(self._threads) if self._busy else []
        for worker in workers:
            worker.cancel()
        if self.on_close:
            self.on_close()
        if self._inline:
            self._inline.close()
        for thread in self._threads.values():
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _run_of(queued: _Queued) -> str:
    return queued.task.plan.run if queued.task.plan else ""
