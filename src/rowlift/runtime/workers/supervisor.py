"""Gives one worker a task, and sees it through hangs and crashes.

A call that outlasts its timeout is first interrupted, which costs nothing but that record. If it
does not yield, or if it ends the process, a new worker repeats the task and fails that one call.
"""

from __future__ import annotations

import time
from functools import cache
from typing import Any

from rowlift.engine.plan import Plan
from rowlift.engine.watch import (
    COUNTS,
    IDLE,
    LOADING,
    OP,
    RECORD,
    SPOILT,
    TOO_SLOW,
    Call,
    call_in,
    overtime,
)
from rowlift.model.calls import CallCounts
from rowlift.model.defaults import CALL_SECONDS
from rowlift.model.errors import Problem, RunError
from rowlift.runtime.workers.channel import Request
from rowlift.runtime.workers.console import Console, log, logging_levels
from rowlift.runtime.workers.pool import Overdue, Pool, Task, Worker
from rowlift.runtime.workers.process import Environment, WorkerProcess

_SECONDS_TO_YIELD = 1.0
_LEAST_SECONDS_TO_LOAD = 10.0
"""A short timeout for calls should not fail an ordinary import."""
_MOST_FATAL_IN_A_ROW = 20
"""How many calls in a row may crash their worker before the run fails. Each costs a process."""
_MOST_KILLS = 20
"""How often one task is started again because its worker was killed."""


class CallLost(RunError):
    """Under `fail_fast`, a call ended its process or could not be interrupted."""

    call: Call

    @classmethod
    def of(cls, call: Call, ending: str | None) -> CallLost:
        """`ending` says how the process ended, unless the call ran out of time."""
        if ending:
            error = cls(f"the code ended its process ({ending})", "mend it")
        else:
            error = cls(TOO_SLOW, "mend it, or raise that")
        error.call = call
        return error


class _Lost(Exception):
    def __init__(self, call: Call, problem: Problem) -> None:
        self.call, self.problem = call, problem


class _Killed(Exception):
    """Something outside ended the worker, so the call in progress is not at fault."""


class Supervisor(Worker):
    def __init__(
        self,
        environment: Environment,
        process: WorkerProcess | None = None,
        *,
        relay: bool = False,
        console: Console | None = None,
    ) -> None:
        """`relay` says that results are for another process.

        Without a `console`, functions have no debugger, and their logging stays in the worker.
        """
        self._console = console
        self._environment, self._relay = environment, relay
        self._process = process
        self._plan: Plan | None = None
        self._cancelled = False
        self._ran_impure_code = False

    def perform(self, task: Task) -> Any:
        plan = task.plan or self._plan
        self._ran_impure_code |= bool(plan and not all(traits.pure for traits in plan.traits))
        fatal: dict[Call, Problem] = {}
        killed_in: set[Call] = set()
        while True:
            try:
                return self._attempt(task, fatal, killed_in)
            except _Killed:
                if len(killed_in) > len(fatal) + _MOST_KILLS:
                    fix = "if memory ran out, use fewer --workers"
                    raise RunError("workers keep being killed", fix) from None
            except _Lost as lost:
                if lost.call in fatal:
                    raise RunError(f"a worker was lost twice: {lost.problem.message}") from None
                fatal[lost.call] = lost.problem
                if plan and not plan.policy.served:
                    self._refuse_to_go_on(plan, lost, fatal)
            finally:
                if self._console:
                    self._console.release(self)

    def _attempt(self, task: Task, fatal: dict[Call, Problem], killed_in: set[Call]) -> Any:
        plan = task.plan or self._plan
        timeout = plan.policy.timeout if plan else CALL_SECONDS
        if self._cancelled and self._process is None:
            raise RunError("the work was cancelled")
        if self._process is None:
            self._process, self._plan = WorkerProcess(self._environment), None
        process = self._process
        timed_out = False
        try:
            if self._cancelled:
                raise EOFError
            # A plan may hold large closures, so it is sent only when it changes.
            unsent = None if task.plan == self._plan else task.plan
            levels = logging_levels() if self._console else None
            process.channel.send((task.name, unsent, task.arguments, fatal, levels))
            self._plan, watch = unsent or self._plan, _Watch(process, timeout, task.deadline)
            while True:
                if timed_out := not watch.answers():
                    raise EOFError
                if not isinstance(reply := process.channel.receive(relay=self._relay), Request):
                    break
                process.channel.send(self._answer(task, *reply.arguments))
                # Only the time spent in logging is the call's own.
                if reply.arguments[0] != "log":
                    watch = _Watch(process, timeout, task.deadline)
        except Overdue:
            self._process = None
            process.end()
            raise
        except (EOFError, ConnectionError):
            self._process = None
            ending = process.end()
            call = call_in(process.mark)
            if plan and plan.policy.fail_fast:
                raise CallLost.of(call, None if timed_out else ending) from None
            # A new worker would lose the run's state, which only a served pipeline can tolerate.
            needs_state = plan and plan.stateful and not plan.policy.served
            repeatable = not (self._cancelled or timed_out or needs_state)
            if repeatable and process.was_killed and call not in killed_in:
                killed_in.add(call)
                raise _Killed from None
            crash = Problem(None, "crash", f"the call ended its process ({ending})")
            problem = overtime(timeout) if timed_out else crash
            if process.mark[OP] == IDLE or self._cancelled:
                fix = "if memory ran out, use fewer --workers"
                raise RunError(f"a worker ended unexpectedly ({ending})", fix) from None
            raise _Lost(call, problem) from None
        for slot in COUNTS:
            process.mark[slot] = 0
        if process.mark[SPOILT] == 1 and not (plan and plan.stateful):
            self._process = None
            process.end()
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def _answer(self, task: Task, request: str, *arguments: Any) -> Any:
        console = self._console
        match request:
            case "attended":
                return console is not None
            case "prompt":
                return console and console.prompt(self, arguments[0], lambda: self._cancelled)
            case "release":
                if console:
                    console.release(self)
                return None
            case "log":
                log(arguments[0])
                return True
        assert task.answer
        try:
            return task.answer(request, *arguments)
        except RunError as error:
            return error

    def calls(self) -> CallCounts:
        process = self._process
        return CallCounts(*(max(process.mark[it], 0) for it in COUNTS if process))

    def _refuse_to_go_on(self, plan: Plan, lost: _Lost, fatal: dict[Call, Problem]) -> None:
        record, op = lost.call
        cause = f'step "{plan.ops[op].step}": {lost.problem.message}'
        if plan.stateful and record != LOADING:
            raise RunError(
                f"{cause}, and what a stateful function had remembered went with it",
                "mend the function, or set `parallel: true` on those whose state does not matter",
            ) from None
        if all((record - back, op) in fatal for back in range(_MOST_FATAL_IN_A_ROW)):
            cause += f", on {_MOST_FATAL_IN_A_ROW} records in a row"
            raise RunError(cause, "mend the function") from None

    def cancel(self) -> None:
        self._cancelled = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if self._process:
            self._process.end(grace=5 if self._ran_impure_code and not self._cancelled else 0)
            self._process = None


@cache
def _keep_large_blocks() -> None:
    """Once it has freed a large block, glibc reuses the memory of smaller ones, like results."""
    bytes(16 << 20)


def process_pool(
    size: int,
    environment: Environment,
    started: list[WorkerProcess] | None = None,
    *,
    console: Console | None = None,
) -> Pool:
    """`started` are processes that the caller launched early, to overlap their start-up."""
    _keep_large_blocks()
    unused = started or []
    pool = Pool(
        size,
        lambda: Supervisor(environment, unused.pop(0) if unused else None, console=console),
        answers=True,
    )

    def end_unused() -> None:
        while unused:
            unused.pop().end()

    pool.on_close = end_unused
    return pool


class _Watch:
    """Times the calls of one task."""

    def __init__(self, process: WorkerProcess, timeout: float, deadline: float) -> None:
        self._process, self._timeout, self._deadline = process, timeout, deadline
        self._call, self._since, self._interrupted = (LOADING, IDLE), 0.0, False
        self._first = True

    def answers(self) -> bool:
        """Wait for a message. Returns False if a call timed out and cannot be interrupted."""
        # A call that keeps making requests never leaves a silence in which to look at it.
        if not (self._first or self._in_time()):
            return False
        self._first = False
        while not self._process.answers_within(min(self._timeout / 10, 0.25)):
            if not self._in_time():
                return False
        return True

    def _in_time(self) -> bool:
        process, timeout = self._process, self._timeout
        now, current = time.monotonic(), (process.mark[RECORD], process.mark[OP])
        if now > self._deadline:
            raise Overdue
        allowed = max(timeout, _LEAST_SECONDS_TO_LOAD) if current[0] == LOADING else timeout
        if current != self._call or current[1] == IDLE:
            self._call, self._since, self._interrupted = current, now, False
        elif self._interrupted:
            return now - self._since <= _SECONDS_TO_YIELD
        elif now - self._since > allowed:
            process.interrupt(*current)
            self._since, self._interrupted = now, True
        return True
