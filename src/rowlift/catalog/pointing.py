"""From the place of an entry's name to the place of what is written beside it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rowlift.model.errors import PipelineError, Place

if TYPE_CHECKING:
    from rowlift.catalog.document import Node


def parameter_place(entry: Place | None, name: str | None) -> Place | None:
    return _beside(entry, ("parameters", name), ("config", name), (name,)) if name else entry


def version_place(entry: Place | None) -> Place | None:
    return _beside(entry, ("version",))


def _beside(entry: Place | None, *paths: tuple[str, ...]) -> Place | None:
    """The place of a key beside an entry. It reads the file again, which only errors pay for."""
    if entry is None or not entry.column or not os.path.isfile(entry.file):
        return entry
    from rowlift.catalog.document import read

    try:
        owner = _owner(read(entry.file), entry)
    except PipelineError:
        return entry
    for path in paths:
        node = owner
        for key in path:
            node = node and node.get(key)
        if node:
            return node.heading
    return entry


def _owner(node: Node, entry: Place) -> Node | None:
    if isinstance(node.content, str):
        return None
    children = list(node.content.values()) if isinstance(node.content, dict) else node.content
    if any(child.place == entry and isinstance(child.content, str) for child in children):
        return node
    # A file has no entry's name, so the key under which it is written stands for it.
    if node.heading == entry and node.key in ("input", "output", "destination", "with"):
        return node
    return next(filter(None, (_owner(child, entry) for child in children)), None)
