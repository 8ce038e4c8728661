"""What the hub keeps under a pipeline's name, whichever version of it is loaded, or none."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from rowlift.io.store.database import Database
from rowlift.io.store.inbox import Address
from rowlift.model.messages import Route
from rowlift.server.hub.idle_clock import IdleClock
from rowlift.server.hub.inbox import Inbox
from rowlift.server.hub.status import DestinationStatus, PipelineStatus
from rowlift.server.hub.version import Version


class ServedPipeline:
    def __init__(self, name: str, queue: str, database: Database, ids: Iterator[int]) -> None:
        self.name = name
        """The name changes if the pipeline is renamed, while the queues stay."""
        self.inboxes = (
            Inbox(Address(queue, False), database, ids, partial(self._wake, False)),
            Inbox(Address(queue, True), database, ids, partial(self._wake, True)),
        )
        """The main queue, and the queue of the devices in quarantine."""
        self.wakers: dict[bool, Callable[[], None]] = {}
        """What wakes the consumer of each queue."""
        self.state_lock = threading.Lock()
        """Held from the start of a batch that reads saved state until the batch commits."""
        self.state_bytes: int | None = None
        self.state_due = 0.0
        """The `time.monotonic` at which the state is next measured."""
        self.open_windows: int | None = None
        self.idle_clock = IdleClock()
        self.version: Version | None = None
        self.route: Route | None = None
        """The pipeline's route, or None if it takes nothing from devices."""
        self.wanted = True
        """Whether a file still defines the pipeline.

        If not, and with no version, nothing runs it.
        """
        self.faults: dict[str, str] = {}
        """Why each stalled consumer is stalled, by the consumer's name."""

        # Only the committer changes the following counters.
        self.quarantined: Counter[str | None] = Counter()
        """The devices in quarantine, each with how many of its messages wait there."""
        self.processed = self.filtered = self.rejected = 0
        self.stored: Counter[str] = Counter()
        self.refused: Counter[str] = Counter()
        """The refused messages by port, for the ports that need no sender."""

    @property
    def count(self) -> int:
        return self.inboxes[False].count + self.inboxes[True].count

    @property
    def bytes(self) -> int:
        return self.inboxes[False].bytes + self.inboxes[True].bytes

    def wake(self) -> None:
        windows = bool(self.version and self.version.has_windows)
        for quarantine in False, True:
            if self.inboxes[quarantine].count or (windows and not quarantine):
                self._wake(quarantine)

    def _wake(self, quarantine: bool) -> None:
        self.wakers[quarantine]()

    def status(self, about: PipelineStatus, input_fault: str | None) -> PipelineStatus:
        """Add the pipeline's counters and faults to the status of its file."""
        return replace(
            about,
            error=about.error or next(iter(list(self.faults.values())), input_fault),
            warnings=version.unseen.warnings if (version := self.version) else [],
            backlog=self.count,
            backlog_bytes=self.bytes,
            processed=self.processed,
            filtered=self.filtered,
            rejected=self.rejected,
            state_bytes=self.state_bytes,
            open_windows=self.open_windows if version and version.has_windows else None,
        )

    def embedded(self) -> list[DestinationStatus]:
        if (version := self.version) is None:
            return []
        return [
            DestinationStatus(
                pipeline=self.name,
                name=(name := version.names[port]),
                type=store.type,
                delivered=self.stored[name],
                rejected=self.refused[name],
            )
            for port, store in version.stores.items()
        ]
