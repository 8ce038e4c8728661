"""Parser events to nodes, with aliases and merges resolved.

An alias shares its anchor's node, but counts in full towards the limits of size and nesting.
So whoever walks the result does bounded work, and a file that multiplies itself is refused
without being expanded.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace
from ruamel.yaml import events

from rowlift.catalog.document import syntax
from rowlift.catalog.document.limits import DEEPEST, too_deep, too_large
from rowlift.catalog.document.node import Node, quoted
from rowlift.model.errors import PipelineError, Place

_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGS = ("str", "int", "float", "bool", "null", "map", "seq")


class _Anchored(Struct, frozen=True):
    node: Node
    size: int
    height: int


class Composer:
    def __init__(self, source: syntax.Text, max_bytes: int) -> None:
        self._source, self._max_bytes = source, max_bytes
        self._events = syntax.events(source)
        self._anchors: dict[str, _Anchored | None] = {}
        self._size = 0
        self._deepest = 0
        """The greatest depth reached inside the node that is being read."""

    def document(self) -> Node:
        found = Node("", Place(self._source.file))
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if not node.is_blank and not found.is_blank:
                    raise PipelineError(
                        "a second document starts here",
                        'remove the "---", or give each document its own file',
                        self._source.span(event.start_mark, event.end_mark),
                    )
                found = found if node.is_blank else node
        return found

    def _node(self, event: Any, depth: int) -> Node:
        place = self._source.span(event.start_mark, event.end_mark)
        if isinstance(event, events.AliasEvent):
            anchored = self._anchored(event.anchor, place)
            self._count(anchored.size, depth + anchored.height, place)
            if self._size > self._max_bytes:
                raise too_large("with its aliases written out, the file", self._max_bytes, place)
            return anchored.node
        _check_tag(event.tag, place)
        if event.anchor:
            self._anchors[event.anchor] = None
        size, deepest, self._deepest = self._size, self._deepest, depth
        if isinstance(event, events.ScalarEvent):
            self._count(len(event.value) + 1, depth, place)
            node = _scalar(event, place)
        else:
            self._count(1, depth + 1, place)
            children = []
            while not isinstance(child := next(self._events), events.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
            if isinstance(event, events.SequenceStartEvent):
                node = Node(children, place)
            else:
                # A mapping without braces has no mark of its own, so its first key stands for it.
                braces = event.flow_style or not children
                node = Node(_entries(children), place if braces else children[0].place)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(node, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return node

    def _anchored(self, name: str, place: Place) -> _Anchored:
        if anchored := self._anchors.get(name):
            return anchored
        if name in self._anchors:
            raise PipelineError(f"*{name} stands inside its own anchor", "write it out", place)
        raise PipelineError(
            f"there is no anchor {_if_shown(name, '&' + name, place)}above this alias",
            "define it first, or put the value in quotes if it is text, such as a glob",
            place,
        )

    def _count(self, size: int, depth: int, place: Place) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > DEEPEST:
            raise too_deep(place)


def _check_tag(tag: str | None, place: Place) -> None:
    if tag is not None and not (tag.startswith(_STANDARD_TAG) and tag.split(":")[-1] in _TAGS):
        written = tag.replace(_STANDARD_TAG, "!!")
        raise PipelineError(
            f"the tag {_if_shown(written, written, place)}is not supported",
            'remove it, or put the value in quotes if it is text that starts with "!"',
            place,
        )


def _if_shown(written: str, name: str, place: Place) -> str:
    """The name, unless the excerpt masks it, as for a password that starts with * or !."""
    return f"{quoted(name)} " if written in place.text else ""


def _scalar(event: Any, place: Place) -> Node:
    text: str = event.value
    style: Literal["plain", "quoted", "block"] = "quoted"
    if event.style in ("|", ">"):
        style = "block"
    elif not event.style:
        syntax.check_plain(text, place)
    elif not text.isascii():
        try:
            # JSON writes one character past U+FFFF as two escapes.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            cause = "an escape here is half of a character"
            raise PipelineError(cause, "write the character itself", place) from None
    if event.tag != f"{_STANDARD_TAG}str" and (event.tag or not event.style):
        style = "plain"
    return Node(text, place, style)


def _entries(children: list[Node]) -> dict[str, Node]:
    """Build a mapping. Written keys win over merged ones, and earlier merges over later ones."""
    entries: dict[str, Node] = {}
    written: dict[str, Place] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        name = key.content
        if not isinstance(name, str) or key.is_blank:
            raise PipelineError("a key must be text", "put it in quotes if it is text", key.place)
        if name in written:
            raise PipelineError(
                f"the key {quoted(name)} is repeated (first on line {written[name].line})",
                'remove one, or start a new item of a list with "- "',
                key.place,
            )
        written[name] = key.place
        value = replace(value, key=name, key_place=key.place)
        if name == "<<" and key.style == "plain":
            for merged in value.sequence() if value.is_list else [value]:
                if not merged.is_mapping:
                    raise PipelineError("only mappings can be merged", "write <<: *name", key.place)
                for merged_key, node in merged.mapping().items():
                    entries.setdefault(merged_key, node)
        else:
            entries[name] = value
    return entries
