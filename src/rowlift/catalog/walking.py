"""Walking the folders that hold a user's code."""

from __future__ import annotations

import os
from collections.abc import Iterator

HIDDEN = (".", "__pycache__")
"""Prefixes of the folders to skip. They cover the `..data` folders behind a ConfigMap's links."""


def walk(
    root: str, visited: set[str], hidden: tuple[str, ...] = HIDDEN
) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder once with its file names. Follows links, and skips virtual environments."""
    for folder, below, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in names:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(name for name in below if not name.startswith(hidden))
        yield folder, names
