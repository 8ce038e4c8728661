"""Messages that were dropped, kept with what a replay needs."""

from __future__ import annotations

from msgspec import Struct

from rowlift.model.errors import Problem
from rowlift.model.messages import Message


class StoredReject(Struct, frozen=True):
    id: int
    time: int
    """When it was rejected, in nanoseconds since 1970."""
    pipeline: str | None
    """None if no pipeline takes the message."""
    step: str
    errors: tuple[Problem, ...]
    message: Message
    """As its pipeline received it."""


class RejectPage(Struct, frozen=True):
    items: list[StoredReject]
    next: int | None
    """The cursor of the next page, if there is one."""
