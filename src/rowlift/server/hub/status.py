"""What a hub says of itself. Counters start at 0 with the process; backlogs are those on disk."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from rowlift.runtime.resuming.checkpoints import PastRun

DestinationState = Literal["flowing", "retrying", "paused"]


class PipelineStatus(Struct, frozen=True, kw_only=True):
    name: str
    file: str
    input: str | None = None
    """The type of the pipeline's source. None if it takes what devices send."""
    running: bool = True
    """False if no version of the pipeline has loaded, or if it only runs on files."""
    error: str | None = None
    """Why the pipeline's present file does not load, or why its input or its worker fails."""
    note: str | None = None
    """Why the pipeline takes no messages although it loads."""
    warnings: list[str] = []
    """The fields that its steps name, and that no message has had since this version loaded."""
    backlog: int = 0
    backlog_bytes: int = 0
    processed: int = 0
    filtered: int = 0
    rejected: int = 0
    state_bytes: int | None = None
    """The size of what its steps have saved, as last measured. None if they save nothing."""
    open_windows: int | None = None
    """None if it has no window."""
    every: float | None = None
    """The seconds between its runs, if it has a schedule."""
    next_run: float | None = None
    """When its next run starts, in seconds since 1970. None while one is going on."""
    runs: list[PastRun] = []
    """Its latest runs, newest first."""


class DestinationStatus(Struct, frozen=True, kw_only=True):
    id: str = ""
    """The destination's id. Empty for an embedded store, which has no backlog."""
    pipeline: str
    name: str
    """The step that sends to it, or `output`."""
    type: str
    current: bool = True
    """False if the destination only drains what an earlier version of the pipeline left for it."""
    state: DestinationState = "flowing"
    error: str | None = None
    """The last failure, until a delivery succeeds."""
    backlog: int = 0
    backlog_bytes: int = 0
    delivered: int = 0
    retried: int = 0
    rejected: int = 0


class Status(Struct, frozen=True, kw_only=True):
    healthy: bool
    """False while a file or an input fails, a destination is paused or the store is unwritable."""
    accepted: int = 0
    unmatched: int = 0
    """Messages that became rejects because no pipeline takes them."""
    store_error: str | None = None
    pipelines: list[PipelineStatus] = []
    destinations: list[DestinationStatus] = []
