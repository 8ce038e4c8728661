"""Workers in this process. They have no timeout and no shelter from a crash."""

from __future__ import annotations

from decimal import getcontext, localcontext
from typing import Any

from rowlift.engine.execute import Engine
from rowlift.engine.watch import unwatched
from rowlift.runtime.workers.pool import Pool, Task, Worker


class _ThreadWorker(Worker):
    def __init__(self, engine: Engine, decimals: Any) -> None:
        self._engine, self._decimals = engine, decimals

    def perform(self, task: Task) -> Any:
        with localcontext(self._decimals):
            return getattr(self._engine, task.name)(task.plan, unwatched(), *task.arguments)


def thread_pool(size: int = 1, engines: list[Engine] | None = None) -> Pool:
    """Polars and NumPy release the GIL, so their work gains from more than one thread.

    `engines` keep their compiled plans from one pool to the next. More are added as needed.
    """
    engines = [] if engines is None else engines
    engines += (Engine() for _ in range(size - len(engines)))
    # Each thread has a decimal context of its own, and the caller's must hold in all of them.
    unused, decimals = iter(engines), getcontext()
    return Pool(size, lambda: _ThreadWorker(next(unused), decimals), inline=size == 1)
