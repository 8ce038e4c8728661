"""Applies a form's edit to the text, and proves that the result means what was asked.

Each edit is also made to the parsed document. Unless the new text parses to exactly that, as when
an anchor shares the value with another place, the edit is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import BaseModel, Field

from rowlift.document import DEEPEST, Node, parse, quoted
from rowlift.document.syntax import Text
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Limits
from rowlift.server.designer.editing import splices
from rowlift.server.designer.editing.spans import Entry, Span, column, spans_of
from rowlift.server.designer.editing.writing import (
    NOWHERE,
    entry_text,
    has_lines,
    inline,
    item_text,
    key_text,
    text_node,
    typed_node,
)

Key = str | int


class Edit(BaseModel, extra="forbid", str_max_length=Limits().pipeline_bytes):
    op: Literal["set", "insert", "remove", "rename", "move"]
    """`set` creates what is missing on the way. `insert` is for a list, and `rename` for a key."""
    path: list[Key] = Field(min_length=1, max_length=DEEPEST // 4)
    text: str | None = None
    """The value as exact text, or the new name."""
    typed: str = ""
    """Or the value as `--set` reads it, so also any JSON."""
    block: str | None = None
    """Or the value as lines of YAML, which `insert` writes with their comments."""
    index: int | None = Field(None, ge=0)
    """Where `move` takes the entry, or where `set` puts a new key."""

    def node(self) -> Node:
        if self.block is not None:
            return parse(self.block, "the value")
        return typed_node(self.typed) if self.text is None else text_node(self.text)


def edited(text: str, file: str, edits: Sequence[Edit]) -> tuple[str, Node]:
    """The new text, whose lines end in line feeds, and what it parses to."""
    text = Text(text, file).text
    root = parse(text, file)
    for edit in edits:
        wanted = _applied(root, edit.path, edit)
        if _meaning(wanted) != _meaning(root):
            text, root = _proved(_rewritten(text, wanted, edit), file, wanted)
    return text, root


def _proved(text: str, file: str, wanted: Node) -> tuple[str, Node]:
    with suppress(PipelineError):
        if _meaning(root := parse(text, file)) == _meaning(wanted):
            return text, root
    raise _only_by_hand()


def _only_by_hand() -> PipelineError:
    return PipelineError(
        "a form cannot change this part alone, as when an anchor shares it with another",
        "change it in the YAML view",
    )


def _meaning(node: Node) -> Any:
    if isinstance(node.content, dict):
        return [(key, _meaning(it)) for key, it in node.content.items()]
    if isinstance(node.content, list):
        return tuple(map(_meaning, node.content))
    return None if node.is_null else (node.content, type(node.value()))


def _applied(node: Node, path: Sequence[Key], edit: Edit) -> Node:
    key, deeper = path[0], path[1:]
    listed = isinstance(key, int)
    pairs: list[tuple[Any, Node]] = []
    if isinstance(node.content, dict) and not listed:
        pairs = list(node.content.items())
    elif isinstance(node.content, list) and listed:
        pairs = list(enumerate(node.content))
    elif not node.is_null and edit.op != "remove":
        raise _only_by_hand()
    at = next((at for at, (name, _) in enumerate(pairs) if name == key), None)
    if at is None and edit.op == "remove":
        return node
    if at is None and (edit.op in ("move", "rename") or (listed and key != len(pairs))):
        raise PipelineError("the part to be changed is no longer there", "reload the page")
    if at is None or (edit.op == "insert" and not deeper):
        value = _applied(Node("", NOWHERE), deeper, edit) if deeper else edit.node()
        asked = len(pairs) if deeper or edit.index is None else edit.index
        pairs.insert(key if isinstance(key, int) else asked, (key, value))
    elif deeper or edit.op == "set":
        pairs[at] = key, _applied(pairs[at][1], deeper, edit) if deeper else edit.node()
    elif edit.op == "remove":
        del pairs[at]
    elif edit.op == "move":
        pairs.insert(edit.index or 0, pairs.pop(at))
    elif listed or (edit.text != key and node.get(edit.text or "")):
        raise PipelineError(f"{quoted(edit.text or '')} is already there", "choose another name")
    else:
        pairs[at] = edit.text or "", pairs[at][1]
    return replace(node, content=[it for _, it in pairs] if listed else dict(pairs))


def _rewritten(text: str, wanted: Node, edit: Edit) -> str:
    root = spans_of(text)
    if root is None or not (root.entries or root.flow):
        entries = (entry_text(key, it, 0) for key, it in wanted.mapping().items())
        return "".join(f"{line}\n" for line in (text.rstrip(), *entries) if line)
    # The entries that lead to the deepest collection on the path, each with its new value.
    trail: list[tuple[Span, Entry, Node]] = []
    span, node = root, wanted
    for key in edit.path[:-1]:
        if (at := span.find(key)) is None:
            break
        node = _child(node, key)
        trail.append((span, span.entries[at], node))
        span = span.entries[at].value
    if span.kind == "alias":
        raise _only_by_hand()
    writes = edit.op in ("set", "insert")
    emptied = not node.content and not span.flow
    if trail and edit.block and not (span.entries or trail[-1][0].flow):
        return splices.first_item(text, trail[-1][1], edit.block)
    if trail and (not span.entries or emptied):
        return splices.replace(text, *trail[-1])
    if writes and span.flow and has_lines(edit.node()):
        # Code is unreadable inside brackets, so those of one line become a block.
        for parent, entry, value in trail:
            old = entry.value
            if not parent.flow and old.flow and "\n" not in text[old.start : old.end]:
                return splices.replace(text, parent, entry, value)
    return _within(text, span, node, edit.path[len(trail)], edit)


def _within(text: str, span: Span, node: Node, key: Key, edit: Edit) -> str:
    at = span.find(key)
    if at is None and edit.op not in ("set", "insert"):
        raise _only_by_hand()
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
    return splices.remove(text, span, at)


def _entry(text: str, span: Span, key: Key, value: Node, block: str | None) -> str:
    if span.flow:
        return inline(value) if isinstance(key, int) else f"{key_text(key)}: {inline(value)}"
    indent = column(text, span.entries[0].start)
    if block is None or not isinstance(key, int):
        return entry_text(key, value, indent)
    return item_text(block, indent)


def _child(node: Node, key: Key) -> Node:
    return node.sequence()[key] if isinstance(key, int) else node.require(key)
