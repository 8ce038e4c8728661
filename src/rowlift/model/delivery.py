"""What a destination of messages does: it writes, and says how each failure should be treated.

Batching, retries and their order are the caller's, so that every destination has the same.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Encoded, Message
from rowlift.model.specs import MIB, Limits


class Outage(Exception):
    """The destination is unavailable for now. Part of what was sent may have arrived."""

    def __init__(self, cause: str, *, after: float | None = None, denied: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.after = after
        """The seconds that the destination asked the sender to wait, as with Retry-After."""
        self.denied = denied
        """Whether the destination refused the credentials, which a retry is unlikely to fix."""


class Refusal(Struct, frozen=True):
    """One message or record that was not taken, while others may have been."""

    position: int
    """The index of the refused item in the batch that was sent."""
    problem: Problem
    retry: bool = False
    """Whether another attempt may succeed. If not, it becomes a reject."""
    after: float | None = None
    """The seconds that the destination asked the sender to wait."""
    alone: bool = True
    """Whether other deliveries in the same call show that the destination was up at the time."""
    filtered: bool = False
    """Whether the item was left out because the pipeline asks for that. It is then not a reject."""


class Batching(Struct, frozen=True, kw_only=True):
    """The most that one call of `MessageSink.send` may be given."""

    count: int = 1000
    bytes: int = 8 * MIB
    """The total size of the payloads. A single message that is larger is sent alone."""
    one_per_device: bool = False
    """Set for a service that may accept a later message of a call and refuse an earlier one."""


class MessageEncoder:
    """Encodes messages for a sink. It runs in the workers, since encoding is the costly part."""

    def bytes_of(self, message: Message) -> bytes:
        """Encode one message. Raises Invalid if the destination's format cannot hold it."""
        raise NotImplementedError

    def all_of(self, messages: Sequence[Message]) -> tuple[dict[int, Encoded], list[Refusal]]:
        """Return the encoded messages by position, and the refusals.

        Encoded ones pass unchanged.
        """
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
    """The project's folder. The store is in `.rowlift` under it."""
    id: str = ""


class Site(Struct, frozen=True):
    """The context in which a connector of messages is opened."""

    folder: str
    """The folder against which the connector's relative paths are resolved."""
    project: Project
    limits: Limits
