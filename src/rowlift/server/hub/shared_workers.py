"""The workers of the pipelines that need none of their own, each lent for one batch at a time.

- A few workers serve any number of quick batches, which take turns.
- A batch that is slow, or hangs, soon stops counting as one of those few, so that the next one
  gets a new worker and does not wait for it.
- All but one of the workers that stay idle are ended.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import usable_cores
from rowlift.runtime.workers.supervisor import process_pool
from rowlift.runtime.workers.warm import WarmCache

_SLOW_SECONDS = 0.25
_IDLE_SECONDS = 10.0


def new_worker() -> Pool:
    """A pool of one worker, whose process starts with the first task."""
    return process_pool(1, "production")


class SharedWorkers:
    def __init__(self) -> None:
        self._most_quick = min(max(usable_cores(), 2), 4)
        self._cache = WarmCache[Pool]()
        self._slow_at: dict[Pool, float] = {}
        """When each batch in progress will count as slow, allowing for the start of a process."""
        self._changed = threading.Condition()
        self._first_in_line = threading.Lock()

    @contextmanager
    def lend(self) -> Iterator[Pool]:
        with self._first_in_line, self._changed:
            while wait := self._seconds_to_wait():
                self._changed.wait(wait)
            cold, pool = not self._cache.idle, self._cache.take(new_worker)
            self._slow_at[pool] = math.inf
        reusable = False
        try:
            if cold:
                pool.call(int).result()
            self._slow_at[pool] = time.monotonic() + _SLOW_SECONDS
            yield pool
            reusable = True
        # Any other failure, such as `Overdue` or `Abandoned`, has ended the worker's process.
        except Exception:
            reusable = True
            raise
        finally:
            with self._changed:
                del self._slow_at[pool]
                self._cache.give_back(pool, reusable=reusable)
                self._changed.notify()

    def _seconds_to_wait(self) -> float:
        now = time.monotonic()
        quick = [it - now for it in self._slow_at.values() if it > now]
        if self._cache.idle or len(quick) < self._most_quick:
            return 0
        return min(_SLOW_SECONDS, *quick)

    def close_idle(self) -> None:
        idle = self._cache.idle
        self._cache.close_idle(
            lambda it, seconds: seconds > _IDLE_SECONDS and it is not [*idle][-1]
        )

    def close(self) -> None:
        self._cache.close(Pool.close)
