"""What this process is working on, for code that is called with less: the engine sets it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from rowlift.model.messages import Message
from rowlift.model.specs import Limits


class Current:
    message: Message | None = None
    """The current message. None between chunks, and for a file's record that has no message yet."""
    from_file = True
    limits = Limits()
    """The current pipeline's limits, which its payload transformers read."""
    post_mortem: Callable[[BaseException], None] | None = None
    """Opens the debugger on a failed call, in a worker that can have one."""
    exchange: Callable[..., Any] | None = None
    """Asks the supervisor for the state of keys, in a run whose workers keep none."""


CURRENT = Current()
CALLED_FOR: ContextVar[Message | None] = ContextVar("called_for")
"""In a call that overlaps others, its own record's message, in place of `CURRENT.message`."""
