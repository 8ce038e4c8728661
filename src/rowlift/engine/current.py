"""The message whose record this process is working on, which `rowlift.message()` reads."""

from rowlift.model.messages import Message

CURRENT: list[Message | None] = [None]
"""None between chunks, and for a file's record that no step has needed as a message."""
