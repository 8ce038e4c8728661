"""Dates, datetimes, and the durations between them."""

from rowlift.engine.lift.primitives.dates import (
    arithmetic,
    durations,
    epochs,
    fields,
    named_zones,
    reading,
    writing,
    zones,
)

__all__ = [
    "arithmetic",
    "durations",
    "epochs",
    "fields",
    "named_zones",
    "reading",
    "writing",
    "zones",
]
