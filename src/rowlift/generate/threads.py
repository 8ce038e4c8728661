"""A pool for plans with no user code, which need neither a timeout nor a process of their own."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rowlift.engine.plan import Plan
from rowlift.runtime.workers.pool import InlinePool, Task


class ThreadPool:
    """Polars and NumPy release the GIL, and threads share the one import of them."""

    def __init__(self, size: int) -> None:
        self.size, self._own = size, threading.local()
        self._threads = ThreadPoolExecutor(size, initializer=self._start)

    def _start(self) -> None:
        self._own.pool = InlinePool()

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        return self._threads.submit(lambda: self._own.pool.submit(task, plan, *arguments).result())

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
