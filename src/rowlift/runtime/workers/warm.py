"""Workers that stay warm between uses: for calls from Python, served pipelines and previews."""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from rowlift.runtime.workers.console import Console
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import Environment, usable_cores
from rowlift.runtime.workers.supervisor import process_pool


class _Closeable(Protocol):
    def close(self) -> None: ...


W = TypeVar("W", bound=_Closeable)


class WarmCache(Generic[W]):
    """Lends each worker to one user at a time. The one that was used last is lent first."""

    def __init__(self, most_idle: float = math.inf) -> None:
        self._most_idle = most_idle
        self.lock = threading.Lock()
        """While this lock is held, no idle worker is lent."""
        self.idle: dict[W, float] = {}
        """Each idle worker, with the time at which it came back."""
        self._lent: set[W] = set()
        self._closed = False

    def take(self, new: Callable[[], W], usable: Callable[[W], bool] = bool) -> W:
        """An idle worker, or else a new one. Idle ones that are not usable are closed."""
        self.close_idle(lambda worker, _: not usable(worker))
        with self.lock:
            worker = self.idle.popitem()[0] if self.idle and usable([*self.idle][-1]) else new()
            self._lent.add(worker)
        return worker

    def give_back(self, worker: W, *, reusable: bool) -> None:
        with self.lock:
            self._lent.discard(worker)
            if reusable and len(self.idle) < self._most_idle and not self._closed:
                self.idle[worker] = time.monotonic()
                return
        worker.close()

    def warm(self, new: Callable[[], W]) -> None:
        """Have one worker ready for the next user."""
        with self.lock:
            if not (self.idle or self._closed):
                self.idle[new()] = time.monotonic()

    def close_idle(self, chosen: Callable[[W, float], bool]) -> None:
        """Close each idle worker for which `chosen(worker, idle_seconds)` is true."""
        with self.lock:
            now = time.monotonic()
            workers = [it for it, since in self.idle.items() if chosen(it, now - since)]
            for worker in workers:
                del self.idle[worker]
        for worker in workers:
            worker.close()

    def close(self, interrupt: Callable[[W], None]) -> None:
        """Workers that are lent are interrupted now, and closed when they come back."""
        with self.lock:
            self._closed, lent = True, list(self._lent)
        for worker in lent:
            interrupt(worker)
        self.close_idle(lambda *_: True)


class _RunPool:
    def __init__(self, size: int, environment: Environment, inherited: object) -> None:
        self.pool, self.inherited = process_pool(size, environment, console=Console()), inherited

    def close(self) -> None:
        self.pool.close()


_caches: dict[tuple[Environment, str], WarmCache[_RunPool]] = {}
_parents: list[WarmCache[_RunPool]] = []
"""After a fork, the parent's caches, whose workers the child must neither use nor end."""


@contextmanager
def leased(
    workers: int | None, environment: Environment = "production", *, purpose: str = "run"
) -> Iterator[Pool]:
    """A pool for one run. A worker holds one run's state, so runs in threads get a pool each.

    A pool is only ever lent again for the same `purpose`.
    """
    size, cache = workers or usable_cores(), _caches.setdefault((environment, purpose), WarmCache())
    # A worker inherits these settings as it starts, so it cannot be reused once they change.
    inherited = size, os.getcwd(), tuple(sys.path), dict(os.environ)
    lent = cache.take(
        lambda: _RunPool(size, environment, inherited), lambda it: it.inherited == inherited
    )
    finished = False
    try:
        yield lent.pool
        finished = True
    finally:
        # After a failure its workers may still be calling functions, which must stop with the run.
        cache.give_back(lent, reusable=finished)


def _close_all() -> None:
    for cache in _caches.values():
        cache.close(_RunPool.close)


def _disown() -> None:
    _parents.extend(_caches.values())
    _caches.clear()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown)
