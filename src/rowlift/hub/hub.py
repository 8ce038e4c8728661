"""The heart of the server."""

from __future__ import annotations

from collections.abc import Sequence

from rowlift.hub.settings import Settings
from rowlift.hub.status import Status
from rowlift.model.messages import Message
from rowlift.model.specs import PipelineSpec
from rowlift.store.rejects import RejectPage


class Hub:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def start(self) -> None:
        """Blocks. Takes the folder's lock, opens `database` and loads `catalog`."""
        raise NotImplementedError

    def stop(self) -> None:
        """Blocks."""
        raise NotImplementedError

    async def accept(self, message: Message, idempotency_key: str | None = None) -> str:
        """The event's id, once the message is synced.

        The caller gives the payload, content type, device and path. The hub stamps the time, the
        id and the project. Raises Backlogged, Conflict or StoreError.
        """
        raise NotImplementedError

    def status(self) -> Status:
        raise NotImplementedError

    def rejects(
        self, cursor: int | None, limit: int, pipeline: str | None = None, device: str | None = None
    ) -> RejectPage:
        """Oldest first. Blocks."""
        raise NotImplementedError

    def replay(self, ids: Sequence[int] | None = None, pipeline: str | None = None) -> int:
        """Queue those rejects again, and say how many. Blocks."""
        raise NotImplementedError

    def specs(self) -> dict[str, PipelineSpec]:
        raise NotImplementedError
