"""Threads that all writers share, for library calls that release the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

T = TypeVar("T")

COUNT = min(os.cpu_count() or 1, 16)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(COUNT)


def started(function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """Begin a call. What is returned waits for its result."""
    try:
        return _pool(os.getpid()).submit(function, *arguments).result
    # A pool takes no work once the main thread has ended, though a run on another may go on.
    except RuntimeError:
        return partial(function, *arguments)
