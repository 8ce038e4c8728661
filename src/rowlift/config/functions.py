"""The three ways to give a function. Whether it exists and fits its role is not checked here."""

from __future__ import annotations

import os
from typing import Any

from rowlift.catalog.document import Node
from rowlift.config.calls import CALL_KEYS, read_calls
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Code, Entry, Function, Key, Named
from rowlift.model.paths import EACH, split_path

_WAYS = ("type", "code", "function")
_KEYS = (*_WAYS, "version", "parameters", "parallel", "conceals", *CALL_KEYS)
STATE_KEYS = ("key", "ttl")
"""The keys that a step's own function may have, and a condition or a schema's rule may not."""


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
        key=read_key(entries, built_in=isinstance(origin, Entry)),
        calls=read_calls(entries),
        folder=folder,
        place=given.heading if code else entry_place(given, entries.get("parameters")),
    )


def read_model(node: Node, folder: str) -> Function:
    entries = node.mapping(("model", "parallel"))
    parallel = entries["parallel"].flag() if "parallel" in entries else None
    origin = _named(given := entries["model"], folder, "Order", "shop")
    return Function(origin, parallel=parallel, folder=folder, place=given.place, model="whole")


def read_key(entries: dict[str, Node], *, built_in: bool) -> Key | None:
    node, ttl = map(entries.get, STATE_KEYS)
    if node is None:
        if ttl:
            raise PipelineError('"ttl" forgets idle keys', 'add "key: FIELD"', ttl.heading)
        return None
    if built_in:
        cause = '"key" gives a state to a function of your own, and this is a catalogue entry'
        raise PipelineError(cause, 'remove it, or move it under "parameters"', node.heading)
    items = node.sequence() if node.is_list else [node]
    if not items or any(it.is_blank for it in items):
        raise node.expected("a field's name, or a list of names")
    for item in items:
        if EACH in split_path(item.text()):
            fix = "explode the list in an earlier step"
            raise item.error("a key is one value for each record, so it cannot enter a list", fix)
    return Key(tuple(it.text() for it in items), ttl.duration() if ttl else 0, node.place)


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


def _named(node: Node, folder: str, example: str = "mask_email", file: str = "privacy") -> Named:
    module, _, name = node.text().partition(":")
    parts = [*module.split("."), *name.split(".")]
    if not all(part.isidentifier() for part in parts) or module.endswith(".py"):
        raise node.expected(
            '"module:name"', f'for {example} in {file}.py, write "{file}:{example}"'
        )
    return Named(module, name, (os.path.abspath(folder),))


def folder_of(file: str) -> str:
    """Where the relative paths in a file start."""
    return os.path.dirname(file) or "."
