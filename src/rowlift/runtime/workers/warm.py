"""Worker processes that stay warm from one call to the next."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import Environment, usable_cores
from rowlift.runtime.workers.supervisor import process_pool

_lock = threading.Lock()
_pools: set[Pool] = set()
_idle: dict[Pool, tuple[Environment, object]] = {}
_parents: list[Pool] = []
"""After a fork, those of the parent, which the child must neither use nor end."""


@contextmanager
def leased(workers: int | None, environment: Environment = "production") -> Iterator[Pool]:
    """A pool for one run. A worker holds one run's state, so runs in threads get a pool each."""
    size = workers or usable_cores()
    # A worker inherits these as it starts, so one that started with others is of no use.
    inherited = size, os.getcwd(), tuple(sys.path), dict(os.environ)
    with _lock:
        alike = [pool for pool, (kind, _) in _idle.items() if kind == environment]
        stale = [pool for pool in alike if _idle[pool][1] != inherited]
        pool = next((it for it in alike if it not in stale), None) or process_pool(
            size, environment
        )
        for taken in pool, *stale:
            _idle.pop(taken, None)
        _pools.add(pool)
    try:
        _close(*stale)
        yield pool
    # Its workers may still be calling functions, which must stop when the run does.
    except BaseException:
        _close(pool)
        raise
    with _lock:
        _idle[pool] = environment, inherited


def _close(*pools: Pool) -> None:
    for pool in pools:
        pool.close()
        _pools.discard(pool)


def _disown() -> None:
    global _lock
    _lock = threading.Lock()
    _parents.extend(_pools)
    _pools.clear()
    _idle.clear()


atexit.register(lambda: _close(*_pools))
os.register_at_fork(after_in_child=_disown)
