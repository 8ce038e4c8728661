"""What a function can know about the message that its record came in."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct

from rowlift.model.current import CALLED_FOR, CURRENT
from rowlift.model.messages import JSON

_EPOCH = datetime.fromtimestamp(0, UTC)


class Message(Struct, frozen=True):
    device: str | None
    path: str | None
    time: datetime
    content_type: str


def message() -> Message:
    """The current message. A record of a file or a table is JSON, from no device, arriving now."""
    if (current := CALLED_FOR.get(CURRENT.message)) is None:
        return Message(None, None, datetime.now(UTC), JSON)
    time = _EPOCH + timedelta(0, 0, current.time // 1000)
    path = None if CURRENT.from_file else current.path
    return Message(current.device, path, time, current.content_type)
