"""Time limits that hold unless a command or a caller gives others. Cheap to import."""

CALL_SECONDS = 60
"""The time limit for one call to a function."""
PREVIEW_CALL_SECONDS = 10
"""The time limit for one call in a preview, where someone is waiting for the result."""
RETRY_SECONDS = 60
"""How long a destination may accept nothing before a run fails."""
