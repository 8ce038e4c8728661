"""A builder writes the document that a task file would hold, so that one reader judges both."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rowlift.api.arguments import caller, node_of
from rowlift.catalog.document import Node
from rowlift.model.errors import PipelineError

Part = TypeVar("Part")


class Builder(Struct, frozen=True):
    _node: Node

    def __repr__(self) -> str:
        name = self._node.get("name")
        return f"<{type(self).__name__}{f' {name.text()}' if name else ''}>"

    def _set(self, *path: str, **keys: Any) -> Self:
        """Copy the builder with these keys, less those that are None, set in the map at `path`."""
        return replace(self, _node=_merged(self._node, path, written(**keys).mapping()))

    def _add_fields(self, kind: type[Builder], fields: tuple[Builder, ...]) -> Self:
        known = self._node.get("fields")
        nodes = [*(known.sequence() if known else ()), *(checked(it, kind)._node for it in fields)]
        return self._put("fields", Node(nodes, caller(), key="fields"))

    def _put(self, key: str, node: Node) -> Self:
        return replace(self, _node=_merged(self._node, (), {key: node}))


def written(**keys: Any) -> Node:
    given = {key: _plain(value) for key, value in keys.items() if value is not None}
    return node_of(given, caller())


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(it) for key, it in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(it) for it in value]
    # The order of a set changes from run to run, and with it what a seed would give.
    if isinstance(value, set | frozenset):
        return _plain(sorted(value, key=str))
    return str(value).lower() if isinstance(value, bool) else value


def _merged(node: Node, path: tuple[str, ...], entries: dict[str, Node]) -> Node:
    if path:
        inner = node.get(path[0]) or node_of({}, caller(), path[0])
        entries = {path[0]: _merged(inner, path[1:], entries)}
    return replace(node, content=node.mapping() | entries)


def camel_case(options: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("_(.)", lambda it: it[1].upper(), key): it for key, it in options.items()}


def checked(given: object, kind: type[Part]) -> Part:
    if not isinstance(given, kind):
        cause = f"a {kind.__name__} is needed, not {type(given).__name__}"
        raise PipelineError(
            cause, "give each as an argument of its own, or unpack a list", caller()
        )
    return given
