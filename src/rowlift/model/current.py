"""What this process is working on, for code that is called with less: the engine sets it."""

from rowlift.model.messages import Message
from rowlift.model.specs import Limits


class Current:
    message: Message | None = None
    """None between chunks, and for a file's record that no step has needed as a message."""
    from_file = True
    limits = Limits()
    """The pipeline's, for its payload transformers."""


CURRENT = Current()
