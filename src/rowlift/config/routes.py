"""The top-level `filter`, which says which messages a pipeline takes."""

from __future__ import annotations

import re

from rowlift.catalog.document import Node, quoted
from rowlift.model.errors import PipelineError
from rowlift.model.messages import Route

_MEDIA_TYPE = r"[\w!#$&^.+-]+/[\w!#$&^.+-]+"
_INGEST = "/.s"


def read_route(node: Node | None) -> Route:
    if node is None or node.is_null:
        return Route()
    if not node.is_mapping:
        raise node.expected("a mapping", 'give it a "path", a "content_type" or both')
    for key in "code", "function", "type":
        if function := node.get(key):
            raise PipelineError(
                'the top-level "filter" routes messages by "path" and "content_type" only',
                'to remove records with a function, write "- filter:" under "steps"',
                function.heading,
            )
    given = {
        key: it for key, it in node.mapping(("path", "content_type")).items() if not it.is_null
    }
    return Route(
        _path(given["path"]) if "path" in given else None,
        _content_type(given["content_type"]) if "content_type" in given else None,
    )


def _path(node: Node) -> str:
    path = node.text()
    if "*" in path[:-1]:
        raise node.error(
            f'"*" may stand only at the end of a path, and {quoted(path)} has it earlier',
            f"write {quoted(path[: path.index('*') + 1])}, and test the rest in a filter step",
        )
    if path != "*" and not path.startswith("/"):
        cause = f"a message's path starts with a slash, so {quoted(path)} would match none"
        raise node.error(cause, f'write {quoted("/" + path)}, or "*" for every path')
    if path == _INGEST or path.startswith(f"{_INGEST}/"):
        cause = f'a message\'s path is what follows "{_INGEST}" in the address that it is sent to'
        raise node.error(cause, f"write {quoted(path.removeprefix(_INGEST) or '/')}")
    return path


def _content_type(node: Node) -> str:
    if not re.fullmatch(_MEDIA_TYPE, written := node.text().strip(), re.ASCII):
        raise node.expected(
            "one media type, such as application/cbor",
            "write it with no wildcard and no parameters, or leave it out for every type",
        )
    return written.lower()
