"""What the payload transformers share."""

from typing import Any

from msgspec.structs import replace

from rowlift.io.formats.content_types import expect
from rowlift.io.formats.json.codec import loads
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid
from rowlift.model.messages import JSON, Message


def parsed(message: Message) -> Any:
    return loads(expect(message, JSON), CURRENT.limits.nesting)


def json_text(message: Message) -> bytes:
    """The payload, proved to be one JSON value and so safe to splice into another."""
    parsed(message)
    return message.payload.strip()


def check_size(size: int) -> None:
    """Raise if a payload would be too large, for work that could grow before the engine checks."""
    if size > (most := CURRENT.limits.message_bytes):
        cause = f"the payload would be larger than {most:,} bytes; see limits.message_bytes"
        raise Invalid.because("too_large", cause)


def with_payload(message: Message, payload: bytes, content_type: str) -> Message:
    return replace(message, payload=payload, content_type=content_type)


def with_json(message: Message, text: bytes) -> Message:
    """Set a JSON payload that was assembled from valid JSON, checking that it is not too deep."""
    result = with_payload(message, text, JSON)
    if text.count(b"{") + text.count(b"[") > CURRENT.limits.nesting:
        parsed(result)
    return result
