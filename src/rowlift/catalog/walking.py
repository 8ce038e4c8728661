"""Walking the folders that hold a user's code."""

from __future__ import annotations

import os
from collections.abc import Iterator

HIDDEN = (".", "__pycache__")
"""Among them are the `..data` folders behind a ConfigMap's links."""


def walk(
    root: str, visited: set[str], hidden: tuple[str, ...] = HIDDEN
) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files' names, once and through links, but no virtual environment."""
    for folder, below, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in names:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(name for name in below if not name.startswith(hidden))
        yield folder, names
