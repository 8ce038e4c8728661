"""Each kind of change to one collection, as the least rewriting of the text."""

from __future__ import annotations

import re
from itertools import pairwise

from rowlift.catalog.document import Node
from rowlift.server.designer.editing.comments import comments_in, own_end
from rowlift.server.designer.editing.lines import CollectionLines, EntryLines, has_own_lines
from rowlift.server.designer.editing.spans import Entry, Span, column, line_end, line_start
from rowlift.server.designer.editing.writing import (
    STEP,
    has_lines,
    indented,
    inline,
    key_text,
    value_text,
)


def replace(text: str, parent: Span, entry: Entry, node: Node) -> str:
    """Replace a value. The key's own comment stays on its line, and inner ones move above it."""
    old = entry.value
    if parent.flow:
        lead = "" if old.end > old.start else " " if entry.opening > entry.key_end else ": "
        changed = text[: old.start] + lead + inline(node) + text[old.end :]
        return _with_comments(changed, entry, comments_in(text, entry, old.end))
    indent = column(text, entry.start)
    step = STEP
    if old.kind == "block text" and (first := re.search(r"\n( +)\S", text[old.start : old.end])):
        step = len(first[1]) - indent
    head, newline, rest = value_text(entry.key, node, indent, step).partition("\n")
    spacing = text[entry.opening : old.start]
    if head and spacing and not spacing.strip(" ") and isinstance(entry.key, str):
        head = spacing + head[1:]
    end = line_end(text, old.end)
    one_line = old.kind != "block text" and (old.flow or not old.entries)
    heading = (
        text[old.end : end] if one_line else text[entry.opening : line_end(text, entry.opening)]
    )
    if has_lines(node) and old.kind != "block text":
        # Comments that stand deeper would become part of a block of text above them.
        end = own_end(text, entry) - 1
    others = comments_in(text, entry, end)
    if comment := re.fullmatch(r"(?:\s*[|>][-+\d]*)?(\s+(#.*))", heading):
        head += comment[1]
        others.remove(comment[2])
    return _with_comments(text[: entry.opening] + head + newline + rest + text[end:], entry, others)


def _with_comments(text: str, entry: Entry, comments: list[str]) -> str:
    at = line_start(text, entry.start)
    line = text[at : line_end(text, at)]
    margin = line.removesuffix(line.lstrip(" "))
    return text[:at] + "".join(f"{margin}{it}\n" for it in comments) + text[at:]


def rename(text: str, entry: Entry, key: str) -> str:
    return text[: entry.start] + key_text(key) + text[entry.key_end :]


def insert(text: str, parent: Span, index: int, written: str) -> str:
    """Insert a whole entry. In a block, the later lines of `written` must already be indented."""
    entries = parent.entries
    if has_own_lines(text, parent):
        lines = CollectionLines(text, parent)
        lines.insert(index, written)
        return lines.text()
    if index:
        at, written = entries[index - 1].value.end, f", {written}"
    else:
        at, written = (entries[0].start, f"{written}, ") if entries else (parent.end - 1, written)
    return text[:at] + written + text[at:]


def first_lines(text: str, entry: Entry, block: str) -> str:
    """Lines of YAML as the value of an entry whose collection was empty or not written."""
    indent, end = column(text, entry.start) + STEP, line_end(text, entry.value.end)
    heading = text[: entry.opening] + text[entry.value.end : end]
    return f"{heading}\n{' ' * indent}{indented(block, indent)}{text[end:]}"


def remove(text: str, parent: Span, index: int, *, keep_comments: bool) -> str:
    """Remove an entry.

    Kept comments stay with its key, commented out, so no other entry gets them.
    """
    entries, entry = parent.entries, parent.entries[index]
    if not has_own_lines(text, parent):
        if index + 1 < len(entries):
            return text[: entry.start] + text[entries[index + 1].start :]
        if index:
            return text[: entries[index - 1].value.end] + text[entry.value.end :]
        return text[: entry.start] + text[parent.end - 1 :]
    lines = CollectionLines(text, parent)
    old, inner = lines.entries[index], comments_in(text, entry, entry.value.end)
    left = ""
    if keep_comments and (old.above or inner or old.rest.strip()):
        key = "-" if isinstance(entry.key, int) else f"{key_text(entry.key)}:"
        under = "".join(f"\n{lines.margin}#   {it}" for it in inner)
        left = f"{old.above}{lines.margin}# {key}{under}{old.rest}"
    lines.entries[index] = EntryLines(left, "", "")
    return lines.text()


def emptied(text: str, holder: Entry, *, keep_comments: bool) -> str:
    """Removes the only entry of a block, which leaves a pair of brackets."""
    text = remove(text, holder.value, 0, keep_comments=keep_comments)
    brackets = "[]" if holder.value.kind == "list" else "{}"
    return f"{text[: holder.opening]} {brackets}{text[holder.opening :]}"


def move(text: str, parent: Span, index: int, to: int) -> str:
    """Move an entry with its own comments. The gaps between entries stay where they are."""
    if has_own_lines(text, parent):
        lines = CollectionLines(text, parent)
        lines.entries.insert(to, lines.entries.pop(index))
        return lines.text()
    slots = [(entry.start, entry.value.end) for entry in parent.entries]
    pieces = [text[start:end] for start, end in slots]
    pieces.insert(to, pieces.pop(index))
    gaps = [text[end:start] for (_, end), (start, _) in pairwise(slots)] + [text[slots[-1][1] :]]
    return text[: slots[0][0]] + "".join(map(str.__add__, pieces, gaps))
