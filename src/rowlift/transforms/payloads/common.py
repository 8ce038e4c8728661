"""What the payload transformers share."""

from typing import Any

from msgspec.structs import replace

from rowlift.formats.json.codec import loads
from rowlift.model.errors import Invalid
from rowlift.model.messages import JSON, Message
from rowlift.model.specs import Limits

_LIMITS = Limits()


def limits() -> Limits:
    return _LIMITS


def expect(message: Message, content_type: str) -> bytes:
    """The payload, which must be of that type."""
    if message.content_type != content_type:
        cause = f"expected {content_type}, found {message.content_type}"
        fix = "convert it in an earlier step, or filter the pipeline by content_type"
        raise Invalid.because("content_type", f"{cause}; {fix}")
    return message.payload


def parsed(message: Message) -> Any:
    return loads(expect(message, JSON), limits().nesting)


def json_text(message: Message) -> bytes:
    """The payload, proved to be one JSON value and so safe to splice into another."""
    parsed(message)
    return message.payload.strip()


def check_size(size: int) -> None:
    if size > (most := limits().message_bytes):
        cause = f"the payload would be larger than {most:,} bytes; see limits.message_bytes"
        raise Invalid.because("too_large", cause)


def with_payload(message: Message, payload: bytes, content_type: str) -> Message:
    # A record of a file may start out larger than a message may be.
    if len(payload) > len(message.payload):
        check_size(len(payload))
    return replace(message, payload=payload, content_type=content_type)


def with_json(message: Message, text: bytes) -> Message:
    """`text` was put together from valid JSON, which may have left it too large or too deep."""
    result = with_payload(message, text, JSON)
    if text.count(b"{") + text.count(b"[") > limits().nesting:
        parsed(result)
    return result
