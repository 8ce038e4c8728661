"""Measures each pipeline's saved state. That reads all of it, so a large one is measured seldom."""

from __future__ import annotations

import time
from collections.abc import Iterable

from rowlift.io.store import step_state
from rowlift.io.store.database import Database
from rowlift.server.hub.pipeline import ServedPipeline

_REST = 100
"""How many times as long as a measurement took must pass before the next."""


def measure_states(pipelines: Iterable[ServedPipeline], database: Database) -> None:
    for pipeline in pipelines:
        began, version = time.monotonic(), pipeline.version
        if version and began >= pipeline.state_due:
            size = 0
            for owner in version.state_owners:
                with database.read() as connection:
                    size += step_state.size(connection, owner)
            pipeline.state_bytes = size if version.state_owners else None
            pipeline.state_due = began + _REST * (time.monotonic() - began)
