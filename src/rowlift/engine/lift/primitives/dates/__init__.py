"""Dates, datetimes with no zone or a fixed offset, and the durations between them."""

from rowlift.engine.lift.primitives.dates import (
    arithmetic,
    durations,
    epochs,
    fields,
    reading,
    writing,
    zones,
)

__all__ = ["arithmetic", "durations", "epochs", "fields", "reading", "writing", "zones"]
