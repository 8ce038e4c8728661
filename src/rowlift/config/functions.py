"""The three ways to give a function. Whether it exists and fits its role is not checked here."""

from __future__ import annotations

import os
from typing import Any

from rowlift.catalog.document import Node
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Code, Entry, Function, Named

_WAYS = ("type", "code", "function")
_KEYS = (*_WAYS, "version", "parameters", "parallel", "conceals")


def read_function(node: Node, folder: str, other_keys: tuple[str, ...] = ()) -> Function:
    """Read a function. `other_keys` may stand beside its own, and are left to the caller."""
    fix = 'give it "code: |" with Python under it, "function: module:name" or "type: NAME"'
    if not node.is_mapping:
        raise node.expected("a mapping that gives a function", fix)
    # Read the code first, because lines that are not indented would show up as unknown keys.
    code = read_code(node.require("code")) if node.get("code") else None
    entries = node.mapping((*_KEYS, *other_keys))
    ways = [key for key in entries if key in _WAYS]
    if not ways:
        raise node.error(f"{node.label} has no function", fix)
    if len(ways) > 1:
        cause = f'{node.label} has both "{ways[0]}" and "{ways[1]}"'
        fix = "keep one, and put the other in a later step"
        if "type" in ways:
            fix += '. "type" names a catalogue entry; the type of a result is "returns"'
        raise PipelineError(cause, fix, entries[ways[1]].heading)

    given = entries[ways[0]]
    origin: Code | Named | Entry
    if ways == ["type"]:
        origin = Entry(given.text(), read_version(node))
    elif "version" in entries:
        cause = '"version" is for a catalogue entry, which "type" names'
        raise PipelineError(cause, "remove it", entries["version"].heading)
    else:
        origin = code or _named(given, folder)
    return Function(
        origin,
        parameters=read_parameters(entries.get("parameters")),
        parallel=entries["parallel"].flag() if "parallel" in entries else None,
        conceals="conceals" in entries and entries["conceals"].flag(),
        folder=folder,
        place=given.heading if code else entry_place(given, entries.get("parameters")),
    )


def read_code(node: Node) -> Code:
    fix = 'write "code: |", and the Python indented on the lines under it'
    if not isinstance(node.content, str):
        raise node.expected("text", fix)
    if node.is_null or not node.content.strip():
        raise PipelineError('"code" is empty', fix, node.heading)
    return Code(node.content, node.place.file, max(node.first_line, 1))


def read_version(entry: Node) -> str | None:
    version = entry.get("version")
    return version.text() if version and not version.is_null else None


def read_parameters(node: Node | None) -> dict[str, Any] | None:
    if node is None or node.is_null:
        return None
    return {key: item.value() for key, item in node.mapping().items()}


def entry_place(name: Node, parameters: Node | None) -> Place:
    """Where the catalogue's complaints point: at the name, or at a `--set` of a parameter."""
    given = parameters.mapping().values() if parameters and parameters.is_mapping else ()
    return next((it.place for it in given if it.place.file != name.place.file), name.place)


def _named(node: Node, folder: str) -> Named:
    module, _, name = node.text().partition(":")
    parts = [*module.split("."), *name.split(".")]
    if not all(part.isidentifier() for part in parts) or module.endswith(".py"):
        raise node.expected(
            '"module:name"', 'for mask_email in privacy.py, write "privacy:mask_email"'
        )
    return Named(module, name, (os.path.abspath(folder),))


def folder_of(file: str) -> str:
    """Where the relative paths in a file start."""
    return os.path.dirname(file) or "."
