"""Where each value of a YAML text starts and ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from ruamel.yaml import events

from rowlift.catalog.document import syntax

_GAP = re.compile(r"(?:\s|#.*|[&!]\S*)*+")
"""What may stand before a colon or a dash: blanks, comments, anchors and tags."""


class Span(Struct):
    kind: Literal["scalar", "block text", "alias", "mapping", "list"]
    start: int
    end: int
    flow: bool = False
    """Whether the value is in brackets."""
    entries: list[Entry] = []

    def find(self, key: str | int) -> int | None:
        return next((at for at, entry in enumerate(self.entries) if entry.key == key), None)


class Entry(Struct):
    key: str | int
    start: int
    """The offset of the entry's key or dash."""
    key_end: int
    opening: int
    """The offset just after the entry's colon or dash."""
    value: Span


def spans_of(text: str) -> Span | None:
    """The spans of valid YAML whose lines end in line feeds. None if the document is empty."""
    stream = syntax.events(syntax.Text(text, ""))
    for event in stream:
        if isinstance(event, events.DocumentStartEvent):
            root = _span(text, next(stream), stream, 0)
            if root.end > root.start:
                return root
    return None


def _span(text: str, event: Any, stream: Iterator[Any], opening: int) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, events.AliasEvent):
        return Span("alias", start, end)
    if isinstance(event, events.ScalarEvent):
        if event.style in ("|", ">"):
            return Span("block text", start, line_end(text, start + len(text[start:end].rstrip())))
        return Span("scalar", start, end) if end > start else Span("scalar", opening, opening)
    listed = isinstance(event, events.SequenceStartEvent)
    span = Span("list" if listed else "mapping", start, start, bool(event.flow_style))
    while not isinstance(child := next(stream), events.CollectionEndEvent):
        key: str | int = len(span.entries)
        if not listed:
            # JSON writes one character past U+FFFF as two escapes.
            key = getattr(child, "value", "").encode("utf-16", "surrogatepass").decode("utf-16")
            at, key_end = child.start_mark.index, child.end_mark.index
            colon = _skip(text, key_end)
            opening = colon + 1 if text.startswith(":", colon) else key_end
            child = next(stream)
        elif span.flow:
            at = key_end = opening = child.start_mark.index
        else:
            at = _skip(text, span.end)
            key_end = opening = at + 1
        span.entries.append(Entry(key, at, key_end, opening, _span(text, child, stream, opening)))
        span.end = span.entries[-1].value.end
    if span.flow:
        span.end = child.end_mark.index
    return span


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    assert gap
    return gap.end()


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_end(text: str, at: int) -> int:
    found = text.find("\n", at)
    return len(text) if found < 0 else found


def column(text: str, at: int) -> int:
    return at - line_start(text, at)
