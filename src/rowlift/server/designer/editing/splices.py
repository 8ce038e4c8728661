"""Each kind of change to one collection, as the least rewriting of the text."""

from __future__ import annotations

import re
from itertools import pairwise

from rowlift.document import Node
from rowlift.server.designer.editing.spans import Entry, Span, column, line_end, line_start
from rowlift.server.designer.editing.writing import STEP, inline, item_text, key_text, value_text


def replace(text: str, parent: Span, entry: Entry, node: Node) -> str:
    old = entry.value
    if parent.flow:
        lead = "" if old.end > old.start else " " if entry.opening > entry.key_end else ": "
        return text[: old.start] + lead + inline(node) + text[old.end :]
    indent = column(text, entry.start)
    step = STEP
    if old.kind == "block text" and (first := re.search(r"\n( +)\S", text[old.start : old.end])):
        step = len(first[1]) - indent
    head, newline, rest = value_text(entry.key, node, indent, step).partition("\n")
    end = line_end(text, old.end)
    # The comment of the key's line stays on that line, and out of any text under it.
    one_line = old.kind != "block text" and (old.flow or not old.entries)
    heading = (
        text[old.end : end] if one_line else text[entry.opening : line_end(text, entry.opening)]
    )
    comment = re.fullmatch(r"(?:\s*[|>][-+\d]*)?(\s+#.*)", heading)
    return (
        text[: entry.opening] + head + (comment[1] if comment else "") + newline + rest + text[end:]
    )


def rename(text: str, entry: Entry, key: str) -> str:
    return text[: entry.start] + key_text(key) + text[entry.key_end :]


def insert(text: str, parent: Span, index: int, written: str) -> str:
    """`written` is the whole entry. In a block, its later lines are already indented."""
    entries = parent.entries
    if parent.flow:
        if index:
            at, written = entries[index - 1].value.end, f", {written}"
        else:
            at, written = (
                (entries[0].start, f"{written}, ") if entries else (parent.end - 1, written)
            )
        return text[:at] + written + text[at:]
    margin = " " * column(text, entries[0].start)
    if index:
        at = _tail(text, entries[index - 1])
        return f"{text[:at]}\n{margin}{written}{text[at:]}"
    at = _head(text, parent, 0)
    return f"{text[:at]}{written}\n{margin}{text[at:]}"


def first_item(text: str, entry: Entry, block: str) -> str:
    """Lines of YAML as the only item of a list that was empty or not written."""
    indent, end = column(text, entry.start) + STEP, line_end(text, entry.value.end)
    heading = text[: entry.opening] + text[entry.value.end : end]
    return f"{heading}\n{' ' * indent}{item_text(block, indent)}{text[end:]}"


def remove(text: str, parent: Span, index: int) -> str:
    """A block keeps at least one entry. An item of a list takes the comment above it along."""
    entries, entry = parent.entries, parent.entries[index]
    if parent.flow:
        if index + 1 < len(entries):
            return text[: entry.start] + text[entries[index + 1].start :]
        if index:
            return text[: entries[index - 1].value.end] + text[entry.value.end :]
        return text[: entry.start] + text[parent.end - 1 :]
    start, end = _head(text, parent, index), _tail(text, entry)
    if text[line_start(text, start) : start].strip():
        # It shares its line with a dash, and what follows moves up to that.
        return text[:start] + text[end:].lstrip()
    return text[: line_start(text, start)] + text[end + 1 :]


def move(text: str, parent: Span, index: int, to: int) -> str:
    """Entries change places with their own comments, and the gaps between them stay put."""
    slots = [
        (entry.start, entry.value.end)
        if parent.flow
        else (_head(text, parent, at), _tail(text, entry))
        for at, entry in enumerate(parent.entries)
    ]
    pieces = [text[start:end] for start, end in slots]
    pieces.insert(to, pieces.pop(index))
    gaps = [text[end:start] for (_, end), (start, _) in pairwise(slots)] + [text[slots[-1][1] :]]
    return text[: slots[0][0]] + "".join(map(str.__add__, pieces, gaps))


def _head(text: str, parent: Span, index: int) -> int:
    """Where an entry of a block starts: for an item of a list, at the comment just above it."""
    start = parent.entries[index].start
    margin = text[line_start(text, start) : start]
    floor = parent.entries[index - 1].value.end if index else 0
    while parent.kind == "list" and not margin.strip() and line_start(text, start) > floor:
        above = line_start(text, line_start(text, start) - 1)
        if above < floor or not text.startswith(f"{margin}#", above):
            break
        start = above + len(margin)
    return start


def _tail(text: str, entry: Entry) -> int:
    """Where an entry of a block ends, with the comments under it that are indented further."""
    deeper = re.compile(rf"(?:\n {{{column(text, entry.start) + 1},}}#.*)*")
    comments = deeper.match(text, line_end(text, entry.value.end))
    assert comments
    return comments.end()
