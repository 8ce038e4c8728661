"""Applies a form's edit to the text, and proves that the result means what was asked.

Each edit is also made to the parsed document. Unless the new text parses to exactly that, as when
an anchor shares the value with another place, the edit is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from rowlift.catalog.document import Node, parse
from rowlift.catalog.document.syntax import Text
from rowlift.model.errors import PipelineError
from rowlift.server.designer.editing import splices
from rowlift.server.designer.editing.changes import (
    Edit,
    Key,
    applied,
    edits_between,
    meaning,
    only_by_hand,
)
from rowlift.server.designer.editing.comments import comments_in
from rowlift.server.designer.editing.lines import has_own_lines
from rowlift.server.designer.editing.spans import Entry, Span, column, spans_of
from rowlift.server.designer.editing.writing import (
    entry_text,
    has_lines,
    indented,
    inline,
    item_text,
    key_text,
)

_MOST_PARTS = 16
"""Each part of an edit parses the text again. A value that differs in more is written anew."""

_Trail = list[tuple[Span, Entry, Node]]
"""The entries that lead to a collection, each with its parent and its new value."""


def edited(text: str, file: str, edits: Sequence[Edit]) -> tuple[str, Node]:
    """Apply edits, and return the new text, whose lines end in line feeds, with its parsed tree."""
    given = Text(text, file).text
    if not edits:
        return given, parse(given, file)
    ended = given if given.endswith("\n") or not given else f"{given}\n"
    text, root = ended, parse(ended, file)
    for edit in edits:
        for part in _parts(text, root, edit):
            wanted = applied(root, part.path, part)
            if meaning(wanted) != meaning(root):
                text, root = _proved(_rewritten(text, wanted, part), file, wanted)
    if text == ended:
        return given, root
    if given != ended:
        # The last line gets an end only if a block of text there needs it.
        with suppress(PipelineError):
            return _proved(text.removesuffix("\n"), file, root)
    return text, root


def _parts(text: str, root: Node, edit: Edit) -> list[Edit]:
    """Split a `set` of a multi-line collection by entry, so unchanged entries keep their lines."""
    if edit.op != "set" or isinstance(edit.node().content, str):
        return [edit]
    span, old = spans_of(text), root
    for key in edit.path:
        if span is None or (at := span.find(key)) is None:
            return [edit]
        span, old = span.entries[at].value, _child(old, key)
    if not (span and span.entries and has_own_lines(text, span)):
        return [edit]
    parts = list(islice(edits_between(old, edit.node(), edit.path), _MOST_PARTS + 1))
    return parts if len(parts) <= _MOST_PARTS else [edit]


def _proved(text: str, file: str, wanted: Node) -> tuple[str, Node]:
    with suppress(PipelineError):
        if meaning(root := parse(text, file)) == meaning(wanted):
            return text, root
    raise only_by_hand()


def _rewritten(text: str, wanted: Node, edit: Edit) -> str:
    root = spans_of(text)
    if root is None or not (root.entries or root.flow):
        entries = (entry_text(key, it, 0) for key, it in wanted.mapping().items())
        return "".join(f"{line}\n" for line in (text.rstrip(), *entries) if line)
    trail: _Trail = []
    span, node = root, wanted
    for key in edit.path if edit.op == "extend" else edit.path[:-1]:
        if (at := span.find(key)) is None:
            break
        node = _child(node, key)
        trail.append((span, span.entries[at], node))
        span = span.entries[at].value
    if span.kind == "alias":
        raise only_by_hand()
    if edit.op == "extend":
        return _extended(text, trail, edit.block)
    if trail and not span.entries:
        if edit.block and edit.op == "insert" and not trail[-1][0].flow:
            return splices.first_lines(text, trail[-1][1], item_text(edit.block, 0))
        return splices.replace(text, *trail[-1])
    if trail and not node.content and not span.flow:
        return splices.emptied(text, trail[-1][1], keep_comments=edit.op == "unset")
    if edit.op in ("set", "insert") and span.flow and has_lines(edit.node()):
        # Code is unreadable inside brackets, so a one-line collection in brackets becomes a block.
        for parent, entry, value in trail:
            old = entry.value
            if not parent.flow and old.flow and "\n" not in text[old.start : old.end]:
                return splices.replace(text, parent, entry, value)
    if (edit.removes or edit.op == "move") and not has_own_lines(text, span):
        _require_no_comments(text, span)
    return _within(text, span, node, edit.path[len(trail)], edit)


def _require_no_comments(text: str, span: Span) -> None:
    if comments_in(text, Entry("", span.start, span.start, span.start, span), span.end):
        raise PipelineError(
            "a form cannot tell which entry each comment in these brackets is about",
            "change it in the YAML view",
        )


def _extended(text: str, trail: _Trail, block: str | None) -> str:
    parent, entry, node = trail[-1]
    span = entry.value
    if block is None or parent.flow or (span.flow and span.entries):
        return splices.replace(text, parent, entry, node)
    if not span.entries:
        return splices.first_lines(text, entry, block)
    written = indented(block, column(text, span.entries[0].start))
    return splices.insert(text, span, len(span.entries), written)


def _within(text: str, span: Span, node: Node, key: Key, edit: Edit) -> str:
    at = span.find(key)
    if at is None and edit.op not in ("set", "insert"):
        raise only_by_hand()
    if at is None or edit.op == "insert":
        value = _child(node, key)
        index = key if isinstance(key, int) else list(node.mapping()).index(key)
        written = _entry(text, span, key, value, edit.block if key == edit.path[-1] else None)
        return splices.insert(text, span, min(index, len(span.entries)), written)
    if edit.op == "set":
        return splices.replace(text, span, span.entries[at], _child(node, key))
    if edit.op == "rename":
        return splices.rename(text, span.entries[at], edit.text or "")
    if edit.op == "move":
        return splices.move(text, span, at, edit.index or 0)
    return splices.remove(text, span, at, keep_comments=edit.op == "unset")


def _entry(text: str, span: Span, key: Key, value: Node, block: str | None) -> str:
    if span.flow:
        return inline(value) if isinstance(key, int) else f"{key_text(key)}: {inline(value)}"
    indent = column(text, span.entries[0].start)
    if block is None or not isinstance(key, int):
        return entry_text(key, value, indent)
    return item_text(block, indent)


def _child(node: Node, key: Key) -> Node:
    return node.sequence()[key] if isinstance(key, int) else node.require(key)
