"""Reading a mapping by the annotations of a Struct, so that its keys are listed only there."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import Struct

from rowlift.catalog.document.node import Node

_SCALARS: dict[Any, Callable[[Node], Any]] = {
    str: Node.text,
    bool: Node.flag,
    int: Node.count,
    Any: Node.value,
}
_hints = cache(get_type_hints)


def keys_of(struct: type[Struct], *without: str) -> tuple[str, ...]:
    """The attributes that a file may set."""
    return tuple(key for key in struct.__struct_fields__ if key not in ("place", *without))


def settings(
    entries: Mapping[str, Node],
    struct: type[Struct],
    readers: Mapping[str, Callable[[Node], Any]] | None = None,
) -> dict[str, Any]:
    """The entries that are attributes of `struct`, each read by its reader or its annotation."""
    readers = readers or {}
    return {
        key: readers[key](node) if key in readers else read_as(node, _hints(struct)[key])
        for key, node in entries.items()
        if key in struct.__struct_fields__
    }


def read_as(node: Node, hint: Any) -> Any:
    """The node's value in the type that `hint` names."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        if NoneType in arguments and node.is_null and not node.is_blank:
            return None
        # For a union such as `str | int`, the way the value is written decides.
        written = type(node.value()) if isinstance(node.content, str) else None
        return read_as(node, written if written in _SCALARS.keys() & arguments else arguments[0])
    if origin is Literal:
        return node.choice(arguments)
    if origin is tuple:
        return tuple(read_as(item, arguments[0]) for item in node.sequence())
    if origin is dict:
        return {key: read_as(item, arguments[1]) for key, item in node.mapping().items()}
    return _SCALARS[hint](node)
