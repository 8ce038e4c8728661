"""What the operator of a server chooses."""

from __future__ import annotations

from msgspec import Struct

from rowlift.model.defaults import CALL_SECONDS
from rowlift.model.specs import MIB

PIPELINES = "pipelines"
"""The folder of a project that holds its pipeline files."""


class Settings(Struct, frozen=True):
    folder: str = "."
    """The project's folder, which holds pipelines/, plugins/ and the store."""
    project_id: str | None = None
    """None means ROWLIFT_PROJECT_ID, or else the folder's name."""
    plugins: tuple[str, ...] = ()
    """Plugin folders that are searched before the project's own plugins/."""
    timeout: float = CALL_SECONDS
    """Seconds for each call to a function."""
    message_bytes: int = 8 * MIB
    backlog: int = 1_000_000
    """The most messages that may wait for one pipeline, or for one destination."""
    backlog_bytes: int = 1024 * MIB
    """The most bytes of payloads that may wait for one pipeline, or for one destination."""
    retention: float | None = None
    """Seconds after which stored messages, logs and rejects are deleted. None keeps them."""
    reload_seconds: float = 1
    """How often the project's files are looked at."""
