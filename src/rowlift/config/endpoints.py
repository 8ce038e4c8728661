"""Inputs, outputs and destinations."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from rowlift.catalog.declaration import GENERATOR, INCREMENTAL
from rowlift.catalog.document import Node, quoted
from rowlift.config.functions import entry_place, read_parameters, read_version
from rowlift.config.transformations import read_transformation
from rowlift.io.formats.options import Side
from rowlift.io.formats.registry import file_options
from rowlift.model import secrets
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Endpoint, ReadOptions, WriteOptions

ENTRY_KEYS = ("type", "version", "parameters")


def read_endpoint(node: Node, options: Side, folder: str) -> Endpoint:
    """A path, `{path: ..., <options>}`, `{function: ...}`, or a catalogue entry."""
    if options is WriteOptions and (block := node.get("transformation")):
        rest = {key: entry for key, entry in node.mapping().items() if entry is not block}
        endpoint = read_endpoint(replace(node, content=rest), options, folder)
        if endpoint.type != "file":
            raise block.error('only a file can have a "transformation"', "remove it")
        return replace(endpoint, transformation=read_transformation(block, folder))
    _check_secrets(node)
    if not node.is_mapping:
        keys = tuple(f"{key}:" for key in ("path", "type", *file_options(options)))
        if isinstance(node.content, str) and node.content.startswith(keys):
            cause = f"{quoted(node.content)} would be read as a path"
            raise node.error(cause, "put a space after the colon")
        return Endpoint("file", None, {"path": _path(node, options)}, folder, node.heading)
    if options is ReadOptions and node.get("function"):
        return _generator(node, folder)
    if not node.get("type"):
        return Endpoint("file", None, _file_parameters(node, options), folder, node.heading)
    entries = node.mapping()
    kind = entries["type"]
    for key, entry in entries.items():
        if key in ("path", *file_options(options)):
            raise kind.error(
                f'"type" cannot stand beside {quoted(key)}',
                f'move {entry.label} under "parameters". The kind of a file is its "format"',
            )
    given = node.mapping(ENTRY_KEYS).get("parameters")
    if kind.text() == "file" and given and not given.is_null:
        parameters = _file_parameters(given, options)
    else:
        parameters = read_parameters(given) or {}
    return Endpoint(kind.text(), read_version(node), parameters, folder, entry_place(kind, given))


def _generator(node: Node, folder: str) -> Endpoint:
    entries = node.mapping(("function", "parameters", INCREMENTAL.name))
    given, parameters = entries["function"], read_parameters(entries.get("parameters")) or {}
    if ":" not in given.text():
        raise given.expected('"module:name"', 'for orders in shop.py, write "shop:orders"')
    for name in parameters.keys() & {"function", INCREMENTAL.name}:
        fix = 'rename it, or move it beside "parameters"'
        raise entries["parameters"].require(name).error(f'"{name}" is a key of the input', fix)
    own: dict[str, Any] = {"function": given.text()}
    if incremental := entries.get(INCREMENTAL.name):
        own[INCREMENTAL.name] = incremental.flag()
    return Endpoint(GENERATOR, None, own | parameters, folder, given.place)


def _check_secrets(node: Node) -> None:
    if not isinstance(node.content, str):
        for child in node.sequence() if node.is_list else node.mapping().values():
            _check_secrets(child)
    elif wrong := secrets.misspelt(node.content):
        # Text that the excerpt masks may be a password with a dollar sign, so it is not repeated.
        right = wrong[0][1] if node.content in node.place.text else "${NAME}"
        raise node.error(
            "within other text, a secret's name needs braces",
            f"write '{right}', or $$ for a plain dollar sign",
        )


def _file_parameters(node: Node, options: Side) -> dict[str, Any]:
    side, other = ("input", WriteOptions) if options is ReadOptions else ("output", ReadOptions)
    known = file_options(options)
    for key, entry in node.mapping().items():
        if key not in known and key in file_options(other):
            fix = "remove it"
            if key in ("decimal", "date_pattern", "datetime_pattern"):
                fix = 'to read a spelling, set "decimal" or "pattern" on the field in a schema'
            raise PipelineError(f"{entry.label} is not an option of an {side}", fix, entry.heading)
    last = ("transformation",) if options is WriteOptions and node.key != "parameters" else ()
    entries = node.mapping(("path", *known, *last))
    path = {"path": _path(entries["path"], options)} if "path" in entries else {}
    return path | {
        key: (known[key].type.from_node or Node.value)(entry)
        for key, entry in entries.items()
        if key in known
    }


def _path(node: Node, options: Side) -> str | list[str]:
    if node.is_list and options is ReadOptions:
        if not node.content:
            raise node.error(f"{node.label} lists no files", "name at least one")
        return [_one_path(item) for item in node.sequence()]
    return _one_path(node)


def _one_path(node: Node) -> str:
    if not isinstance(node.content, str) or node.is_null or not node.content:
        raise node.expected("a path", 'name a file, or write "-" in quotes for a standard stream')
    if any(character < " " for character in node.content):
        raise node.error(
            f"the path {quoted(node.content)} has a control character in it",
            "use single quotes, which keep backslashes",
        )
    return node.content
