"""Work that a writer hands to workers, whose results it needs in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rowlift.model.flow import Workers

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

SECONDS_BETWEEN_SIGNAL_CHECKS = 0.2
"""Waits are kept this short, since a Ctrl-C just before one, or on another thread, is missed."""


def result_of(future: Future[T]) -> T:
    # Workers import this module too, and have no other use for the package.
    from concurrent.futures import wait

    while not future.done():
        wait([future], SECONDS_BETWEEN_SIGNAL_CHECKS)
    return future.result()


class OrderedTasks(Generic[T]):
    """Gives each result to `deliver`, in order. Each worker has at most one task waiting."""

    def __init__(self, deliver: Callable[[T], object]) -> None:
        self._deliver = deliver
        self._pending: deque[Future[T]] = deque()
        self.used_workers = False

    def add(self, workers: Workers | None, function: Callable[..., T], *arguments: Any) -> None:
        """Run the function in a worker or, with no workers, in this process."""
        if workers is None:
            self.finish()
            self._deliver(function(*arguments))
            return
        self.used_workers = True
        self._pending.append(workers.call(function, *arguments))
        while self._pending and (self._pending[0].done() or len(self._pending) > workers.size):
            self._deliver(result_of(self._pending.popleft()))

    def finish(self) -> None:
        while self._pending:
            self._deliver(result_of(self._pending.popleft()))

    def cancel(self) -> None:
        while self._pending:
            self._pending.pop().cancel()
