"""What a function can know about the message that its record came in."""

from datetime import UTC, datetime

from msgspec import Struct


class Message(Struct, frozen=True):
    device: str | None
    path: str | None
    time: datetime
    content_type: str


def message() -> Message:
    """The current message. A record of a file or a table is JSON, from no device, arriving now."""
    return Message(None, None, datetime.now(UTC), "application/json")
