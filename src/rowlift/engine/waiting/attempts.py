"""Makes calls that overlap: coroutines in this process's event loop, and others in threads.

The loop runs only during `wait`, so no other user code finds one running. It lasts as long as the
process, because a client that a function keeps is bound to it.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from rowlift.engine.watch import Overtime
from rowlift.model import secrets

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

Done = Callable[["Attempt", Any, BaseException | None], None]
"""Takes an attempt that has ended, with its result and its error."""

_idle: list[_Thread] = []


class Attempt:
    __slots__ = ("_arguments", "_context", "_done", "_function", "_task", "_thread", "stopped")

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], context: Context, done: Done
    ) -> None:
        self._function, self._arguments, self._context = function, arguments, context
        self._done = done
        self._task: Task[None] | None = None
        self._thread: _Thread | None = None
        self.stopped = False

    def in_loop(self, awaitable: Awaitable[Any] | None = None) -> None:
        self._task = _loop().create_task(self._awaited(awaitable), context=self._context)

    def in_thread(self) -> None:
        _loop()
        self._thread = _idle.pop() if _idle else _Thread()
        self._thread.attempts.put(self)

    def in_place(self) -> None:
        self.returned(*self.outcome())

    @property
    def holds_thread(self) -> bool:
        return self._thread is not None

    def stop(self) -> None:
        """Ask the call to end. A thread hears of it only when it next runs Python code."""
        self.stopped = True
        if self._task:
            self._task.cancel()
        elif self._thread:
            self._thread.interrupt()

    def outcome(self) -> tuple[Any, BaseException | None]:
        try:
            return self._context.run(self._function, *self._arguments), None
        except BaseException as error:
            return None, error

    def returned(self, result: Any, error: BaseException | None) -> None:
        if self._thread and not self.stopped:
            _idle.append(self._thread)
        self._thread = None
        # A lambda or a decorator may hand on the coroutine of an async function.
        if hasattr(type(result), "__await__") and not self.stopped:
            self.in_loop(result)
        else:
            self._done(self, result, error)

    async def _awaited(self, awaitable: Awaitable[Any] | None) -> None:
        try:
            result = await (awaitable or self._function(*self._arguments))
        except GeneratorExit:
            raise
        except BaseException as error:
            self._done(self, None, error)
        else:
            self._done(self, result, None)
        self._task = None
        _loop().stop()


class _Thread(threading.Thread):
    """Unlike an executor's threads, one that hangs can be left behind, and delays no exit."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.attempts: SimpleQueue[Attempt | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        with suppress(Overtime):
            for attempt in iter(self.attempts.get, None):
                _loop().call_soon_threadsafe(_from_thread, attempt, *attempt.outcome())

    def interrupt(self) -> None:
        """The thread takes no further call, since the exception may arrive late."""
        import ctypes

        assert self.ident
        thread = ctypes.c_ulong(self.ident)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Overtime))
        self.attempts.put(None)


def _from_thread(attempt: Attempt, result: Any, error: BaseException | None) -> None:
    attempt.returned(result, error)
    _loop().stop()


def wait(seconds: float) -> None:
    """Return once a call has ended, or after that long."""
    if not _loop.cache_info().currsize:
        time.sleep(seconds)
        return
    timer = _loop().call_later(seconds, _loop().stop)
    _loop().run_forever()
    timer.cancel()


@cache
def _loop() -> AbstractEventLoop:
    import asyncio

    loop = asyncio.new_event_loop()
    loop.set_exception_handler(_log)
    # A function has no moment at which to close its client, so none is reported as left open.
    atexit.register(loop.set_exception_handler, lambda *_: None)
    return loop


def _log(loop: AbstractEventLoop, details: dict[str, Any]) -> None:
    """Report a failure that no call awaited. asyncio's own report would not hide secrets."""
    import logging

    if error := details.get("exception"):
        logging.getLogger("rowlift").warning(secrets.printable(f"{details['message']}: {error!r}"))
