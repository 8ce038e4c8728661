"""The process that loads and runs user code. It does one task at a time, until hung up on."""

from __future__ import annotations

import gc
import os
import select
import signal
import sys
import threading
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, Any

from rowlift.engine.execute import Engine
from rowlift.engine.result import Result
from rowlift.engine.row_lane import LOOP_FILE
from rowlift.engine.user_modules import forget
from rowlift.engine.watch import IDLE, OP, RECORD, Avoiding, Overlapping, Overtime, overtime
from rowlift.model import secrets
from rowlift.model.current import CURRENT
from rowlift.model.errors import RowliftError, RunError
from rowlift.runtime.workers.channel import Channel, Request
from rowlift.runtime.workers.process import LATE_OP, LATE_RECORD, TIME_IS_UP, attach

if TYPE_CHECKING:
    from rowlift.engine.plan import Plan
    from rowlift.runtime.workers.console import Levels
    from rowlift.runtime.workers.debugger import Debugger
    from rowlift.runtime.workers.log_relay import LogRelay

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
"""The collector's threshold. A chunk's rows are many and free of cycles, so scans are wasted."""
_TASKS_BETWEEN_FULL_COLLECTIONS = 100
_MILLISECONDS_TO_KEEP_FILES = 50
_MILLISECONDS_TO_KEEP_LENT = 1000
_MODULES_OF_A_LIBRARY = 100


def main(*descriptors: int) -> None:
    channel, mark = attach(*descriptors)
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
    _Worker(channel, mark).serve()


class _Worker:
    def __init__(self, channel: Channel, mark: memoryview) -> None:
        self._channel = channel
        self._mark = mark
        self._engine = Engine(self._ask)
        self._plan: Plan | None = None
        self._asking = threading.RLock()
        """Functions may log from several threads, and the channel carries one request at a time."""
        self._working = self._in_request = self._interrupted = False
        self._relay: LogRelay | None = None
        signal.signal(TIME_IS_UP, self._interrupt)
        sys.breakpointhook = self._breakpoint
        CURRENT.post_mortem = lambda error: self._debugger().post_mortem(error)

    def _debugger(self) -> Debugger:
        from rowlift.runtime.workers.debugger import Debugger

        return Debugger(self._ask)

    def _breakpoint(self, *_: Any, **__: Any) -> None:
        if os.environ.get("PYTHONBREAKPOINT") != "0" and self._ask("attended"):
            self._debugger().set_trace(sys._getframe(1))

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        mark = self._mark
        still_there = (mark[RECORD], mark[OP]) == (mark[LATE_RECORD], mark[LATE_OP])
        if (several := Overlapping.of(mark[RECORD])) and several.threads:
            return
        if still_there and self._plan and frame and frame.f_code.co_filename != LOOP_FILE:
            # An exception in the middle of a request would leave its answer in the channel.
            self._interrupted = self._in_request
            if not self._interrupted:
                raise Overtime(overtime(self._plan.policy.timeout).message)

    def _ask(self, *arguments: Any) -> Any:
        """The supervisor's answer, or None between tasks, when it is not listening."""
        with self._asking:
            if not self._working or self._in_request:
                return None
            self._in_request = True
            try:
                self._channel.send(Request(arguments))
                answer = self._channel.receive()
            finally:
                self._in_request = False
        if self._interrupted:
            signal.raise_signal(TIME_IS_UP)
            self._interrupted = False
        if isinstance(answer, RunError):
            raise answer
        return answer

    def _follow(self, levels: Levels | None) -> None:
        if levels and not self._relay:
            from rowlift.runtime.workers.log_relay import LogRelay

            self._relay = LogRelay(self._ask)
        if self._relay:
            self._relay.follow(levels)

    def serve(self) -> None:
        for done in count(1):
            if self._channel.lent and not self._has_task_within(_MILLISECONDS_TO_KEEP_LENT):
                self._channel.lent.release()
            try:
                task, plan, arguments, fatal, levels = self._channel.receive()
            except (EOFError, ConnectionError):
                return
            if plan and self._plan and plan.run != self._plan.run and not self._engine.keeps(plan):
                forget()
            self._plan = plan or self._plan
            mark = Avoiding(self._mark, fatal) if fatal else self._mark
            self._follow(levels)
            modules = len(sys.modules)
            try:
                reply = self._attempt(task, mark, arguments)
                copied = isinstance(reply, Result) and self._plan and not self._plan.by_reference
                self._channel.send(reply, by_reference=not copied)
                del reply
            except ConnectionError:
                return
            except Exception as error:
                self._channel.send(RunError(f"a result cannot leave its worker: {error}"))
            if task == "call":
                # Whoever closes a file in memory last pays for freeing it. The supervisor has
                # closed those of this task by the time that it sends the next.
                self._has_task_within(_MILLISECONDS_TO_KEEP_FILES)
            del arguments
            if len(sys.modules) > modules + _MODULES_OF_A_LIBRARY:
                # Move everything imported to the oldest generation, without a scan that would find
                # nothing.
                gc.freeze()
                gc.unfreeze()
            # A few small objects in a cycle can hold a chunk's columns, which no count reflects.
            gc.collect(1 if done % _TASKS_BETWEEN_FULL_COLLECTIONS else 2)

    def _has_task_within(self, milliseconds: int) -> bool:
        (waiting := select.poll()).register(self._channel, select.POLLIN)
        return bool(waiting.poll(milliseconds))

    def _attempt(self, task: str, mark: Any, arguments: tuple[Any, ...]) -> Any:
        """Run a task, and return its result or the error to raise in its place."""
        self._working = True
        try:
            return getattr(self._engine, task)(self._plan, mark, *arguments)
        except RowliftError as error:
            return secrets.redacted(error)
        except MemoryError:
            return RunError("a worker ran out of memory", "use fewer --workers")
        except BaseException:
            import traceback

            detail = secrets.redact(traceback.format_exc())
            return RuntimeError(f"a worker met a fault in rowlift itself:\n{detail}")
        finally:
            self._mark[OP] = IDLE
            if self._relay:
                self._relay.flush()
            with self._asking:
                self._working = False
