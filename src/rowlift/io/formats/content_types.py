"""Holding a message to the one type of content that a step or a destination takes."""

from rowlift.io.formats.messages import syntax_of
from rowlift.model.errors import Invalid
from rowlift.model.messages import Message


def expect(message: Message, content_type: str) -> bytes:
    """The payload. Raises Invalid if it is of another type."""
    found = message.content_type
    if found != content_type and syntax_of(found) != content_type:
        fix = "convert it in an earlier step, or filter the pipeline by content_type"
        raise Invalid.because("content_type", f"expected {content_type}, found {found}; {fix}")
    return message.payload
