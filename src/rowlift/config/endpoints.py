"""Inputs, outputs and destinations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rowlift.catalog.document import Node, keys_of, quoted, settings
from rowlift.config.functions import entry_place, read_parameters, read_version
from rowlift.config.transformations import read_transformation
from rowlift.model import secrets
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Endpoint, ReadOptions, WriteOptions

ENTRY_KEYS = ("type", "version", "parameters")

_Options = type[ReadOptions] | type[WriteOptions]


def read_endpoint(node: Node, options: _Options, folder: str) -> Endpoint:
    """A path, `{path: ..., <options>}`, or a catalogue entry."""
    if options is WriteOptions and (block := node.get("transformation")):
        rest = {key: entry for key, entry in node.mapping().items() if entry is not block}
        endpoint = read_endpoint(replace(node, content=rest), options, folder)
        if endpoint.type != "file":
            raise block.error('only a file can have a "transformation"', "remove it")
        return replace(endpoint, transformation=read_transformation(block, folder))
    _check_secrets(node)
    if not node.is_mapping:
        keys = tuple(f"{key}:" for key in ("path", "type", *keys_of(options)))
        if isinstance(node.content, str) and node.content.startswith(keys):
            cause = f"{quoted(node.content)} would be read as a path"
            raise node.error(cause, "put a space after the colon")
        return Endpoint("file", None, {"path": _path(node, options)}, folder, node.heading)
    if not node.get("type"):
        return Endpoint("file", None, _file_parameters(node, options), folder, node.heading)
    entries = node.mapping()
    kind = entries["type"]
    for key, entry in entries.items():
        if key in ("path", *keys_of(options)):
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


def _check_secrets(node: Node) -> None:
    if not isinstance(node.content, str):
        for child in node.sequence() if node.is_list else node.mapping().values():
            _check_secrets(child)
    elif wrong := secrets.misspelt(node.content):
        # What the excerpt hides may be a password with a dollar sign in it.
        right = wrong[0][1] if node.content in node.place.text else "${NAME}"
        raise node.error(
            "within other text, a secret's name needs braces",
            f"write '{right}', or $$ for a plain dollar sign",
        )


def _file_parameters(node: Node, options: _Options) -> dict[str, Any]:
    side, other = ("input", WriteOptions) if options is ReadOptions else ("output", ReadOptions)
    for key, entry in node.mapping().items():
        if key in keys_of(other) and key not in keys_of(options):
            fix = "remove it"
            if key in ("decimal", "date_pattern", "datetime_pattern"):
                fix = 'to read a spelling, set "decimal" or "pattern" on the field in a schema'
            raise PipelineError(f"{entry.label} is not an option of an {side}", fix, entry.heading)
    last = ("transformation",) if options is WriteOptions and node.key != "parameters" else ()
    entries = node.mapping(("path", *keys_of(options), *last))
    readers: dict[str, Callable[[Node], Any]] = {
        "format": lambda node: _format(node, options),
        "encoding": _encoding,
        "delimiter": _delimiter,
        "date_pattern": _date_pattern,
        "datetime_pattern": _date_pattern,
        "widths": _widths,
    }
    path = {"path": _path(entries["path"], options)} if "path" in entries else {}
    return path | settings(entries, options, readers)


def _path(node: Node, options: _Options) -> str | list[str]:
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


def _format(node: Node, options: _Options) -> str:
    from rowlift.io.formats.registry import FORMATS

    reading = options is ReadOptions
    return node.choice(
        [key for key, it in FORMATS.items() if (it.reader if reading else it.writer)]
    )


def _encoding(node: Node) -> str:
    name = node.text()
    try:
        # Unlike a look-up, this refuses codecs that are not for text, such as base64.
        "a".encode(name)
    except (LookupError, ValueError):
        raise node.error(
            f"unknown encoding {quoted(name)}",
            'use a name such as utf-8, utf-16, latin-1 or cp1252 (which Windows calls "ANSI")',
        ) from None
    return name


def _delimiter(node: Node) -> str:
    text = node.text()
    if text.lower() == "tab" or text == "\\t":
        return "\t"
    if len(text) != 1:
        raise node.expected("one character", 'put it in quotes, as in "|" or ";", or write tab')
    if text in '"\r\n':
        raise node.error("a quote or a line end cannot be the delimiter", "use another character")
    return text


def _date_pattern(node: Node) -> str:
    from rowlift.model.spelling.patterns import formatter

    try:
        formatter(node.text())
    except ValueError as error:
        fix = "write it like dd/MM/yyyy or yyyy-MM-dd HH:mm:ss"
        raise node.error(f"{node.label} is not a valid pattern: {error}", fix) from None
    return node.text()


def _widths(node: Node) -> dict[str, int]:
    for column in node.mapping().values():
        if column.count() == 0:
            raise column.expected("at least 1", "give the column's width in characters")
    return {name: column.count() for name, column in node.mapping().items()}
