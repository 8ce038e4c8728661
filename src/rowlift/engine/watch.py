"""Notes which call is in progress, where a supervisor can read it even if this process hangs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from rowlift.model.errors import Invalid, Problem

RECORD, OP = 0, 1
"""The slots of a mark."""
COUNTS = 4, 5, 6
"""The slots for the calls, retries and cached results of a task's functions that wait."""
SPOILT = 7
"""The slot that is 1 if a call has hung in a thread, which only a new process is rid of."""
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
    return [LOADING, IDLE] + [0] * (SPOILT - OP)


class Overtime(BaseException):
    """Raised inside a call that has timed out. `except Exception` does not swallow it."""


class Avoiding:
    """A mark that fails, without running them, the calls that killed an earlier worker."""

    def __init__(self, mark: Mark, fatal: Mapping[Call, Problem]) -> None:
        self._mark, self.fatal = mark, fatal

    def __getitem__(self, slot: int) -> int:
        return self._mark[slot]

    def __setitem__(self, slot: int, value: int) -> None:
        self._mark[slot] = value
        if slot == OP and (problem := self.fatal.get((self._mark[RECORD], value))):
            raise Invalid(problem)


class Overlapping(NamedTuple):
    """What the RECORD slot holds, as a number below LOADING, while records overlap."""

    first: int
    last: int
    threads: bool
    """Whether calls run in threads, which no signal interrupts."""

    @staticmethod
    def code(first: int, last: int, threads: bool, beats: int) -> int:
        """The slot's value, which changes with `beats` to show that the worker is not stuck."""
        return ~(first << 37 | last << 11 | threads << 10 | beats % 1023 + 1)

    @classmethod
    def of(cls, record: int) -> Overlapping | None:
        bits = ~record
        if record >= LOADING:
            return None
        return cls(bits >> 37, bits >> 11 & (1 << 26) - 1, bool(bits >> 10 & 1))


def call_in(mark: Mark) -> Call:
    """The call to blame for a lost worker. Its record is an `Overlapping` if that is in doubt."""
    several = Overlapping.of(record := mark[RECORD])
    return several.first if several and several.first == several.last else record, mark[OP]


def suspects(mark: Mark, op: int) -> list[range]:
    """The records that were under way together in this operation when a worker was lost."""
    fatal = mark.fatal if isinstance(mark, Avoiding) else {}
    found = (Overlapping.of(record) for record, index in fatal if index == op)
    return [range(it.first, it.last + 1) for it in found if it]


def unshared(mark: Mark) -> Mark:
    """A mark for one of several records under way. It avoids the same calls, and is private."""
    own = [LOADING, IDLE]
    return Avoiding(own, mark.fatal) if isinstance(mark, Avoiding) else own


def overtime(seconds: float) -> Problem:
    return Problem(None, "timeout", f"the call took longer than {seconds:g} s")
