"""One call for a batch, or several where the service finds it too large."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from rowlift.model.delivery import Refusal
from rowlift.model.errors import Problem

_Item = TypeVar("_Item")


class TooLarge(Exception):
    """The service refused a whole call for its size. The text is written for a single message."""


def in_halves(call: Callable[[list[_Item]], list[Refusal]], items: list[_Item]) -> list[Refusal]:
    """Halve the items, in order, until each call fits or is a single message that never will."""
    try:
        return call(items)
    except TooLarge as error:
        if len(items) == 1:
            return [Refusal(0, Problem(None, "too_large", str(error)))]
    half = len(items) // 2
    return in_halves(call, items[:half]) + [
        Refusal(half + it.position, it.problem, it.retry, it.after)
        for it in in_halves(call, items[half:])
    ]


def check_size(size: int, most: int, service: str) -> None:
    if size > most:
        raise TooLarge(f"as sent it has {size:,} bytes, and {service} takes {most:,}")
