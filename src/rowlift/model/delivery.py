"""What a destination of messages does: it writes, and says how each failure should be treated.

Batching, retries and their order are the caller's, so that every destination has the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from rowlift.model.errors import Problem
from rowlift.model.messages import Message
from rowlift.model.specs import MIB, Limits


class Outage(Exception):
    """The destination takes nothing for now. Part of what was sent may have arrived."""

    def __init__(self, cause: str, *, after: float | None = None, denied: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.after = after
        """The seconds that the destination asked to be left alone."""
        self.denied = denied
        """Whether it turned the credentials down, which waiting is unlikely to mend."""


class Refusal(Struct, frozen=True):
    """One message or record that was not taken, while others may have been."""

    position: int
    """Among those given."""
    problem: Problem
    retry: bool = False
    """Whether another attempt may succeed. If not, it becomes a reject."""
    after: float | None = None
    """As in `Outage`."""


class Batching(Struct, frozen=True, kw_only=True):
    """The most that one call of `Writer.send` may be given."""

    count: int = 1000
    bytes: int = 8 * MIB
    """Of payloads. A single message that is larger is sent alone."""
    one_per_device: bool = False
    """For a service that may take a later message of a call and refuse an earlier one."""


class Writer(Protocol):
    """Used by one thread at a time. It connects in `send`, so opening it never waits."""

    @property
    def batching(self) -> Batching: ...

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        """Return only when the destination has all but the refused. Raises Outage.

        A call ends within about half a minute: the client's own retries are off or short.
        """

    def close(self) -> None:
        """Never raises."""


class Project(Struct, frozen=True):
    folder: str = "."
    """Its store is under `.rowlift` here."""
    id: str = ""


class Site(Struct, frozen=True):
    """Where a connector of messages is opened."""

    folder: str
    """Where relative paths among its parameters start."""
    project: Project
    limits: Limits
