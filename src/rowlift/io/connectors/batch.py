"""The destination that splits an array. The engine does that, since elements start over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rowlift.catalog.declaration import declare
from rowlift.model.delivery import Batching, Refusal, Site
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message


class BatchDestination(MessageSink):
    """Make each element of a JSON array a message of its own, routed from the top.

    An element keeps the array's device, path and time. It goes to every pipeline whose filter
    matches it, this one included, and the array goes no further. A payload that is not an array
    goes on to the next step. See [messages](messages.md#batch).
    """

    batching = Batching()

    def __init__(self, config: dict[str, Any], site: Site) -> None: ...

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        """Send nothing: outside a server, no other pipeline could take the elements."""
        return ()

    def close(self) -> None: ...


ENTRIES = [declare("batch", "destination", BatchDestination, parameters=(), messages=True)]
