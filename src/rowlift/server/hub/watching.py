"""Which files of a project count, and how a change to one shows."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import cache_from_source

from rowlift.catalog.document import YAML_SUFFIXES
from rowlift.catalog.walking import walk
from rowlift.config.cases import SUFFIXES as CASE_SUFFIXES
from rowlift.io.files.stamps import stamp_if_present

Stamp = tuple[int, ...] | None
"""None for a file that is not there."""

# Skip editors' drafts and locks, and the `..data` folders behind a ConfigMap's links.
_HIDDEN = (".", "#", "~", "__pycache__")


def stamps(paths: Iterable[str]) -> dict[str, Stamp]:
    return {path: stamp_if_present(path) for path in paths}


def pipeline_files(folder: str) -> list[str]:
    """The pipeline files' names, sorted. Raises OSError if the folder cannot be listed."""
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    return [
        name
        for name in names
        if name.endswith(YAML_SUFFIXES)
        and not name.endswith(CASE_SUFFIXES)
        and not name.startswith(_HIDDEN)
        and os.path.isfile(os.path.join(folder, name))
    ]


def source_files(roots: Iterable[str]) -> Iterator[str]:
    """The YAML and Python files. Others are ignored, since a destination may be writing one."""
    visited: set[str] = set()
    for root in roots:
        for folder, names in walk(root, visited, _HIDDEN):
            for name in names:
                if name.endswith((*YAML_SUFFIXES, ".py")) and not name.startswith(_HIDDEN):
                    yield os.path.join(folder, name)


def drop_bytecode(paths: Iterable[str]) -> None:
    """Delete the files' bytecode. Python compares whole seconds, and so misses a quick edit."""
    for path in paths:
        if path.endswith(".py"):
            with suppress(OSError):
                os.unlink(cache_from_source(path))
