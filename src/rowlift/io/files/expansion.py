"""The limit on how much larger packed bytes may become."""

from __future__ import annotations

from rowlift.model.errors import Place, RunError
from rowlift.model.specs import MIB, Limits


def check_expansion(unpacked: int, packed: int, limits: Limits, source: str) -> None:
    """Raise for a decompression bomb. What is no larger than one record may be is never one."""
    if unpacked > max(limits.record_bytes, limits.expansion * packed):
        raise RunError(
            f"it unpacks to {unpacked // MIB:,} MiB or more, over {limits.expansion:,} times its "
            "packed size, as in a zip bomb",
            "if you trust the file, raise limits.expansion",
            Place(source),
        )
