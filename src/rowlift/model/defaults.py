"""Time limits that hold unless a command or a caller gives others. Cheap to import."""

CALL_SECONDS = 60
"""For one call to a function."""
PREVIEW_CALL_SECONDS = 10
"""Likewise, where someone is waiting to see a few records."""
RETRY_SECONDS = 60
"""How long a destination may take nothing before a run fails."""
