"""Versions are compared by number, and a partial one means its latest release."""

import re
from collections.abc import Iterable

Version = tuple[int, ...]


def parse_version(text: str) -> Version | None:
    """Parse `v1`, `v1.0` or `v1.0.0`, with or without the `v`."""
    match = re.fullmatch(r"[vV]?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})", text.strip())
    return tuple(map(int, match[1].split("."))) if match else None


def version_text(version: Version) -> str:
    return "v" + ".".join(map(str, version))


def latest(versions: Iterable[Version], prefix: Version) -> Version | None:
    return max((known for known in versions if known[: len(prefix)] == prefix), default=None)
