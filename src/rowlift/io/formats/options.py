"""The options that formats share, as catalogue parameters, and the rules beyond their types.

A rule has two wordings. One points at a value in a YAML file. The other names the parameter, for
a value that comes from a secret, a flag or another entry.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

from msgspec.structs import fields

from rowlift.catalog.document import Node, quoted
from rowlift.catalog.document.structs import read_as
from rowlift.catalog.parameters import ABSENT, BadParameter, Parameter
from rowlift.catalog.values import Size, ValueType, Word, value_type
from rowlift.model.specs import FileOptions, ReadOptions, WriteOptions

Side = type[ReadOptions] | type[WriteOptions]
Rule = Callable[[str, Any, Node | None], None]
"""Checks an option, given its name, its value and its node if any. Raises for a bad value."""


def is_encoding(name: str) -> bool:
    try:
        # Unlike `codecs.lookup`, encoding refuses codecs that are not for text, such as base64.
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def _encoding(option: str, name: str, node: Node | None) -> None:
    if is_encoding(name):
        return
    if node:
        fix = 'use a name such as utf-8, utf-16, latin-1 or cp1252 (which Windows calls "ANSI")'
        raise node.error(f"unknown encoding {quoted(name)}", fix)
    fix = "use a name such as utf-8, cp1252, latin-1 or utf-16"
    raise BadParameter(option, f'knows no encoding "{name}"', fix)


def _delimiter(option: str, text: str, node: Node | None) -> None:
    if len(text) == 1 and text not in '"\r\n':
        return
    if not node:
        raise BadParameter(option, "needs a delimiter of one character, and not a quote")
    if len(text) != 1:
        raise node.expected("one character", 'put it in quotes, as in "|" or ";", or write tab')
    raise node.error("a quote or a line end cannot be the delimiter", "use another character")


def _skip(option: str, lines: int, node: Node | None) -> None:
    if lines < 0:
        raise BadParameter(option, "cannot skip fewer than 0 lines")


def _widths(option: str, widths: dict[str, int], node: Node | None) -> None:
    for name, width in widths.items():
        if width < 1 and node:
            raise node.require(name).expected("at least 1", "give the column's width in characters")
        if width < 1:
            raise BadParameter(option, "needs every width to be 1 or more")


def _pattern(option: str, pattern: str, node: Node | None) -> None:
    from rowlift.model.spelling.patterns import formatter

    try:
        if pattern or node:
            formatter(pattern)
    except ValueError as error:
        if not node:
            raise BadParameter(option, f'cannot use this "{option}": {error}') from None
        fix = "write it like dd/MM/yyyy or yyyy-MM-dd HH:mm:ss"
        raise node.error(f"{node.label} is not a valid pattern: {error}", fix) from None


def _delimiter_text(node: Node) -> str:
    return "\t" if node.text().lower() == "tab" or node.text() == "\\t" else node.text()


_RULES: dict[str, Rule] = {
    "encoding": _encoding,
    "delimiter": _delimiter,
    "skip": _skip,
    "footer": _skip,
    "widths": _widths,
    "date_pattern": _pattern,
    "datetime_pattern": _pattern,
}
_READERS: dict[str, Callable[[Node], Any]] = {
    "delimiter": _delimiter_text,
    "widths": partial(read_as, hint=dict[str, int]),
    "date_pattern": Node.text,
    "datetime_pattern": Node.text,
}
"""Readers for the options that have their own YAML spelling, or in which `null` is not special."""


def _parameter(name: str, annotation: Any, description: str) -> Parameter:
    plain, rule = value_type(annotation), _RULES.get(name)
    reader = _READERS.get(name) or partial(read_as, hint=annotation)

    def checked(value: Any, node: Node | None = None) -> Any:
        if rule and value is not None:
            rule(name, value, node)
        return value

    kind = ValueType(
        plain.label, lambda it: checked(plain.read(it)), lambda it: checked(reader(it), it)
    )
    return Parameter(name, kind, description, ABSENT, annotation)


def _parameters(side: type[FileOptions]) -> dict[str, Parameter]:
    declared = (it for it in fields(side) if it.name != "own")
    return {it.name: _parameter(it.name, *get_args(it.type)) for it in declared}


SHARED = {side: _parameters(side) for side in (ReadOptions, WriteOptions)}
FOLDER = {
    name: Parameter(name, value_type(kind), f"For a folder of parts: {about}", ABSENT, kind)
    for name, kind, about in [
        ("partition_by", tuple[Word, ...], "the fields that name its `key=value` subfolders."),
        (
            "mode",
            Literal["replace", "append", "replace_partitions"],
            "`replace` by default, and `append` in a replay or an incremental or endless run.",
        ),
        ("file_bytes", Size, "the most bytes in a part, 128 MiB by default."),
        ("file_seconds", float, "how long a part of an endless input stays open, 60 by default."),
    ]
}
"""The options of an output whose path ends in a slash."""
