"""Times and durations as people write them in queries, and times as answers show them."""

from __future__ import annotations

import time
from datetime import UTC

from rowlift.io.formats.moments import from_nanos, to_nanos
from rowlift.io.store.content import EARLIEST, LATEST
from rowlift.io.store.scans import QueryError, TimeSpan
from rowlift.model.durations import EXAMPLES, nanoseconds_in
from rowlift.model.spelling.faults import Ambiguous, Unfit
from rowlift.model.spelling.moments import to_datetime


def time_text(nanos: int) -> str:
    return str(from_nanos("datetime", nanos, UTC).isoformat())


def moment(name: str, text: object) -> int:
    """Parse a time as nanoseconds, which may lie outside the range that the store holds."""
    try:
        if isinstance(text, str) and (found := to_datetime(text, None, False, "UTC")):
            return to_nanos(found)
    except (Unfit, Ambiguous):
        pass
    raise QueryError(
        f"{name} is not a time in ISO 8601",
        "write it as 2024-03-01T08:00:00Z. In a URL, the + of an offset is written %2B",
    )


def duration(name: str, text: str) -> int:
    if nanos := nanoseconds_in(text):
        return nanos
    raise QueryError(
        f"{name} is not a duration above zero and under 292 years",
        f"write it as {EXAMPLES}",
    )


def span(since: str | None, until: str | None, window: str | None) -> TimeSpan:
    """The span that a query asks for, without `until` itself. A window ends there, or now."""
    if since is not None and window is not None:
        raise QueryError("since and window both say where to start", "give only one of them")
    end = None if until is None else moment("until", until)
    first = EARLIEST if since is None else moment("since", since)
    if window is not None:
        first = (time.time_ns() if end is None else end) - duration("window", window)
    return TimeSpan().within(first, LATEST if end is None else end - 1)
