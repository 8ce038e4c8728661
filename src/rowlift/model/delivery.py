"""What a destination of messages does: it writes, and says how each failure should be treated.

Batching, retries and their order are the caller's, so that every destination has the same.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Encoded, Message
from rowlift.model.specs import MIB, Limits

_ANSWER = re.compile(r"((?:server answered|trigger raised) \w+): .*", re.S)


class Outage(Exception):
    """The destination takes nothing for now. Part of what was sent may have arrived."""

    def __init__(self, cause: str, *, after: float | None = None, denied: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.after = after
        """The seconds that the destination asked to be left alone."""
        self.denied = denied
        """Whether it turned the credentials down, which waiting is unlikely to mend."""


def without_answer(cause: str) -> str:
    """Without the words of a web server or a trigger, which may echo the records sent to it."""
    return _ANSWER.sub(r"\1 (its text is left out, since it may quote a concealed value)", cause)


class Refusal(Struct, frozen=True):
    """One message or record that was not taken, while others may have been."""

    position: int
    """Among those given."""
    problem: Problem
    retry: bool = False
    """Whether another attempt may succeed. If not, it becomes a reject."""
    after: float | None = None
    """As in `Outage`."""
    alone: bool = True
    """Whether what the same call delivered shows that the destination was up when this failed."""
    filtered: bool = False
    """Whether it was left out as the pipeline asks, which makes it no reject."""


class Batching(Struct, frozen=True, kw_only=True):
    """The most that one call of `MessageSink.send` may be given."""

    count: int = 1000
    bytes: int = 8 * MIB
    """Of payloads. A single message that is larger is sent alone."""
    one_per_device: bool = False
    """For a service that may take a later message of a call and refuse an earlier one."""


class MessageEncoder:
    """The costly part of a writer's work. As a writer's `encoder`, it goes to a run's workers."""

    def bytes_of(self, message: Message) -> bytes:
        """Raises Invalid."""
        raise NotImplementedError

    def all_of(self, messages: Sequence[Message]) -> tuple[dict[int, Encoded], list[Refusal]]:
        """By position, and those that it refuses. What is encoded already passes as it is."""
        encoded, refusals, bytes_of = {}, [], self.bytes_of
        for position, it in enumerate(messages):
            try:
                if not isinstance(it, Encoded):
                    it = Encoded(bytes_of(it), "", it.device, "", it.time)
                encoded[position] = it
            except Invalid as invalid:
                refusals.append(Refusal(position, invalid.problems[0]))
        return encoded, refusals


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
