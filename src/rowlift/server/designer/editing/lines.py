"""A collection whose entries each have lines of their own, so that they can be moved whole."""

from __future__ import annotations

import re

from msgspec import Struct

from rowlift.server.designer.editing.comments import own_end, own_start
from rowlift.server.designer.editing.spans import Span, column, line_end, line_start

_AFTER_FLOW_ENTRY = re.compile(r" *,? *(?:#.*)?")


class EntryLines(Struct):
    above: str
    """The comment lines above the entry that belong to it."""
    body: str
    """From the start of its line to the end of its value. Empty if only comments are left."""
    rest: str = "\n"
    """The rest of the last line, less any comma, and the entry's comments below it."""


class CollectionLines:
    """A collection's lines. `gaps[i]` is the text after `entries[i]` that belongs to no entry."""

    def __init__(self, text: str, parent: Span) -> None:
        first = parent.entries[0].start
        self.margin = " " * column(text, first)
        # The first entry may share its line with a dash, which stays where it is.
        self._lead = text[line_start(text, first) : first]
        text = text[: line_start(text, first)] + self.margin + text[first:]
        starts = [own_start(text, parent, at) for at in range(len(parent.entries))]
        if self._lead != self.margin:
            starts[0] = line_start(text, first)
        self._before = text[: starts[0]]
        self._comma = self._last_comma = "," if parent.flow else ""
        self.entries: list[EntryLines] = []
        self.gaps: list[str] = []
        for entry, start, following in zip(
            parent.entries, starts, [*starts[1:], None], strict=True
        ):
            body, end = line_start(text, entry.start), own_end(text, entry)
            rest = text[entry.value.end : end]
            if parent.flow:
                rest, commas = re.subn(r"^ *,", "", rest)
                self._last_comma = "," * commas
            self.entries.append(EntryLines(text[start:body], text[body : entry.value.end], rest))
            self.gaps.append(text[end:following])

    def insert(self, index: int, written: str) -> None:
        """Insert an entry directly under the one before it."""
        self.entries.insert(index, EntryLines("", self.margin + written))
        self.gaps.insert(max(index - 1, 0), "")

    def text(self) -> str:
        last = next((it for it in reversed(self.entries) if it.body), None)
        lines = ""
        for entry, gap in zip(self.entries, self.gaps, strict=True):
            comma = self._last_comma if entry is last else self._comma if entry.body else ""
            lines += entry.above + entry.body + comma + entry.rest + gap
        if self._lead == self.margin:
            return self._before + lines
        if re.match(rf"{self.margin}\S", lines):
            return self._before + self._lead + lines.removeprefix(self.margin)
        return f"{self._before}{self._lead.rstrip()}\n{lines}"


def has_own_lines(text: str, parent: Span) -> bool:
    """Whether each entry has lines of its own: in any block, or in brackets with one per line."""
    if not parent.flow:
        return True
    return bool(parent.entries) and all(
        not text[line_start(text, it.start) : it.start].strip()
        and _AFTER_FLOW_ENTRY.fullmatch(text, it.value.end, line_end(text, it.value.end))
        for it in parent.entries
    )
