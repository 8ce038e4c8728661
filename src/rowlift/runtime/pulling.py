"""Turns code that pushes items into an iterator, in the same thread."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextvars import copy_context
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")


def pulled(produce: Callable[[Callable[[T], None]], object]) -> Generator[T, None, None]:
    """Yield what `produce` passes to its argument, which returns when the next item is wanted.

    If the iterator is closed first, that call raises GreenletExit.
    """
    child: Any = greenlet(lambda: produce(lambda item: child.parent.switch(item)))
    child.gr_context = copy_context()
    try:
        while True:
            child.parent = getcurrent()
            item = child.switch()
            if child.dead:
                return
            yield item
    finally:
        if not child.dead:
            child.parent = getcurrent()
            child.throw()
