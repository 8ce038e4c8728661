"""Notes which call is in progress, where a supervisor can read it even if this process hangs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from rowlift.model.errors import Invalid, Problem

RECORD, OP = 0, 1
"""The slots of a mark."""
IDLE = -1
"""The value of the OP slot while no user code is running."""
LOADING = -1
"""The value of the RECORD slot while an operation's top-level code is running."""

TOO_SLOW = "the call took longer than the timeout"

Call = tuple[int, int]
"""A record's number in its chunk, and an operation's index."""


class Mark(Protocol):
    def __getitem__(self, slot: int, /) -> int: ...

    def __setitem__(self, slot: int, value: int, /) -> None: ...


def unwatched() -> Mark:
    return [LOADING, IDLE]


class Overtime(BaseException):
    """Raised inside a call that has timed out. `except Exception` does not swallow it."""


class Avoiding:
    """A mark that fails, without running them, the calls that killed an earlier worker."""

    def __init__(self, mark: Mark, fatal: Mapping[Call, Problem]) -> None:
        self._mark, self._fatal = mark, fatal

    def __getitem__(self, slot: int) -> int:
        return self._mark[slot]

    def __setitem__(self, slot: int, value: int) -> None:
        self._mark[slot] = value
        if slot == OP and (problem := self._fatal.get((self._mark[RECORD], value))):
            raise Invalid(problem)


def overtime(seconds: float) -> Problem:
    return Problem(None, "timeout", f"the call took longer than {seconds:g} s")
